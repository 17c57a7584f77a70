# @package _global_
# The deterministic network with train.label_smoothing=0.1.
method:
  _target_: shiftbench.methods.deterministic.Deterministic
train:
  label_smoothing: 0.1
