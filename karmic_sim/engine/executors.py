"""Where batches are computed: the contract, and the two ways that need no cluster."""

from __future__ import annotations

import pickle
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

from karmic_sim.engine.child.supervisor import Supervisor
from karmic_sim.engine.messages import Done, Job, Reply, Unfit
from karmic_sim.engine.schedule import Batch


class Executor(Protocol):
    @property
    def threads(self) -> int: ...

    @property
    def capacity(self) -> int:
        """How many batches may be in flight."""

    def provenance(self) -> dict[str, Any]:
        """What there is to add to the run's provenance, so far."""

    def expect(self, seconds: float, results: int) -> None:
        """Take note of the work that is left: its time on one thread, and its size."""

    def submit(self, batches: Sequence[Batch]) -> None: ...

    def collect(self) -> list[tuple[Batch, Reply]]:
        """The replies that are in, after a short wait for one."""

    def close(self) -> None: ...


class _Serial(ABC):
    """Computes its one batch when it is asked for the reply."""

    threads = capacity = 1

    def provenance(self) -> dict[str, Any]:
        return {}

    def expect(self, seconds: float, results: int) -> None:
        return

    def submit(self, batches: Sequence[Batch]) -> None:
        self._batches = batches

    def collect(self) -> list[tuple[Batch, Reply]]:
        return [(batch, self.compute(batch)) for batch in self._batches]

    @abstractmethod
    def compute(self, batch: Batch) -> Reply: ...


class InProcess(_Serial):
    def __init__(self, jobs: Mapping[int, Job]) -> None:
        self._jobs = jobs
        self._limits = ExitStack()
        self._modules = 0

    def compute(self, batch: Batch) -> Reply:
        job, request = self._jobs[batch.job], batch.request()
        self._limit_threads()
        try:
            job.load_libraries()
        except Exception as error:
            return Unfit.because(error, "this process")
        self._limit_threads()
        start = time.perf_counter()
        records = job.run(request.seeds, request.cells)
        return Done(records, time.perf_counter() - start)

    def _limit_threads(self) -> None:
        """To one, as on workers, for the same last bits. Any import may bring a new pool."""
        from threadpoolctl import threadpool_limits

        if self._modules != len(sys.modules):
            self._limits.enter_context(threadpool_limits(1))
            self._modules = len(sys.modules)

    def close(self) -> None:
        self._limits.close()


class InChild(_Serial):
    """For a time limit, since only another process can be stopped at any point."""

    def __init__(self, payload: bytes, time_limit: float) -> None:
        self._supervisor = Supervisor(payload, time_limit, "a child process")

    def compute(self, batch: Batch) -> Reply:
        return pickle.loads(self._supervisor.run(pickle.dumps(batch.request())))

    def close(self) -> None:
        self._supervisor.close()
