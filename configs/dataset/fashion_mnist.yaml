# @package _global_
# Fashion-MNIST: 50,000 pictures of clothes to train on.
defaults:
  - override /network: lenet
  - override /shift: [rotation, translation]

dataset:
  _target_: shiftbench.datasets.sources.tfds.Tfds
  builder: fashion_mnist
  validation: 10000
  mirrorable: true
ood: [mnist, kmnist]
