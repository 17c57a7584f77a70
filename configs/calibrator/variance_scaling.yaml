# Regression: one factor on the variance, fitted by validation NLL.
_target_: shiftbench.methods.calibration.spread.VarianceScaling
