"""A new method, the focal loss (Lin et al., 2017), beside the plain network."""

import dataclasses

import jax

import shiftbench
from shiftbench.methods import Method, Objective


@dataclasses.dataclass(frozen=True)
class FocalLoss(Objective):
    gamma: float

    def nll(self, outputs, targets):
        log_probs = jax.nn.log_softmax(outputs)
        doubt = (1 - jax.numpy.exp(log_probs)).clip(min=1e-6)
        return -(targets * doubt**self.gamma * log_probs).sum(axis=-1)


@dataclasses.dataclass(frozen=True)
class Focal(Method):
    gamma: float = 2.0

    def recipes(self, base):
        return [dataclasses.replace(base, objective=FocalLoss(self.gamma))]


if __name__ == "__main__":
    shiftbench.run("method=deterministic", "severities=[2]")
    shiftbench.run("severities=[2]", method=Focal())
    print(shiftbench.load_results().pivot_table("nll", "shift", "method"))
