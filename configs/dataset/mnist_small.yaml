# @package _global_
# 10,000 MNIST digits to train on and 2,000 to test; ships in the package.
defaults:
  - override /network: lenet
  - override /shift: [rotation, translation]

dataset:
  _target_: shiftbench.datasets.sources.embedded.MnistSmall
ood: [fashion_mnist_small]
