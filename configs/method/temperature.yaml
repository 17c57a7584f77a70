# @package _global_
# The deterministic network with calibrator=temperature.
defaults:
  - override /calibrator: temperature

method:
  _target_: shiftbench.methods.deterministic.Deterministic
