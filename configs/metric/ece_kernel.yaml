# ECE by kernel density estimates, without bins.
ece_kernel:
  _target_: shiftbench.metrics.ece.Kernel
