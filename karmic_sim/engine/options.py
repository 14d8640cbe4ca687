"""How and where a run is made."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.validation import number_between, whole_number

if TYPE_CHECKING:
    from distributed import Client

R = TypeVar("R")

WAIT = 300.0
"""Seconds for which a cluster may have no workers."""
QUEUE_WAIT = 24 * 3600.0
"""Seconds for which jobs may wait their turn in a queue."""
MOST_LOCAL_WORKERS = 1024
QUEUES = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
    "htcondor": "HTCondorCluster",
}
"""The queueing systems, with their classes in dask-jobqueue."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `Study.run`, and those that only the command line has."""

    store: str | Path | None = None
    client: Client | None = None
    workers: int | None = None
    scheduler: str | None = None
    scheduler_file: str | Path | None = None
    cluster: str | None = None
    jobs: int | None = None
    dashboard: bool = False
    time_limit: float | None = None
    retry: bool = False
    recheck: bool = True
    progress: bool | None = None
    wait: float = WAIT

    def __post_init__(self) -> None:
        places = ("client", "workers", "scheduler", "scheduler_file", "cluster")
        if len(given := [name for name in places if getattr(self, name) is not None]) > 1:
            raise SpecificationError(f"give only one of {' and '.join(given)}.")
        if self.workers is not None:
            whole_number("workers", self.workers, least=0, most=MOST_LOCAL_WORKERS)
        if (self.cluster is None) != (self.jobs is None):
            raise SpecificationError("give --cluster and --jobs together.")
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


class Runnable(ABC, Generic[R]):
    """A study or a suite, whose results are of the type R."""

    def run(
        self,
        *,
        workers: int | None = None,
        store: str | Path | None = None,
        client: Client | None = None,
        time_limit: float | None = None,
        retry: bool = False,
        recheck: bool = True,
        progress: bool | None = None,
        wait: float = WAIT,
    ) -> R:
        """Compute what `store` does not hold yet, and return all the results.

        Parameters
        ----------
        workers, client
            The size of a local cluster (0 for this process), or a Dask client. With neither it
            uses the active Dask client, or else this process.
        store
            A folder that keeps the results between runs.
        time_limit
            The seconds that one step of a replication may take.
        retry
            Compute again what is stored as an exception, a kill or a time-out.
        recheck
            Before results of your own code, or of another NumPy, are reused, compute each cell
            again at one seed. If that differs, the code is treated as edited.
        progress
            Whether to show progress; by default only on a terminal or in a notebook.
        wait
            The seconds for which a cluster may have no workers.

        Returns
        -------
        xarray.Dataset
            For a suite, a dict of them by study.
        """
        options = RunOptions(
            workers=workers,
            store=store,
            client=client,
            time_limit=time_limit,
            retry=retry,
            recheck=recheck,
            progress=progress,
            wait=wait,
        )
        return self.execute(options)

    @abstractmethod
    def execute(self, options: RunOptions) -> R:
        """`run`, with the options of the command line too. This is internal to the package."""
