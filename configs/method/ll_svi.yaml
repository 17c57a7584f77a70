# Variational inference in the last layer only (Ovadia et al., 2019).
_target_: shiftbench.methods.ll_svi.LastLayerSVI
prior_std: 1.0
initial_spread: 0.3
kl_weight: 1.0
samples: 32
