# Gaussian noise that grows with brightness, in 5 severities.
speckle_noise:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.noise.speckle_noise
