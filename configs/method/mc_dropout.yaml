# Dropout kept on at test time (Gal and Ghahramani, 2016).
_target_: shiftbench.methods.mc_dropout.MCDropout
rate: ${suggested.dropout_rate}
samples: 32
