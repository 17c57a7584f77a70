# @package _global_
# The deterministic network with train.mixup=0.2.
method:
  _target_: shiftbench.methods.deterministic.Deterministic
train:
  mixup: 0.2
