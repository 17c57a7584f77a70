"""How the command line ends on Ctrl-C and SIGTERM. The library leaves signals to its caller."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

MESSAGE = "shiftbench: interrupted. The work so far is kept, and the same command carries on."

GRACE_SECONDS = 10
"""For writing checkpoints. Slurm waits 30 by default before it kills."""


class Stopped(KeyboardInterrupt):
    """Its argument is the signal."""


def status(stop: KeyboardInterrupt) -> int:
    return 128 + (stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT)


@contextlib.contextmanager
def on_signals() -> Iterator[None]:
    """Within the block both signals raise `Stopped`, unless they are ignored or handled already."""
    received: list[int] = []
    ended = threading.Event()

    def stop(number: int, _: object) -> None:
        if not received:
            received.append(number)
            threading.Thread(target=_insist, args=(number, ended), daemon=True).start()
        if not _stopping(sys.exception()):
            raise Stopped(received[0])

    before = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
        and threading.current_thread() is threading.main_thread()
    }
    try:
        yield
    except Exception as error:
        if received:  # Libraries turn an interruption into errors of their own.
            raise Stopped(received[0]) from error
        raise
    finally:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if received else handler)


def _stopping(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, Stopped) or _stopping(error.__context__))


def _insist(number: int, ended: threading.Event) -> None:
    """Python drops an exception raised in a finaliser, and waits at exit for an epoch under way."""
    deadline = time.monotonic() + GRACE_SECONDS
    while not ended.wait(0.5) and time.monotonic() < deadline:
        os.kill(os.getpid(), number)
    if ended.is_set():
        time.sleep(2)
    else:
        print(MESSAGE, file=sys.stderr, flush=True)
    os._exit(128 + number)
