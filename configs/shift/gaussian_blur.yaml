# A Gaussian blur, in 5 severities.
gaussian_blur:
  _target_: shiftbench.datasets.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.corruptions.blur.gaussian_blur
