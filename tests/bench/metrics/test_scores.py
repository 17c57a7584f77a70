import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from shiftbench.methods.predictions.categorical import Samples


@pytest.mark.parametrize("members", [1, 4])
@pytest.mark.parametrize("masked", [np.s_[:0], np.s_[:, :, 2], np.s_[0, ::2, 2]])
@pytest.mark.parametrize(("array", "tolerance"), [(np.asarray, 1e-12), (jnp.asarray, 1e-5)])
def test_pooled_scores_agree_with_scipy(random, members, masked, array, tolerance):
    logits = 3 * random.standard_normal((members, 20, 5))
    logits[masked] = -np.inf
    probs = special.softmax(logits, axis=-1)
    expected_entropy = stats.entropy(probs, axis=-1).mean(axis=0)
    expected = {
        "expected_entropy": expected_entropy,
        "mutual_information": stats.entropy(probs.mean(axis=0), axis=-1) - expected_entropy,
        "expected_kl": special.rel_entr(probs[:, None], probs).sum(axis=-1).mean(axis=(0, 1)),
        "softmax_variance": probs.var(axis=0).sum(axis=-1),
        "energy": -special.logsumexp(logits, axis=-1).mean(axis=0),
    }
    scores = Samples(array(logits)).pool().scores
    for name, values in expected.items():
        np.testing.assert_allclose(scores[name], values, atol=tolerance, err_msg=name)
