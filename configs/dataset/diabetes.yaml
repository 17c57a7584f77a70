# @package _global_
# Regression on 442 patients with diabetes; ships in scikit-learn.
defaults:
  - override /network: small_mlp
  - override /shift: feature_noise

dataset:
  _target_: shiftbench.datasets.sources.scikit.Diabetes
  split_seed: 0
# Of 5, 10 and 40, the one with the lowest validation NLL.
train:
  epochs: 10
