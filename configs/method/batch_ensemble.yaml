# An ensemble whose members share their kernels (Wen et al., 2020).
_target_: shiftbench.methods.batch_ensemble.BatchEnsemble
members: 4
initial_spread: 0.5
