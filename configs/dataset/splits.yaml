# @package _global_
# A table with standard splits, from dataset.path; the seed picks one.
dataset:
  _target_: shiftbench.datasets.sources.standard_splits.StandardSplits
  path: null
  name: null
  task: regression
suit_data: true
