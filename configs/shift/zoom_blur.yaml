# A zoom during the exposure, in 5 severities.
zoom_blur:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.blur.zoom_blur
