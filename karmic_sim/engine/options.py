"""How and where a run is made."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from karmic_sim.errors import SpecificationError
from karmic_sim.validation import number_between, whole_number

if TYPE_CHECKING:
    from distributed import Client

WAIT = 300.0
"""Seconds for which a cluster may have no workers."""
MOST_LOCAL_WORKERS = 1024


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `Study.run`, and the three more that the command line has."""

    store: str | Path | None = None
    client: Client | None = None
    workers: int | None = None
    scheduler: str | None = None
    scheduler_file: str | Path | None = None
    dashboard: bool = False
    time_limit: float | None = None
    retry: bool = False
    recheck: bool = True
    progress: bool | None = None
    wait: float = WAIT

    def __post_init__(self) -> None:
        places = ("client", "workers", "scheduler", "scheduler_file")
        if len(given := [name for name in places if getattr(self, name) is not None]) > 1:
            raise SpecificationError(f"give only one of {' and '.join(given)}.")
        if self.workers is not None:
            whole_number("workers", self.workers, least=0, most=MOST_LOCAL_WORKERS)
        if self.time_limit is not None:
            number_between("time_limit", self.time_limit, 0)
        if self.wait != math.inf:
            number_between("wait", self.wait, 0)
        if self.client is not None and (
            not hasattr(self.client, "submit") or self.client.asynchronous
        ):
            raise SpecificationError(
                f"client must be a blocking distributed.Client, not {self.client!r}. For a "
                "cluster, give Client(cluster)."
            )
