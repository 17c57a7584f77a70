# Coverage and size of conformal sets (LAC and APS).
conformal:
  _target_: shiftbench.metrics.conformal.Conformal
  coverage: 0.9
