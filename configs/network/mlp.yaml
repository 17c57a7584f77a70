# @package _global_
# Dense ReLU layers, 200 and 200 wide, with embeddings for categories.
network:
  _target_: shiftbench.methods.networks.mlp.MLP
  widths: [200, 200]
  embedding: 8
suggested:
  dropout_rate: 0.12
