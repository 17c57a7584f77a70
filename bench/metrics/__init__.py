"""Metrics. They see a prediction and labels, never a model, and run in NumPy on the host."""
