# Falling snow over a whitened image, in 5 severities.
snow:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.weather.snow
