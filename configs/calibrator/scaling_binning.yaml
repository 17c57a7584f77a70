# Platt-scaled, then binned, confidence (Kumar et al., 2019).
_target_: shiftbench.methods.calibration.platt.ScalingBinning
bins: 15
