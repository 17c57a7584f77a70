"""Active learning: accuracy against the number of labels."""
