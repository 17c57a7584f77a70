"""Out-of-distribution sets, by the names that `ood=` takes."""

from shiftbench.datasets.dataset import Task
from shiftbench.datasets.embedded import fashion_mnist_small
from shiftbench.datasets.errors import check_choice
from shiftbench.datasets.testsets import TestSet

OOD_SETS = {"fashion_mnist_small": fashion_mnist_small}


def load_ood(name: str, task: Task) -> TestSet:
    check_choice("OOD set", name, OOD_SETS)
    return TestSet(f"ood/{name}", OOD_SETS[name]())
