# A sigmoid for each class against the rest (Platt, 1999).
_target_: shiftbench.methods.calibration.platt.Platt
