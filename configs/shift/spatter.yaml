# Drops of water or mud on the lens, in 5 severities.
spatter:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.spatter.spatter
