# A GP classifier on the logits (Milios et al., 2018).
_target_: shiftbench.methods.calibration.dirichlet_gp.DirichletGP
inducing: 100
samples: 64
