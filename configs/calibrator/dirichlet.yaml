# A regularised linear map of log p, ODIR (Kull et al., 2019).
_target_: shiftbench.methods.calibration.linear.Dirichlet
strengths: [10000000, 1000000, 100000, 10000, 1000, 100, 10, 1, 0.1, 0.01, 0.001]
folds: 3
