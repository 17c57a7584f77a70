# Tables and text: the rows that dataset.shift_values holds out.
natural:
  _target_: shiftbench.datasets.shifts.tabular.NaturalShift
