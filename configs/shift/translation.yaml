# A cyclic roll to the right by 2 to 26 pixels, in 13 severities.
translation:
  _target_: shiftbench.datasets.testsets.GeneratedShift
  transform: {_target_: hydra.utils.get_object, path: shiftbench.datasets.shifts.geometric.translate}
  amounts: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26]
  unit: px
  kind: image
