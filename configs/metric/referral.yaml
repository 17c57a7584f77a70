# The share to refer to an expert to meet a stated error rate.
referral:
  _target_: shiftbench.metrics.selection.Referral
  max_error: 0.01
  assurance: 0.95
