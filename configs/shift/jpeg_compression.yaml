# JPEG's loss at falling quality, in 5 severities.
jpeg_compression:
  _target_: shiftbench.datasets.shifts.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.shifts.corruptions.jpeg.jpeg_compression
