"""The keys of a job's networks, predictions and test sets, and the hashes of its code.

`keys` follows code to the values that it holds. A user's code may also read files or the
environment while it runs, so it is traced, and the program that results is hashed too.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from shiftbench.core import devices
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset, Task
from shiftbench.datasets.testsets import TestSet, Transform
from shiftbench.methods.inference import evaluator
from shiftbench.methods.method import Method, Predictor
from shiftbench.methods.training import loop
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe
from shiftbench.runner.experiment import Experiment
from shiftbench.scoring.assess import Assessor
from shiftbench.store import runs
from shiftbench.store.hashes import digest, nonce, per_request
from shiftbench.store.keys import definitions, describe, fingerprint, flatten, key
from shiftbench.store.migration import data_hash
from shiftbench.store.syntax import versions

TRAINER = (loop.cohorts, loop.start, loop.resume)
EVALUATOR = (evaluator.compile_predictor, evaluator.predict)
SHARED_CODE = (TRAINER, Recipe, Dataset, Task, TestSet, EVALUATOR, Assessor)
JAX_OPTIONS = (
    "enable_x64",
    "default_matmul_precision",
    "default_prng_impl",
    "threefry_partitionable",
)
"""Those that change numbers."""

_last_seen: dict[Any, str] = {}


def network_key(recipe: Recipe, data: Dataset) -> str:
    traced = _training_hash(recipe.program(), data), recipe.training.dtype(), _jax_options()
    return key(TRAINER, recipe, data.task, data.train, traced)


def predictor_key(experiment: Experiment, networks: Sequence[str], data: Dataset) -> str:
    _forget_if_changed(type(experiment.method), fingerprint(type(experiment.method)).code)
    return key(EVALUATOR, experiment.method, networks, data, experiment.nonce, _jax_options())


def test_set_key(test_set: TestSet) -> str:
    return key(test_set, _shift_hash(test_set.transform, test_set.split.inputs.shape[1:]))


def inputs_hash(experiment: Experiment, data: Dataset, test_set: TestSet) -> str:
    """Equal for the test sets that tables may put on one line."""
    examples = experiment.pooled_as(data) or test_set.split
    shift, parts = fingerprint(test_set.transform), [describe(examples)]
    if shift.custom:  # What it does to a few examples, coarsely enough to agree between machines.
        shifted = np.asarray(test_set.batch(0, 8), np.float64)
        parts.append(f"{np.abs(shifted).mean():.3g} {shifted.std():.3g}")
    return f"#{digest([parts, shift.code])[:6]}"


def run_of(experiment: Experiment, data: Dataset, predictor: str, *, trains: bool) -> runs.Run:
    labels, recipe = experiment.labels, experiment.recipe
    parts = {"method": experiment.method, "calibrator": experiment.calibrator}
    if trains:
        parts |= {"network": recipe.architecture, "train": recipe.training}
    settings = flatten(describe(parts)) | {"data": data_hash(experiment.pooled_as(data) or data)}
    code = {
        f"{getattr(labels, group, group)} {part.__name__}": fingerprint(part).code
        for group in parts
        for part in definitions(parts[group])
        if "<" not in part.__qualname__ or isinstance(part, type)
    }
    code["shiftbench"] = fingerprint(SHARED_CODE).code
    provenance = runs.provenance() | {"device": devices.device_name()}
    if trains and not data.resplits:
        programs = dict.fromkeys(x.program() for x in experiment.method.recipes(recipe.program()))
        if any(traced := [_training_hash(x, data).partition(" ")[0] for x in programs]):
            # Programs can be compared only where one version of JAX made them for one device.
            code[digest([settings, labels.method, versions(), provenance["device"]])] = digest(
                traced
            )
    run_key = digest([key(Assessor, experiment.calibrator), predictor, settings, vars(labels)])
    source = flatten(describe({"dataset": experiment.source}, files=False))
    name = runs.run_id(labels.method, run_key)
    return runs.Run(name, labels, source | settings, code, provenance, experiment.command)


def has_custom_predictor(method: Method) -> bool:
    """Whether a class of the user's does more than name recipes."""
    methods = [x for x in definitions(method) if isinstance(x, type) and issubclass(x, Method)]
    custom = [
        x for kind in methods for x in kind.__mro__ if not x.__module__.startswith("shiftbench.")
    ]
    names = {name for kind in custom for name, value in vars(kind).items() if callable(value)}
    return any(not name.startswith("_") for name in names - {"recipes", "check"})


def weights_hash(
    method: Method, trained: Sequence[Trained], predictor: Predictor, data: Dataset
) -> str:
    """Equal for the predictions that may stand in one run."""
    parts = [jax.tree.leaves([(x.network, x.collected) for x in trained])]
    if has_custom_predictor(method) and not isinstance(predictor, evaluator.Untraceable):
        arrays, structure = evaluator.flatten(predictor)
        inputs = jax.ShapeDtypeStruct((2, *data.task.shape), np.float32)
        program = _program_hash(lambda f, x: f(x).pool(), predictor, inputs)
        _forget_if_changed((structure, data.task, *map(np.shape, arrays)), program)
        parts += [arrays, [program]]
    return digest(describe(parts))


@per_request
def _training_hash(program: Recipe, data: Dataset) -> str:
    """Empty for built-in code, and for code that raises: that fails in its own training."""
    if not (found := fingerprint(program)).custom:
        return ""
    _forget_if_changed((program, "code"), found.code)
    try:
        traced = _program_hash(*loop.first_step(program, data))
    except Exception:
        return ""
    _forget_if_changed((program, data.task, len(data.train)), traced)
    return traced


@per_request
@jax.enable_x64(False)
def _shift_hash(transform: Transform | None, shape: tuple[int, ...]) -> str:
    """Empty for built-in code. A faulty shift is refused here, before any training."""
    if transform is None or not (found := fingerprint(transform)).custom:
        return ""
    _forget_if_changed((transform, "code"), found.code)
    name = getattr(transform, "__name__", type(transform).__name__)
    arguments = jax.random.key(0), *(jax.ShapeDtypeStruct(x, np.float32) for x in (shape, ()))
    try:
        shifted = jax.eval_shape(lambda *given: transform(*given), *arguments)
    except TypeError as error:
        raise InputError(
            f"The shift {name} must be a function (key, image, amount) in jax.numpy, whose "
            f"arguments are all traced: {str(error).splitlines()[0]}"
        ) from error
    if (getattr(shifted, "shape", None), getattr(shifted, "dtype", None)) != (shape, np.float32):
        raise InputError(f"The shift {name} must return a float32 image {shape}; got {shifted}.")
    traced = _program_hash(transform, *arguments)
    _forget_if_changed((transform, shape), traced)
    return traced


def _program_hash(function: Callable[..., Any], *arguments: Any) -> str:
    """Of the lowered program, with its constants. The new lambda gets past JAX's own caches."""
    text = jax.jit(lambda *given: function(*given)).lower(*arguments).as_text()
    # No hash can vouch for a call back into Python.
    return f"callback {nonce()}" if re.search(r"custom_call @\w*python", text) else digest(text)


def _forget_if_changed(part: Any, state: str) -> None:
    """JAX would go on running the program that it traced before the change."""
    if _last_seen.get(part, state) != state:
        jax.clear_caches()
    _last_seen[part] = state


def _jax_options() -> list[str]:
    return [str(jax.config.values[f"jax_{name}"]) for name in JAX_OPTIONS]
