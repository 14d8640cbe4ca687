"""Refusing what this process cannot hold. Each check is made where the memory would be used."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from karmic_sim.base.errors import SpecificationError

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require_memory(needed: int, what: str) -> None:
    """`what` starts the message, and ends with a verb such as "needs"."""
    total = psutil.virtual_memory().total
    if needed > (memory := min([total, *_process_caps(), *_group_caps()])):
        holder = "this machine has" if memory == total else "this process is limited to"
        raise SpecificationError(
            f"{what} {needed / 1e9:,.1f} GB of memory, and {holder} {memory / 1e9:,.1f} GB."
        )


def _process_caps() -> list[int]:
    """What `ulimit -v` and `ulimit -d` set."""
    if sys.platform == "win32":
        return []
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [cap for cap in caps if cap != resource.RLIM_INFINITY]


@cache
def _group_caps() -> list[int]:
    """What a container or a batch queue sets, on the process's control group or one above it."""
    caps = []
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            for place in (group, *group.parents):
                for file in (place / "memory.max", "memory" / place / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        caps.append(int((_GROUPS / file).read_text()))
    return caps
