# @package _global_
# LeNet-5: two convolutions and three dense layers, 44,426 weights on MNIST.
network:
  _target_: shiftbench.methods.networks.lenet.LeNet
