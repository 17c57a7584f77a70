"""What predicts: networks, the training loop, uncertainty methods and calibrators."""
