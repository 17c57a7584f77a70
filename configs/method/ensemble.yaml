# Independently trained networks, averaged (Lakshminarayanan et al., 2017).
_target_: shiftbench.methods.ensemble.Ensemble
members: 5
