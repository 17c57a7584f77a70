# Tables: categories become unseen ones, in 5 severities.
unseen_categories:
  _target_: shiftbench.datasets.shifts.tabular.UnseenCategories
  amounts: [0.1, 0.25, 0.5, 0.75, 1.0]
