"""The shifts that make test sets of a data set."""
