# The paper's CIFAR-10 experiment: its data, network and shifts.
common:
  - dataset=cifar10
  - network=resnet20
  - shift=[corruptions_paper,translation]
  - shift.translation.amounts=[4,8,12,16,20,24,28]
  - ood=svhn_cropped
  - seed=0,1,2
jobs:
  - ["method=deterministic,temperature,tta"]
  - ["method=ensemble", "method.members=2,5,10"]
  - ["method=mc_dropout,ll_dropout,svi,ll_svi", "method.samples=128"]
departures:
  - There are 3 seeds.
  - All methods share one recipe, SGD with a cosine schedule and batches of 128, where the paper tunes Adam for each.
  - The 16 corruptions are generated on the device, not read from CIFAR-10-C. Which 16 the paper took is inferred from its code.
  - SVI makes every layer variational and keeps ReLU and batch normalisation; the paper's has SELU and fewer variational layers.
  - TTA and the ensembles of 2 and 5 are additions.
