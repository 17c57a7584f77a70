"""A PyTorch network with Monte Carlo dropout, under the same shifts as the built-in methods."""

import torch
from torch import nn

import shiftbench

train = shiftbench.load_dataset("mnist_small").train
images, labels = torch.tensor(train.inputs), torch.tensor(train.labels).long()

torch.manual_seed(0)
model = nn.Sequential(
    nn.Flatten(), nn.Linear(28 * 28, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 10)
)
optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
for _ in range(5):
    for batch in torch.randperm(len(images)).split(128):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()


@torch.no_grad()
def predict(images):
    """[N, H, W, C] -> [8, N, K]. A convolution would need `.permute(0, 3, 1, 2)` first."""
    return torch.stack([model(torch.from_numpy(images)) for _ in range(8)])


rows = shiftbench.evaluate(
    predict, "severities=[2]", dataset="mnist_small", name="torch_dropout", returns="logits"
)
print(rows[["shift", "amount", "accuracy", "nll", "mutual_information", "ood_auroc"]])
