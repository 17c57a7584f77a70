# @package _global_
# The paper's MNIST network: 3×3 convolutions of 32 and 64 channels.
network:
  _target_: shiftbench.methods.networks.convnet.ConvNet
train:
  learning_rate: 0.001
suggested:
  dropout_rate: 0.3
