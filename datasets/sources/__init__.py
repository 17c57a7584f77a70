"""Where data sets come from: the package, the user's files, scikit-learn and TFDS."""
