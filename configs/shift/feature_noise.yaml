# Tables: Gaussian noise on the numeric columns, in 5 severities.
feature_noise:
  _target_: shiftbench.datasets.shifts.tabular.FeatureNoise
  amounts: [0.1, 0.25, 0.5, 1.0, 2.0]
