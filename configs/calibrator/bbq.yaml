# A Bayesian average of many binnings (Naeini et al., 2015).
_target_: shiftbench.methods.calibration.binning.BayesianBinning
