"""Architectures, each built from a recipe's layer factory."""
