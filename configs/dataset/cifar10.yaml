# @package _global_
# CIFAR-10: 40,000 colour photographs to train on.
defaults:
  - override /network: resnet20
  - override /shift: corruptions

dataset:
  _target_: shiftbench.datasets.sources.tfds.Tfds
  builder: cifar10
  validation: 10000
  mirrorable: true
ood: [svhn_cropped, cifar100]
