# @package _global_
# A table of 569 tumours, benign or malignant; ships in scikit-learn.
defaults:
  - override /network: mlp
  - override /shift: feature_noise

dataset:
  _target_: shiftbench.datasets.sources.scikit.BreastCancer
  split_seed: 0
