# Poisson noise, as from too few photons, in 5 severities.
shot_noise:
  _target_: shiftbench.datasets.corruptions.severity.at_five_severities
  transform:
    _target_: hydra.utils.get_object
    path: shiftbench.datasets.corruptions.noise.shot_noise
