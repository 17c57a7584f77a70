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
results_dir: results
eval:
  batch_size: null
