# A Gaussian blur, in 5 severities.
gaussian_blur:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.blur.gaussian_blur
