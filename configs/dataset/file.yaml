# @package _global_
# Your own images, from dataset.path: an .npz file or folders by class.
dataset:
  _target_: shiftbench.datasets.own.OwnData
  path: null
  name: null
  size: null
  mirrorable: false
  split_seed: 0
suit_data: true
