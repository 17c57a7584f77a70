"""What every package may use: errors, devices, atomic files, progress and text tables."""
