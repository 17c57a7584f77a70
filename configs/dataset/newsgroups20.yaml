# @package _global_
# 20 Newsgroups, fetched by scikit-learn: even classes known, odd ones OOD.
defaults:
  - override /network: lstm
  - override /shift: [dropped_words, replaced_words]

dataset:
  _target_: shiftbench.datasets.sources.scikit.Newsgroups
  download: true
  vocabulary: 30000
  length: 250
  split_seed: 0
hold_out:
  - comp.graphics
  - comp.sys.ibm.pc.hardware
  - comp.windows.x
  - rec.autos
  - rec.sport.baseball
  - sci.crypt
  - sci.med
  - soc.religion.christian
  - talk.politics.mideast
  - talk.religion.misc
