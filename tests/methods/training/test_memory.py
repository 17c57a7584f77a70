"""Training within a device's memory: refusal, smaller cohorts, donation and prefetching."""

import threading

import jax
import pytest

from shiftbench import InputError
from shiftbench.core import devices
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.training import batches, driver, loop
from shiftbench.methods.training.recipe import Recipe

from helpers import train_settings


def members(count, **settings):
    return tuple(Recipe(MLP((8,)), train_settings(2, **settings), member=i) for i in range(count))


@pytest.fixture
def limit(monkeypatch):
    """Sets the devices' memory. The examples stay on them."""
    monkeypatch.setattr(devices, "room_for_data", lambda: 2**30)
    return lambda size: monkeypatch.setattr(devices, "memory_limit", lambda: size)


def test_a_batch_that_does_not_fit_is_refused_before_any_network_is_made(
    digits, limit, monkeypatch
):
    limit(2 * 2**20)
    assert len(loop.cohorts(members(1, batch_size=16), digits)) == 1
    monkeypatch.delattr(loop, "start")
    with pytest.raises(InputError, match=r"Lower train\.batch_size, which is 640"):
        driver.train(members(1, batch_size=640), digits)


def test_a_cohort_that_does_not_fit_is_halved_unless_it_has_begun(digits, limit, monkeypatch):
    monkeypatch.setattr(devices, "members_per_device", lambda *arguments: 32)
    recipes = members(4, batch_size=640)
    limit(2**30)
    assert loop.cohorts(recipes, digits) == [recipes]
    limit(7 * 2**20)
    assert loop.cohorts(recipes, digits) == [recipes[:2], recipes[2:]]
    with pytest.raises(InputError, match="does not fit"):
        loop.resume([loop.abstract_state(recipes, digits)], digits)


def test_a_compiler_that_runs_out_of_memory_is_a_refusal(digits, limit, monkeypatch):
    def fail(lowered):
        raise jax.errors.JaxRuntimeError(message)

    limit(2**30)
    monkeypatch.setattr(jax.stages.Lowered, "compile", fail)
    message = "RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm."
    with pytest.raises(InputError, match=r"needs more\. Lower train\.batch_size"):
        loop.cohorts(members(1), digits)
    message = "INTERNAL: something else"
    with pytest.raises(jax.errors.JaxRuntimeError):
        loop.cohorts(members(1), digits)


@pytest.mark.parametrize("room", [2**30, 450_000])
def test_the_step_that_is_measured_is_the_one_that_runs(digits, limit, monkeypatch, caplog, room):
    limit(2**30)
    monkeypatch.setattr(devices, "room_for_data", lambda: room)
    with jax.log_compiles():
        driver.train(members(1, learning_rate=0.0123), digits)
    assert caplog.text.count("Finished XLA compilation of jit(_advance)") == 1


def test_pieces_donate_their_states_but_finished_epochs_stay_readable(digits, monkeypatch):
    def noted(program, items):
        results = run_each(program, items)
        made.extend(state for state, _ in results)
        return results

    made, run_each = [], devices.run_each
    monkeypatch.setattr(devices, "run_each", noted)
    monkeypatch.setattr(devices, "room_for_data", lambda: 450_000)
    history = [[loop.start(members(1), digits)]]
    loop.resume(history[0], digits, history.append)
    assert [jax.device_get(x.state).step.item() for (x,) in history] == [0, 5, 10]
    assert [x.step.is_deleted() for x in made] == [True, True, True, True, False] * 2


def test_one_piece_is_sent_ahead_of_the_one_in_use(digits, monkeypatch):
    monkeypatch.setattr(devices, "room_for_data", lambda: 450_000)
    sent, replicate = threading.Semaphore(0), devices.replicate
    monkeypatch.setattr(devices, "replicate", lambda x: sent.release() or replicate(x))
    cohort = members(1)
    pieces = batches.feeder(digits.train, cohort[0], 1)(cohort, 0)
    next(pieces)
    assert sent.acquire(timeout=30)
    assert sent.acquire(timeout=30)
    assert not sent.acquire(timeout=0.1)
    assert len(list(pieces)) == 4
