"""Running trained networks over test sets and splits."""
