# One Gaussian process on every logit (Wenger et al., 2020).
_target_: shiftbench.methods.calibration.gaussian_process.GaussianProcess
