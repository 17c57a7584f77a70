"""Logistic regression from scikit-learn, with and without temperature scaling."""

from sklearn.linear_model import LogisticRegression

import shiftbench

train = shiftbench.load_dataset("mnist_small").train
model = LogisticRegression(C=0.1, max_iter=300)
model.fit(train.inputs.reshape(len(train), -1), train.labels)

rows = shiftbench.evaluate(
    lambda images: model.predict_proba(images.reshape(len(images), -1)),
    "calibrator=none,temperature",
    "severities=[2]",
    dataset="mnist_small",
    name="logistic",
    returns="probs",
)
print(rows[["calibrator", "shift", "amount", "accuracy", "nll", "ece", "ood_auroc"]])
