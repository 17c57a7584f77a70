"""What makes each approximate posterior the one that it claims to be."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from scipy import stats

from shiftbench import InputError
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.methods import laplace, swag
from shiftbench.methods.batch_ensemble import BatchEnsemble, RankOne
from shiftbench.methods.ll_dropout import LastLayerDropout
from shiftbench.methods.ll_svi import LastLayerSVI
from shiftbench.methods.networks.kernels.convolution import Convolve
from shiftbench.methods.networks.layers import (
    DENSE,
    FROM_FEW_CHANNELS,
    Affine,
    Chain,
    Mode,
    Operation,
    flatten,
)
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.networks.network import Network
from shiftbench.methods.objective import Batch, Step
from shiftbench.methods.svi import SVI, Flipout
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe

from helpers import train_settings

TASK = Task((2, 2, 1), ("a", "b", "c"), (0.0,), (1.0,), False)
BASE = Recipe(MLP((4,)), train_settings(epochs=1, batch_size=20))
CONV = Operation(Convolve(1, 0), jnp.add)
KEY = jax.random.key(0)


@pytest.fixture
def data(random):
    split = Split(random.random((60, *TASK.shape), np.float32), random.integers(3, size=60))
    return Dataset(TASK, split, split, split)


def scrambled(build):
    """The module with weights from N(0, 1), so that none keeps a special initial value."""
    random = np.random.default_rng(1)
    shapes = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    return jax.tree.map(lambda x: jnp.asarray(random.normal(size=x.shape).astype("f")), shapes)


def untrained(method, base=BASE):
    (recipe,) = method.recipes(base)
    network = scrambled(lambda rngs: Network(recipe.architecture, TASK, recipe.layers, rngs))
    return Trained(recipe, network, (), 0.0)


def loss_of(trained, split):
    batch = Batch(split.inputs, np.eye(3)[split.labels])
    step = Step(Mode(training=True), KEY, 0, 1, examples=50)
    return jax.jit(lambda net: trained.recipe.objective(net, (), batch, step)[0])(trained.network)


def nll(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def test_svi_adds_the_kl_of_every_kernel_over_the_number_of_examples(data):
    trained = untrained(SVI(prior_std=0.7, kl_weight=0.5))
    network, kl = trained.network, 0
    for layer in (network.body.layers[1].layers[1], network.head):
        mean, std = np.asarray(layer.mean[...]), np.log1p(np.exp(layer.raw_std[...]))
        # Gauss-Hermite quadrature of log q − log p, which is exact for a quadratic.
        for point, weight in zip(*np.polynomial.hermite_e.hermegauss(3), strict=True):
            w = mean + std * point
            ratio = stats.norm.logpdf(w, mean, std) - stats.norm.logpdf(w, 0, 0.7)
            kl += weight * ratio.sum() / np.sqrt(2 * np.pi)
    fit = nll(jax.jit(lambda x: network(x, Mode()))(data.train.inputs), data.train.labels).mean()
    assert loss_of(trained, data.train) == pytest.approx(float(fit) + 0.5 * kl / 50, rel=1e-5)


@pytest.mark.parametrize(("operation", "shape"), [(DENSE, (3, 2)), (CONV, (2, 2, 3, 2))])
@pytest.mark.parametrize("training", [True, False])
def test_flipout_has_the_gaussians_moments_and_decorrelates_only_in_training(
    random, operation, shape, training
):
    layer = scrambled(lambda rngs: Flipout(operation, shape, gain=1, spread=1, rngs=rngs))
    x = random.normal(size=shape[:-1]).astype("f")
    twins, keys = np.stack([x, x]), jax.random.split(KEY, 20_000)
    outputs = jax.jit(lambda: jax.lax.map(lambda key: layer(twins, Mode(key, training)), keys))()
    mean = np.tensordot(x, layer.mean[...], x.ndim) + layer.bias[...]
    std = np.sqrt(np.tensordot(x**2, np.log1p(np.exp(layer.raw_std[...])) ** 2, x.ndim))
    standard = ((np.reshape(outputs, (-1, 2, 2)) - mean) / std).reshape(-1, 4)
    between = np.eye(2) if training else np.ones((2, 2))
    np.testing.assert_allclose(standard.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(standard.T), np.kron(between, np.eye(2)), atol=0.04)


@pytest.mark.parametrize("method", [LastLayerDropout(), LastLayerSVI(), laplace.Laplace()])
def test_last_layer_methods_run_the_body_once(method, data):
    trained = untrained(method, dataclasses.replace(BASE, architecture=MLP((200, 200, 4))))

    def flops(function):
        return jax.jit(function).lower(data.test.inputs).cost_analysis()["flops"]

    predictor = method.predictor([trained], data)
    assert flops(lambda x: predictor(x)) < 1.5 * flops(lambda x: trained.network(x, Mode()))


def features_of(network, split):
    return np.column_stack([network.features(split.inputs, Mode()), np.ones(len(split))])


def test_laplace_draws_from_the_exact_posterior_where_the_hessian_factors(data):
    """With a zero kernel all examples have one distribution, and the factoring loses nothing."""
    method = laplace.Laplace(prior_precision=2.0, samples=10_000)
    trained = untrained(method)
    head = trained.network.head.layers[1]
    head.kernel[...] *= 0
    h, weights = features_of(trained.network, data.train), np.vstack([head.kernel, head.bias])
    hessian = jax.jit(jax.hessian(lambda w: nll(h @ w.reshape(5, 3), data.train.labels).sum()))
    precision = np.asarray(hessian(weights.ravel()), float) + 2 * np.eye(15)
    predictor = method.predictor([trained], data)
    moves = np.asarray(predictor.offsets)
    whitened = moves.reshape(-1, 15) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(15), atol=0.07)
    logits = predictor(data.train.inputs[:2]).logits
    np.testing.assert_allclose(logits, h[:2] @ (weights + moves), atol=1e-4)


def test_laplace_picks_the_prior_of_the_greatest_evidence(data):
    trained = untrained(laplace.Laplace())
    head, h = trained.network.head.layers[1], features_of(trained.network, data.train)
    weights = np.vstack([head.kernel, head.bias])
    probs = np.asarray(jax.nn.softmax(h @ weights), float)
    hessian = np.kron(h.T @ h / len(h), sum(np.diag(p) - np.outer(p, p) for p in probs))

    def evidence(precision):
        log_prior = stats.norm.logpdf(weights, 0, precision**-0.5).sum()
        return log_prior - np.linalg.slogdet(hessian + precision * np.eye(15))[1] / 2

    best = max(np.geomspace(0.01, 100, 1_000), key=evidence)
    chosen, given = (laplace.Laplace(x).predictor([trained], data).offsets for x in (None, best))
    np.testing.assert_allclose(chosen, given, atol=0.01 * np.abs(given).max())


@pytest.mark.parametrize(
    ("snapshots", "rank", "steps"), [(5, 3, [11, 13, 15, 17, 19]), (40, 20, range(10, 20))]
)
def test_swag_draws_have_the_moments_of_the_snapshots(random, snapshots, rank, steps):
    path = (3 + random.normal(size=(20, 3)) @ random.normal(size=(3, 3))).astype("f")
    collector = swag.Snapshots(0.5, snapshots, rank)
    collect = jax.jit(lambda m, w, n: collector(m, (w[:1], w[1:]), Step(Mode(), KEY, n, 20, 1)))
    moments = collector.initial((path[0, :1], path[0, 1:]))
    for number, weights in enumerate(path):
        moments = collect(moments, weights, number)
    draws = np.hstack(
        jax.vmap(swag.draw, (0, None, None))(jax.random.split(KEY, 50_000), moments, 0.5)
    )

    seen = path[list(steps)]
    recent = (seen - seen.cumsum(axis=0) / np.arange(1, len(seen) + 1)[:, None])[-rank:]
    covariance = (np.diag(seen.var(axis=0)) + recent.T @ recent / (len(recent) - 1)) / 2
    standard = np.linalg.solve(np.linalg.cholesky(covariance), (draws - seen.mean(axis=0)).T)
    np.testing.assert_allclose(standard.mean(axis=1), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=0.02)


def test_swag_holds_the_rate_constant_over_its_tail():
    (recipe,) = swag.SWAG(final_rate=0.25, tail=0.5).recipes(BASE)
    optimizer = recipe.training.transformation(40)
    one = jnp.ones(())
    _, moves = jax.lax.scan(
        lambda state, _: optimizer.update(one, state, one)[::-1], optimizer.init(one), length=40
    )
    np.testing.assert_allclose(-moves[20:], 0.25e-3, rtol=1e-4)
    assert -moves[18] > 0.26e-3


@dataclasses.dataclass(frozen=True)
class Normalised:
    def body(self, task, layers, rngs):
        return Chain(layers.conv(1, 2, 1, rngs), layers.norm(2), lambda x, mode: flatten(x))


def test_swag_draws_and_renormalises_in_full_float32(data):
    trained = untrained(swag.SWAG(), dataclasses.replace(BASE, architecture=Normalised()))
    moments = trained.recipe.collector.initial(nnx.state(trained.network, nnx.Param))
    for program in (
        swag.draw.lower(KEY, moments, 0.5),
        swag.renormalised.lower(trained.network, data.train.inputs[None]),
    ):
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program.as_text())
        assert {"HIGHEST" in product for product in products} == {True}


def test_swag_gives_each_draw_its_own_batch_statistics(data):
    method = swag.SWAG(samples=2)
    trained = untrained(method, dataclasses.replace(BASE, architecture=Normalised()))
    params = nnx.state(trained.network, nnx.Param)
    moments = trained.recipe.collector.initial(params)
    moments = moments._replace(seen=2, squares=jax.tree.map(jnp.ones_like, params))
    predictor = method.predictor([dataclasses.replace(trained, collected=moments)], data)
    conv, norm, _ = predictor.stacked.network.body.layers
    kernels, pixels = np.reshape(conv.kernel[...], (2, 2)), data.train.inputs
    assert not np.allclose(*kernels)
    np.testing.assert_allclose(norm.mean[...], pixels.mean() * kernels + conv.bias[...], atol=1e-5)
    np.testing.assert_allclose(norm.variance[...], pixels.var() * kernels**2, 0.05, atol=1e-6)


@pytest.mark.parametrize(
    ("operation", "kernel", "shape"),
    [(DENSE, (3, 4), (3,)), (FROM_FEW_CHANNELS, (3, 3, 3, 4), (6, 6, 3))],
)
def test_batch_ensemble_explicit_weights_equal_the_papers_scaled_activations(
    random, operation, kernel, shape
):
    layer = scrambled(lambda r: RankOne(Affine(operation, kernel, gain=1, rngs=r), 3, 0.5, r))
    x, members = random.normal(size=(3, *shape)).astype("f"), np.array([2, 0, 1])
    mixed = jax.jit(lambda: layer(x, Mode(member=members)))()

    @jax.jit
    def factored(m):
        product = operation.product(x * layer.before[m], layer.shared.kernel[...]) * layer.after[m]
        return operation.finish(product, layer.shared.bias[...] + layer.offset[m])

    for row, member in enumerate(members):
        np.testing.assert_allclose(mixed[row], factored(member)[row], atol=1e-4)


def test_batch_ensemble_trains_each_member_on_the_whole_batch(data):
    method = BatchEnsemble(members=3)
    trained = untrained(method)
    logits = jax.jit(lambda x: method.predictor([trained], data)(x).logits)(data.train.inputs)
    each = [float(nll(member, data.train.labels).mean()) for member in logits]
    assert len(set(each)) == 3
    assert loss_of(trained, data.train) == pytest.approx(np.mean(each), rel=1e-5)


@pytest.mark.parametrize(
    ("method", "setting", "value"),
    [
        (LastLayerDropout, "rate", 1),
        (SVI, "prior_std", 0),
        (laplace.Laplace, "prior_precision", 0),
        (swag.SWAG, "rank", 41),
        (BatchEnsemble, "members", 0),
    ],
)
def test_a_bad_setting_is_named(method, setting, value):
    with pytest.raises(InputError, match=f"method.{setting} must"):
        method(**{setting: value})
