# ECE over 15 bins that hold equally many examples.
ece_equal_mass:
  _target_: shiftbench.metrics.ece.EqualMass
