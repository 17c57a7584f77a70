# Text: words are left out, in 5 severities.
dropped_words:
  _target_: shiftbench.datasets.shifts.tabular.DroppedWords
  amounts: [0.1, 0.25, 0.5, 0.75, 0.9]
