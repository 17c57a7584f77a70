"""A user's predictions, from arrays or files to checked sets."""
