# @package _global_
# Your own table, .npz file, or folders of images or texts, from dataset.path.
dataset:
  _target_: shiftbench.datasets.sources.user_files.OwnData
  path: null
  name: null
  size: null
  mirrorable: false
  split_seed: 0
  target: null
  task: null
  text: null
  numeric: []
  categorical: []
  drop: []
  shift_column: null
  shift_values: []
  split_column: null
  group: null
  encoding: null
  decimal: null
  quotes: null
  sheet: null
  missing: []
  vocabulary: 30000
  length: 250
suit_data: true
