"""Fast convolutions, which only `layers` uses."""
