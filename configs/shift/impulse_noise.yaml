# Salt-and-pepper noise in each channel, in 5 severities.
impulse_noise:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.noise.impulse_noise
