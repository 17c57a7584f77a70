"""Keys follow what is computed, and not how its source is spelt or where it lies."""

import dataclasses
import enum
import functools
import importlib
import itertools
import os
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

from shiftbench.methods.training.recipe import Recipe
from shiftbench.runner import identity
from shiftbench.store import keys, walk
from shiftbench.store.hashes import begin_request
from shiftbench.store.keys import describe, fingerprint, key

HELPER = """
SCALE = 2
TABLE = {"a": [1, 2]}
CALLS = []
log = __import__("logging").getLogger(__name__)
def scaled(x, by=3):
    doubled = 2
    CALLS.append(log)
    return SCALE * by * x + TABLE["a"][0]
def unused():
    return 1
"""
MAIN = """
import dataclasses
import functools, jax
import numpy as np
from PACKAGE.helper import scaled
@dataclasses.dataclass(frozen=True)
class Mine:
    _offset = 5
    @functools.partial(jax.jit, static_argnums=0)
    def __call__(self, x):
        from PACKAGE import late
        return np.exp(scaled(x)) + self.size + late.VALUE
    @property
    def size(self):
        return self._offset * 7
"""
NUMBERS = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the modules above, edited, into a package of a new name; gives the class."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(*edits):
        package = tmp_path / f"package_{next(NUMBERS)}"
        package.mkdir()
        texts = {"__init__": "", "helper": HELPER, "main": MAIN, "late": "VALUE = 11"}
        for old, new in edits:
            assert any(old in text for text in texts.values())
            texts = {name: text.replace(old, new) for name, text in texts.items()}
        for name, text in texts.items():
            (package / f"{name}.py").write_text(text.replace("PACKAGE", package.name))
        importlib.invalidate_caches()
        begin_request()
        return importlib.import_module(f"{package.name}.main").Mine

    return load


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [("def scaled", "# A comment.\n\n\ndef scaled")],
        [("by=3):", 'by=3):\n    """A docstring."""')],
        [("class Mine:", 'class Mine:\n    """A docstring."""')],
        [("(x, by=3)", "(\n    x: float,\n    by: int = 3,\n) -> float")],
        [('TABLE["a"][0]', "(\n        TABLE['a'][0])")],
        [("return 1", "return 2")],
        [("by=3):", "by=3):\n    print(START)"), ("SCALE = 2", "SCALE = 2\nSTART = id(object())")],
        [("doubled = 2", "doubled: int = 2")],
        [("CALLS = []", "CALLS = [1, 1]")],
        [("import dataclasses", "import dataclasses, rich")],
        [("import numpy as np", "import numpy"), ("np.exp", "numpy.exp")],
        [("PACKAGE.helper import scaled", ". import helper"), ("(scaled(", "(helper.scaled(")],
    ],
)
def test_spelling_and_place_change_nothing(load, edits):
    assert fingerprint(load()()) == fingerprint(load(*edits)())


@pytest.mark.parametrize(
    "edit",
    [
        ("SCALE = 2", "SCALE = 4"),
        ("SCALE = 2", "SCALE = 2.0"),
        ("[1, 2]", "[0, 2]"),
        ("by=3", "by=4"),
        ("by * x", "by / x"),
        ("np.exp", "np.log"),
        ("import numpy as np", "import jax.numpy as np"),
        ("_offset = 5", "_offset = 6"),
        ("* 7", "* 8"),
        ("VALUE = 11", "VALUE = 12"),
    ],
)
def test_any_code_or_constant_that_is_reached_counts(load, edit):
    before, after = fingerprint(load()()), fingerprint(load(edit)())
    assert before.code != after.code and before.key != after.key


def test_what_is_loaded_counts_and_not_what_the_file_now_says(load):
    mine, edited = load(), fingerprint(load(("* 7", "* 8"))())
    module = sys.modules[mine.__module__]
    file = Path(module.__file__)
    file.write_text(file.read_text().replace("* 7", "* 8"))
    os.utime(file, (0, 0))
    assert fingerprint(mine()) != edited
    assert fingerprint(importlib.reload(module).Mine()) == edited


class Colour(enum.Enum):
    RED, BLUE = 1, 2


