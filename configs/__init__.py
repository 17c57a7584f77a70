"""Hydra config groups; `shiftbench list` shows them."""
