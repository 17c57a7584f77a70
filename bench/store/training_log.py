"""Training curves in a run's folder: a CSV for each network, and TensorBoard's events beside it."""

import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from shiftbench.core import atomic
from shiftbench.store.runs import RunFolder


def write(folder: RunFolder, network: int, losses: Sequence[float]) -> None:
    """The mean loss of each epoch so far, for the run's network number `network`."""
    file = _file(folder, network)
    if importlib.util.find_spec("tensorboardX"):
        _write_events(file.with_suffix(""), losses)
    lines = (f"{epoch},{loss!r}\n" for epoch, loss in enumerate(losses, 1))
    atomic.write_text(file, "epoch,loss\n" + "".join(lines))


def epochs(folder: RunFolder, network: int) -> int:
    try:
        return max(0, _file(folder, network).read_bytes().count(b"\n") - 1)
    except FileNotFoundError:
        return 0


def _file(folder: RunFolder, network: int) -> Path:
    return folder.path / "training" / f"network-{network}.csv"


def _write_events(folder: Path, losses: Sequence[float]) -> None:
    """Rewrite the events in place and without times, since TensorBoard only follows a growing file.

    A file that a kill cuts short is written again by the next run.
    """
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    with (
        atomic.into(folder),
        contextlib.closing(RecordWriter(str(folder / "events.out.tfevents.0"))) as writer,
    ):
        for epoch, loss in enumerate(losses, 1):
            summary = Summary(value=[Summary.Value(tag="loss", simple_value=loss)])
            writer.write(Event(step=epoch, summary=summary).SerializeToString())
