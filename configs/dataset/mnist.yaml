# @package _global_
# All of MNIST: 50,000 digits to train on and 10,000 to test.
defaults:
  - override /network: lenet
  - override /shift: [rotation, translation]

dataset:
  _target_: shiftbench.datasets.sources.tfds.Tfds
  builder: mnist
  validation: 10000
  mirrorable: false
ood: [fashion_mnist, kmnist]
