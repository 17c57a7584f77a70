# @package _global_
# LeNet-5: two convolutions and three dense layers, 44,426 weights on MNIST.
network:
  _target_: shiftbench.methods.networks.lenet.LeNet
train:
  epochs: 20
  batch_size: 128
  optimizer: adam
  learning_rate: 0.003
  weight_decay: 0.1
