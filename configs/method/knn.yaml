# Adds the features' distance to training data (Sun et al., 2022).
_target_: shiftbench.methods.knn.KNN
neighbours: 50
