# Root mean squared calibration error, less its sampling bias.
ece_debiased:
  _target_: shiftbench.metrics.ece.Debiased
