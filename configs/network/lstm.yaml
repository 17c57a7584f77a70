# @package _global_
# For text: word vectors of 128 and an LSTM of 32, max-pooled over the words.
network:
  _target_: shiftbench.methods.networks.lstm.LSTM
  embedding: 128
  width: 32
train:
  epochs: 5
  batch_size: 64
  learning_rate: 0.03
suggested:
  dropout_rate: 0.1
