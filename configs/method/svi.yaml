# Mean-field variational inference with Flipout (Wen et al., 2018).
_target_: shiftbench.methods.svi.SVI
prior_std: 1.0
initial_spread: 0.3
kl_weight: 1.0
samples: 32
