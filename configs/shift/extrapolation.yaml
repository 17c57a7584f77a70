# Tables: train on the central rows, test on the outer 30%.
extrapolation:
  _target_: shiftbench.datasets.shifts.extrapolation.Extrapolation
  share: 0.3
  severities: 3
