# A scale and a bias for each class (Guo et al., 2017).
_target_: shiftbench.methods.calibration.linear.Vector
