# The probabilities as the method gives them.
_target_: shiftbench.methods.calibration.calibrator.Uncalibrated
