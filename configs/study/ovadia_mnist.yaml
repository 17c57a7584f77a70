# The paper's MNIST experiment: its data, network and shifts.
common:
  - dataset=mnist
  - network=convnet
  - shift=[rotation,translation]
  - ood=fashion_mnist
  - seed=0,1,2
jobs:
  - ["method=deterministic,temperature,tta"]
  - ["method=ensemble", "method.members=2,5,10"]
  - ["method=mc_dropout,ll_dropout,svi,ll_svi", "method.samples=300"]
departures:
  - There are 3 seeds, against 10.
  - All methods share one training recipe, where the paper tunes each method's batch size, learning rate and dropout rate.
  - Only the dropout methods train with dropout.
  - notMNIST is not in TFDS; add it as a file with ARGS="ood=[fashion_mnist,PATH]".
  - Rotation is about the exact centre and clipped to [0, 1]; the paper enlarges, then crops.
  - TTA and the ensembles of 2 and 5 are additions.
