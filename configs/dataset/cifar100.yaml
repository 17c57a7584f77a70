# @package _global_
# CIFAR-100: 40,000 colour photographs of 100 classes to train on.
defaults:
  - override /network: resnet20
  - override /shift: corruptions

dataset:
  _target_: shiftbench.datasets.sources.tfds.Tfds
  builder: cifar100
  validation: 10000
  mirrorable: true
ood: [svhn_cropped, cifar10]
