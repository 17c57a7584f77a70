# @package _global_
# For small tables: one ReLU layer of 50, trained for 40 epochs.
network:
  _target_: shiftbench.methods.networks.mlp.MLP
  widths: [50]
  embedding: 8
train:
  epochs: 40
  batch_size: 32
  learning_rate: 0.03
suggested:
  dropout_rate: 0.05
