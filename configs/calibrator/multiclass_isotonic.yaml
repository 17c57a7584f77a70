# One rising curve for all classes (Zhang et al., 2020).
_target_: shiftbench.methods.calibration.isotonic.MulticlassIsotonic
