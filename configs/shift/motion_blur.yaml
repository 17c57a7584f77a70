# A streak in a random direction, in 5 severities.
motion_blur:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.blur.motion_blur
