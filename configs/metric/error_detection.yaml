# AUROC, AUPR and FPR95 of spotting errors, by each score.
error_detection:
  _target_: shiftbench.metrics.detection.ErrorDetection
