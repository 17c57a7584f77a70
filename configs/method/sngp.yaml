# Spectral bounds and a Gaussian-process head (Liu et al., 2020).
_target_: shiftbench.methods.sngp.SNGP
bound: 6.0
features: 1024
length_scale: 20.0
mean_field: 5.0
