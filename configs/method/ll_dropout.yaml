# Dropout before the last layer only (Ovadia et al., 2019).
_target_: shiftbench.methods.ll_dropout.LastLayerDropout
rate: 0.3
samples: 32
