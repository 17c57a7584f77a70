# The published CIFAR-10-C: 19 corruptions at 5 severities (2.9 GB).
cifar10_corrupted:
  _target_: shiftbench.datasets.shifts.published.PublishedShift
  builder: cifar10_corrupted
  origin: cifar10
  classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  severities: 5
  corruptions: [
    gaussian_noise, shot_noise, impulse_noise, defocus_blur, glass_blur, motion_blur, zoom_blur,
    snow, frost, fog, brightness, contrast, elastic_transform, pixelate, jpeg_compression,
    speckle_noise, gaussian_blur, spatter, saturate]
