# Alternating normalisation of unsure rows (Jia et al., 2021).
_target_: shiftbench.methods.calibration.can.AlternatingNormalisation
threshold: 0.75
power: 1.0
