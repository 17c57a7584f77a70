# Each class's rate in equal bins (Zadrozny & Elkan, 2001).
_target_: shiftbench.methods.calibration.binning.Histogram
bins: 15
