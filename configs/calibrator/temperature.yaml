# One temperature, fitted by validation NLL (Guo et al., 2017).
_target_: shiftbench.methods.calibration.temperature.Temperature
