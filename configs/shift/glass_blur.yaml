# Pixels scattered as by frosted glass, in 5 severities.
glass_blur:
  _target_: shiftbench.datasets.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.corruptions.blur.glass_blur
