# A lens out of focus, in 5 severities.
defocus_blur:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.blur.defocus_blur
