# @package _global_
# Wide ResNet 28-10 (Zagoruyko and Komodakis, 2016).
network:
  _target_: shiftbench.methods.networks.resnet.WideResNet
  depth: 28
  width: 10
train:
  epochs: 200
  optimizer: sgd
  learning_rate: 0.1
  # With momentum 0.9, this acts as an L2 penalty of 0.0005 does.
  weight_decay: 0.005
  crop: 4
  flip: true
suggested:
  dropout_rate: 0.1
