"""What predictors return: distributions over classes or numbers."""
