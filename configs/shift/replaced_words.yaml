# Text: words become random ones, in 5 severities.
replaced_words:
  _target_: shiftbench.datasets.shifts.tabular.ReplacedWords
  amounts: [0.1, 0.25, 0.5, 0.75, 0.9]