@dataclasses.dataclass(frozen=True)
class Setting:
    value: object


class Plain:
    def __init__(self, size):
        self.size, self.me = size, self


def times(factor):
    return lambda x: factor * x


@pytest.mark.parametrize(
    "make",
    [
        Colour,
        lambda n: jnp.arange(3) * n,
        lambda n: jnp.ones(2, jnp.bfloat16) * n,
        jax.random.key,
        lambda n: np.array([n, None]),
        lambda n: frozenset({"a", n}),
        lambda n: {Colour(n): 0},
        lambda n: complex(0, n),
        lambda n: (lambda x: x, lambda x: -x)[n - 1],
        lambda n: (jax.nn.relu, jax.nn.gelu)[n - 1],
        lambda n: (jnp.float32, jnp.bfloat16)[n - 1],
        lambda n: functools.partial(max, n),
        lambda n: pd.Series([0], name=n),
        lambda n: np.ma.array([1, 2], mask=[0, n - 1]),
        np.longdouble,
        optax.adam,
        times,
        Plain,
    ],
)
def test_settings_of_any_type_are_told_apart_and_recognised(make):
    first, again, second = (Setting(make(n)) for n in (1, 1, 2))
    assert describe(first) == describe(again) != describe(second)
    assert key(first) == key(again) != key(second)


@pytest.mark.parametrize("named", ["w.npy", ""], ids=["a file", "a folder"])
def test_a_file_in_a_setting_counts_by_content_wherever_it_lies(tmp_path, named):
    keys = []
    for project, content in (("a", "1"), ("b", "1"), ("b", "2")):
        (folder := tmp_path / project / "weights").mkdir(parents=True, exist_ok=True)
        (folder / "w.npy").write_text(content)
        begin_request()
        keys.append(key(Setting(str(folder / named))))
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("text", ["", ".", "/", "a\0b", "x" * 9999, "~nobody"])
def test_text_that_names_no_file_stays_text(text):
    assert describe(Setting(text))["value"] == text


def test_a_bare_word_or_a_place_for_output_is_no_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logged = dataclasses.make_dataclass("Logged", ["prior", "log_dir"])("data", "./data")
    before = describe(logged)
    Path("data").mkdir()
    begin_request()
    assert describe(logged) == before


def test_what_cannot_be_described_is_never_cached():
    opaque = Setting(threading.Lock())
    first = key(opaque)
    assert key(opaque) == first
    begin_request()
    assert key(opaque) != first


def test_only_libraries_that_are_used_count_and_only_for_reuse(load, monkeypatch):
    core = identity.SHARED_CODE
    mine = load(("import numpy as np", "import yaml as np"))()
    before = fingerprint(core), fingerprint(mine)
    version = walk.library_version
    newer = {"rich": "99", "yaml": "99"}
    monkeypatch.setattr(walk, "library_version", lambda name: newer.get(name) or version(name))
    begin_request()
    assert fingerprint(core) == before[0]
    assert fingerprint(mine).code == before[1].code and key(mine) != before[1].key
    monkeypatch.setattr(keys, "versions", lambda: {"jax": "99"})
    assert fingerprint(core).code == before[0].code and key(core) != before[0].key


@pytest.mark.parametrize(
    ("module", "name", "retrains"),
    [
        ("shiftbench.methods.networks.kernels.conv_pool", "_route_gradient", True),
        ("shiftbench.methods.training.augmentation", "crop", True),
        ("shiftbench.metrics.calibration", "mce", False),
    ],
)
def test_networks_depend_on_all_of_training_and_on_no_metric(monkeypatch, module, name, retrains):
    begin_request()
    before = key(identity.TRAINER, Recipe)
    monkeypatch.setattr(getattr(sys.modules[module], name), "__defaults__", (1,))
    begin_request()
    assert (key(identity.TRAINER, Recipe) != before) == retrains


def test_one_pixel_or_label_changes_the_key(digits):
    for field in ("inputs", "labels"):
        changed = getattr(digits.train, field).copy()
        changed.flat[-1] += 1
        assert key(dataclasses.replace(digits.train, **{field: changed})) != key(digits.train)
