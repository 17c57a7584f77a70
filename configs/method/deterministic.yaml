# The softmax of one network.
_target_: shiftbench.methods.deterministic.Deterministic
