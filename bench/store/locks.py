"""File locks on pieces of work. The kernel frees those of a process however it ends."""

import dataclasses
import errno
import functools
from pathlib import Path

import filelock

from shiftbench.core import atomic, progress

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclasses.dataclass(frozen=True)
class Locks:
    """The locks that this process holds in a folder. Leaving the `with` block releases them."""

    folder: Path
    held: dict[str, filelock.BaseFileLock] = dataclasses.field(default_factory=dict)

    def __enter__(self) -> "Locks":
        return self

    def __exit__(self, *_: object) -> None:
        self.release_all()

    def release_all(self) -> None:
        for name in list(self.held):
            self.release(name)

    def acquire(self, name: str, *, wait: bool = False) -> bool:
        """Try to take a lock. A file system without locks always grants it, which is safe."""
        if name not in self.held:
            with atomic.into(self.folder):
                lock = _lock(self.folder, name)
                taken = _acquire(lock, wait)
            if taken is None:
                _warn_of_no_locks(self.folder.absolute())
            elif not taken:
                return False
            self.held[name] = lock
        return True

    def release(self, name: str) -> None:
        self.held.pop(name).release()


def is_locked(folder: Path, name: str) -> bool | None:
    """Whether a live process holds the lock; None if the file system or our rights cannot tell."""
    lock = _lock(folder, name)
    if not Path(lock.lock_file).exists():
        return False
    try:
        taken = _acquire(lock, wait=False)
    except OSError:
        return None
    lock.release()
    return None if taken is None else not taken


def _lock(folder: Path, name: str) -> filelock.BaseFileLock:
    # A soft lock would outlive a killed job on another machine, and block the rest for good.
    # The file stays: on NFS, a removed one can be locked by one process and made anew by another.
    return filelock.FileLock(
        folder / f"{name}.lock", fallback_to_soft=False, preserve_lock_file=True
    )


def _acquire(lock: filelock.BaseFileLock, wait: bool) -> bool | None:
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        return False
    except OSError as error:
        if error.errno in NO_LOCKS:
            return None
        raise
    return True


@functools.cache
def _warn_of_no_locks(folder: Path) -> None:
    progress.say(
        f"The file system of {folder} has no locks, so processes that share it may repeat each "
        "other's work."
    )
