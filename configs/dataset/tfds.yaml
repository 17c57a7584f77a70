# @package _global_
# Any image classification set of TFDS; dataset=NAME is short for it.
dataset:
  _target_: shiftbench.datasets.sources.tfds.Tfds
  builder: ???
  name: null
  size: null
  mirrorable: false
  split_seed: 0
suit_data: true
