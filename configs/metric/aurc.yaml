# Area under the risk-coverage curve.
aurc:
  _target_: shiftbench.metrics.selection.Aurc
