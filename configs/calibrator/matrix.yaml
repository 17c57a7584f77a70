# A full linear map of the logits (Guo et al., 2017).
_target_: shiftbench.methods.calibration.linear.Matrix
