# A second output learns its confidence (DeVries and Taylor, 2018).
_target_: shiftbench.methods.learned_confidence.LearnedConfidence
budget: 0.3
