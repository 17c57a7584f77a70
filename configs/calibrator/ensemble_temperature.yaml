# A mix of tempered, original and uniform (Zhang et al., 2020).
_target_: shiftbench.methods.calibration.ensemble_temperature.EnsembleTemperature
