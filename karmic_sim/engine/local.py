"""Batches computed one at a time, with no cluster."""

from __future__ import annotations

import pickle
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, closing

from threadpoolctl import threadpool_limits

from karmic_sim.engine.child.supervisor import Supervisor
from karmic_sim.engine.messages import Done, cannot_run
from karmic_sim.engine.packing import pack
from karmic_sim.engine.schedule import Replies, Schedule


def in_process(schedule: Schedule) -> Generator[Replies]:
    limits, modules = ExitStack(), 0

    def limit_threads() -> None:
        """Keep to one thread, as workers do, for the same last bits. An import may add a pool."""
        nonlocal modules
        if modules != len(sys.modules):
            limits.enter_context(threadpool_limits(1))
            modules = len(sys.modules)

    with limits:
        while batch := schedule.take(threads=1, idle=True):
            job = schedule.jobs[batch.job]
            limit_threads()
            try:
                job.load_libraries()
            except Exception as error:
                raise cannot_run("this process", error) from None
            limit_threads()
            start = time.perf_counter()
            records = job.run(batch.request().seeds, batch.cells)
            yield [(batch, Done(records, time.perf_counter() - start))]


def in_child(schedule: Schedule, time_limit: float) -> Generator[Replies]:
    """For a time limit, since only another process can be stopped at any point."""
    with closing(Supervisor(pack(schedule.needed), time_limit, "a child process")) as child:
        while batch := schedule.take(threads=1, idle=True):
            yield [(batch, pickle.loads(child.run(pickle.dumps(batch.request()))))]
