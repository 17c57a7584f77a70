# Less contrast, in 5 severities.
contrast:
  _target_: shiftbench.datasets.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.corruptions.colour.contrast
