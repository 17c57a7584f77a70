# One network trained with the focal loss (Lin et al., 2017).
_target_: new_method.Focal
gamma: 2.0
