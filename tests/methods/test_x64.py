"""Runs and shifts in JAX's 64-bit mode, which JAX_ENABLE_X64=1 turns on."""

import jax
import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench.api.corruption import generated_shifts
from shiftbench.settings.options import options_of

QUICK = ("train.epochs=1", "train.batch_size=32", "severities=[1]")
SMALL = {
    "mlp": ["network.widths=[8]"],
    "resnet20": ["network.depth=8"],
    "wide_resnet": ["network.depth=10", "network.width=1"],
}


@pytest.fixture(autouse=True)
def x64(tmp_path, monkeypatch):
    """For all threads, unlike `jax.enable_x64`."""
    monkeypatch.chdir(tmp_path)
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture
def images(digits):
    np.savez("images.npz", x=digits.train.inputs[:200, 6:22, 6:22], y=digits.train.labels[:200])
    return "dataset=file", "dataset.path=images.npz"


def assert_runs(*settings, **objects):
    rows = shiftbench.run(*QUICK, *settings, **objects)
    assert len(rows) > 1
    assert np.isfinite(rows["nll"].dropna()).all()
    assert rows["nll"].count() > 1


def test_a_run_with_a_shift_of_ones_own(images):
    def noisy(key, image, amount):
        return image + amount * jax.random.normal(key, image.shape)

    settings = "method=deterministic", "network=mlp", *SMALL["mlp"]
    assert_runs(*images, *settings, shift={"noisy": (noisy, [0.1])})


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "gaussian_noise" else pytest.mark.slow)
        for name in generated_shifts()
    ],
)
def test_corrupt_gives_the_same_pixels(name, random):
    pictures = random.random((2, 16, 16, 3))
    wide = shiftbench.corrupt(pictures, name, 3)
    jax.config.update("jax_enable_x64", False)
    assert wide.dtype == np.float64
    np.testing.assert_array_equal(wide, shiftbench.corrupt(pictures, name, 3))


@pytest.mark.slow
@pytest.mark.parametrize("method", options_of("method"))
def test_every_method(images, method):
    assert_runs(*images, f"method={method}", "network=mlp", *SMALL["mlp"], "shift=translation")


@pytest.mark.slow
@pytest.mark.parametrize("network", ["lenet", "convnet", "resnet20", "wide_resnet"])
def test_every_network_for_images(images, network):
    settings = f"network={network}", *SMALL.get(network, []), "shift=translation"
    assert_runs(*images, "method=deterministic", *settings)


@pytest.mark.slow
def test_regression_on_a_table(random):
    x = random.normal(size=300)
    table = pd.DataFrame({"x": x, "kind": random.choice(list("abc"), 300), "y": x + np.sin(x)})
    table.to_csv("table.csv", index=False)
    data = "dataset=file", "dataset.path=table.csv", "dataset.target=y", "dataset.task=regression"
    assert_runs(*data, "method=svi,laplace", "shift=[feature_noise,unseen_categories]")


@pytest.mark.slow
def test_text(random):
    words = random.choice([f"word{letter}" for letter in "abcdefghijklmnop"], (300, 12))
    table = pd.DataFrame({"text": map(" ".join, words), "y": random.choice(["no", "yes"], 300)})
    table.to_csv("text.csv", index=False)
    data = "dataset=file", "dataset.path=text.csv", "dataset.target=y", "dataset.text=text"
    assert_runs(*data, "method=mc_dropout", "network=lstm", "shift=[dropped_words,replaced_words]")
