# The paper's seven methods and TTA on the embedded data, in minutes.
common: ["seed=0,1,2"]
jobs:
  - ["method=deterministic,temperature,ensemble,mc_dropout,ll_dropout,svi,ll_svi,tta"]
  - ["method=ensemble", "method.members=2,10"]
departures:
  - Unless DATASET= says otherwise, the data is a fifth of MNIST and the network is LeNet-5.
  - Ensembles have 2, 5 and 10 members, against 10. Sampling methods draw 32 samples, against 300.
  - There are 3 seeds, against 10.
  - All methods share one training recipe, where the paper tunes each method's own.
  - Only the dropout methods train with dropout.
