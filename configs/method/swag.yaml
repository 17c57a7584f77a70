# A Gaussian over the weights late in training (Maddox et al., 2019).
_target_: shiftbench.methods.swag.SWAG
final_rate: 0.5
tail: 0.45
snapshots: 40
rank: 20
scale: 0.5
samples: 30
