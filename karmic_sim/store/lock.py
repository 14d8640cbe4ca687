"""The lock that gives a store one writer, and that a dead run does not keep."""

from __future__ import annotations

import errno
import time
from pathlib import Path
from typing import TYPE_CHECKING

from karmic_sim.base.errors import StoreError

if TYPE_CHECKING:
    from filelock import BaseFileLock

LEASE_SECONDS = 20.0
"""Without `flock`, a run renews a lease, which another takes once it has lain still so long."""
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


def acquire(folder: Path) -> BaseFileLock:
    from filelock import SoftFileLease, Timeout

    try:
        # Not at once, because `is_held` takes the lock for an instant.
        if lock := _flock(folder, seconds=0.5):
            return lock
        lease = SoftFileLease(folder / "lease", lease_duration=LEASE_SECONDS)
        lease.acquire(timeout=1.25 * LEASE_SECONDS)
        return lease
    except Timeout:
        raise StoreError(
            f"another run is using the store {folder}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise StoreError(f"cannot write in {folder}: {error.strerror or error}.") from error


def require_kept(held: BaseFileLock, folder: Path) -> None:
    """Stop a run that has lost its lease, as it can while it is suspended."""
    if getattr(held, "compromise", None):
        raise StoreError(
            f"this run has lost its lock on the store {folder}, which another run may be using. "
            "What was stored is intact; run again to go on."
        )


def is_held(folder: Path) -> bool:
    from filelock import Timeout

    try:
        if lock := _flock(folder, seconds=0):
            lock.release()
            return False
        return time.time() - (folder / "lease").stat().st_mtime < LEASE_SECONDS
    except Timeout:
        return True
    except OSError:
        return False


def _flock(folder: Path, seconds: float) -> BaseFileLock | None:
    """The system's lock, taken; or None if the file system has none, as on some Lustre mounts."""
    from filelock import FileLock

    # The library's own fallback is a marker, which outlives a run killed on another machine.
    lock = FileLock(folder / "lock", fallback_to_soft=False)
    try:
        lock.acquire(timeout=seconds)
    except OSError as error:
        if error.errno in _NO_FLOCK:
            return None
        raise
    return lock
