# Adds the features' distance to the nearest class (Lee et al., 2018).
_target_: shiftbench.methods.mahalanobis.Mahalanobis
