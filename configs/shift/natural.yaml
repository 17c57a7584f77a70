# Tables and text: the rows with dataset.shift_values in dataset.shift_column.
natural:
  _target_: shiftbench.datasets.perturbations.NaturalShift
