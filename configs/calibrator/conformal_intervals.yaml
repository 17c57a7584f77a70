# Regression: split conformal intervals, scaled by each spread.
_target_: shiftbench.methods.calibration.spread.ConformalIntervals
coverage: 0.9
