"""Post-hoc calibrators: fitted on validation predictions, applied to any others."""
