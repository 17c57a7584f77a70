# Anticlockwise by 15° to 180°, in 12 severities.
rotation:
  _target_: shiftbench.datasets.testsets.GeneratedShift
  transform: {_target_: hydra.utils.get_object, path: shiftbench.datasets.shifts.geometric.rotate}
  amounts: [15, 30, 45, 60, 75, 90, 105, 120, 135, 150, 165, 180]
  unit: "°"
  kind: image
