# Ovadia et al.'s 16 corruptions: no motion blur, snow or JPEG.
defaults:
  - gaussian_noise
  - shot_noise
  - impulse_noise
  - speckle_noise
  - gaussian_blur
  - defocus_blur
  - glass_blur
  - zoom_blur
  - frost
  - fog
  - spatter
  - brightness
  - saturate
  - contrast
  - elastic_transform
  - pixelate
