# The published MNIST-C: 15 corruptions at one severity (247 MB).
mnist_corrupted:
  _target_: shiftbench.datasets.shifts.published.PublishedShift
  builder: mnist_corrupted
  origin: mnist
  classes: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]
  corruptions: [
    shot_noise, impulse_noise, glass_blur, motion_blur, shear, scale, rotate, brightness,
    translate, stripe, fog, spatter, dotted_line, zigzag, canny_edges]
