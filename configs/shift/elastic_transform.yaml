# A random affine map and ripples, in 5 severities.
elastic_transform:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.resampling.elastic_transform
