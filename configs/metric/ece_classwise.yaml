# ECE of each class's probability, averaged over classes.
ece_classwise:
  _target_: shiftbench.metrics.ece.Classwise
