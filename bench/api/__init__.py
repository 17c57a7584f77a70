"""The functions of `shiftbench` that need JAX."""
