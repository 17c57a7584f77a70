# Pixels scattered as by frosted glass, in 5 severities.
glass_blur:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.blur.glass_blur
