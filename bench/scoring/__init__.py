"""Calibrate and measure predictions, ours or a user's, without JAX."""
