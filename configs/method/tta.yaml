# One network averaged over slightly moved views of the image.
_target_: shiftbench.methods.tta.TTA
pixels: 1
