# A Gaussian around the trained last layer (Kristiadi et al., 2020).
_target_: shiftbench.methods.laplace.Laplace
# With null, the marginal likelihood picks it.
prior_precision: null
samples: 100
