# @package _global_
# ResNet-20, the paper's CIFAR-10 network (He et al., 2016).
network:
  _target_: shiftbench.methods.networks.resnet.ResNet
  depth: 20
  width: 1
train:
  epochs: 200
  optimizer: sgd
  learning_rate: 0.1
  # With momentum 0.9, this acts as an L2 penalty of 0.0005 does.
  weight_decay: 0.005
  crop: 4
  flip: true
suggested:
  dropout_rate: 0.055
