# CIFAR-10.1 (v6): 2,000 newly collected test images for CIFAR-10.
cifar10_1:
  _target_: shiftbench.datasets.shifts.published.PublishedShift
  builder: cifar10_1/v6
  origin: cifar10
  classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
