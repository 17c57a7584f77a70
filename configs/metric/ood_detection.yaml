# AUPR and FPR95 of telling OOD inputs apart, by each score.
ood_detection:
  _target_: shiftbench.metrics.detection.OodDetection
