"""Needs the `tensorboard` extra. `make test-faults` runs it."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shiftbench import store, training_log


def test_an_open_tensorboard_follows_a_training_that_goes_back_to_a_checkpoint(tmp_path):
    losses = [2.0**-epoch for epoch in range(6)]
    reader = EventAccumulator(str(tmp_path / "training" / "network-0"))
    for epochs in (2, 4, 3, 6):
        training_log.write(store.RunFolder(tmp_path), 0, losses[:epochs])
        reader.Reload()
    assert [(x.step, x.value) for x in reader.Scalars("loss")] == list(enumerate(losses, 1))
