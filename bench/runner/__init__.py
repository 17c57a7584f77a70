"""Carry out experiments: plan, train, predict and record."""
