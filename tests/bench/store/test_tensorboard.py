"""Needs the `tensorboard` extra. `make test-faults` runs it."""

import pytest

from shiftbench.store import training_log
from shiftbench.store.runs import RunFolder

pytestmark = pytest.mark.slow


def test_an_open_tensorboard_follows_a_training_that_goes_back_to_a_checkpoint(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    losses = [2.0**-epoch for epoch in range(6)]
    reader = EventAccumulator(str(tmp_path / "training" / "network-0"))
    for epochs in (2, 4, 3, 6):
        training_log.write(RunFolder(tmp_path), 0, losses[:epochs])
        reader.Reload()
    assert [(x.step, x.value) for x in reader.Scalars("loss")] == list(enumerate(losses, 1))
