# Brier per class, reliability, resolution, uncertainty and skill.
brier_parts:
  _target_: shiftbench.metrics.brier.BrierParts
