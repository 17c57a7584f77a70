# ECE by Gaussian smoothing that chooses its own width.
ece_smooth:
  _target_: shiftbench.metrics.ece.Smooth
