# One pass gives a Dirichlet distribution (Sensoy et al., 2018).
_target_: shiftbench.methods.evidential.Evidential
evidence: exp
penalty: 0.1
ramp_epochs: 10
