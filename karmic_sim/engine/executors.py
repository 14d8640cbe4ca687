"""Where batches are computed: the contract, and the two ways that need no cluster."""

from __future__ import annotations

import pickle
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from karmic_sim.engine.child.supervisor import Supervisor
from karmic_sim.engine.messages import Done, Job, Reply, Unfit
from karmic_sim.engine.schedule import Batch


class Executor(ABC):
    @property
    def threads(self) -> int:
        return 1

    @property
    def capacity(self) -> int:
        """How many batches may be in flight."""
        return 1

    def provenance(self) -> dict[str, Any]:
        """What there is to add to the run's provenance, so far."""
        return {}

    def expect(self, seconds: float, results: int) -> None:
        """Take note of the work that is left: its time on one thread, and its size."""
        return

    @abstractmethod
    def exchange(self, batches: Sequence[Batch]) -> list[tuple[Batch, Reply]]:
        """Start these batches, and return the replies that are in after a short wait for one."""

    @abstractmethod
    def close(self) -> None: ...


class InProcess(Executor):
    def __init__(self, jobs: Mapping[int, Job]) -> None:
        self._jobs = jobs
        self._limits = ExitStack()
        self._modules = 0

    def exchange(self, batches: Sequence[Batch]) -> list[tuple[Batch, Reply]]:
        return [(batch, self._compute(batch)) for batch in batches]

    def _compute(self, batch: Batch) -> Reply:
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
        """Keep to one thread, as workers do, for the same last bits. An import may add a pool."""
        from threadpoolctl import threadpool_limits

        if self._modules != len(sys.modules):
            self._limits.enter_context(threadpool_limits(1))
            self._modules = len(sys.modules)

    def close(self) -> None:
        self._limits.close()


class InChild(Executor):
    """Enforces a time limit, since only another process can be stopped at any point."""

    def __init__(self, payload: bytes, time_limit: float) -> None:
        self._supervisor = Supervisor(payload, time_limit, "a child process")

    def exchange(self, batches: Sequence[Batch]) -> list[tuple[Batch, Reply]]:
        run = self._supervisor.run
        return [(batch, pickle.loads(run(pickle.dumps(batch.request())))) for batch in batches]

    def close(self) -> None:
        self._supervisor.close()
