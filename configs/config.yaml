# Later groups may override earlier ones: a data set picks its network, shifts and OOD sets.
defaults:
  - _self_
  - network: lenet
  - shift: none
  - calibrator: none
  - metric: none
  - method: deterministic
  - dataset: mnist_small

seed: 0
severities: all
ood: none
hold_out: []
suit_data: false
results_dir: results
# A network's file changes those of these that its recipe needs.
train:
  epochs: 20
  batch_size: 128
  optimizer: adam
  learning_rate: 0.003
  final_rate: 0.0
  weight_decay: 0.1
  crop: 0
  flip: false
  label_smoothing: 0.0
  mixup: 0.0
  adversarial: 0.0
  precision: auto
suggested:
  dropout_rate: 0.2
eval:
  batch_size: null
