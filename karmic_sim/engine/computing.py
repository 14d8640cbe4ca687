"""Where batches are computed, and the loop that sees them through."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from karmic_sim.base.errors import RunError
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.executors import Executor, InChild, InProcess
from karmic_sim.engine.messages import Done, Job, Lost, Reply, Stopped, Unfit
from karmic_sim.engine.options import RunOptions
from karmic_sim.engine.packing import pack
from karmic_sim.engine.schedule import Batch, Schedule
from karmic_sim.results.records import Records, Status

if TYPE_CHECKING:
    from karmic_sim.engine.cluster.membership import Membership


class Computer(ExitStack):
    """The place that the options name. No cluster is started or contacted until there is work."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__()
        self.options = options

    @cached_property
    def _membership(self) -> Membership | None:
        if (client := self.enter_context(cluster_client(self.options))) is None:
            return None
        from karmic_sim.engine.cluster.membership import Membership

        return self.enter_context(closing(Membership(client, self.options)))

    def executor(self, jobs: Mapping[int, Job]) -> Executor:
        if self._membership is not None:
            from karmic_sim.engine.cluster.dispatch import OnCluster

            return OnCluster(self._membership, pack(jobs), self.options.time_limit)
        if self.options.time_limit is not None:
            return InChild(pack(jobs), self.options.time_limit)
        return InProcess(jobs)


def compute(
    schedule: Schedule, executor: Executor, record: Callable[[Batch, Records], None]
) -> Iterator[None]:
    """Record every result of the schedule. It yields after each wait for replies."""
    in_flight: set[Batch] = set()
    alone = False
    while schedule.left:
        batches = []
        while len(in_flight) < executor.capacity and not (in_flight and alone):
            if (batch := schedule.take(executor.threads, idle=not in_flight)) is None:
                break
            batches.append(batch)
            in_flight.add(batch)
            alone = batch.alone
        executor.expect(schedule.work_left() or 0, schedule.left)
        for batch, reply in executor.exchange(batches):
            in_flight.remove(batch)
            _settle(batch, reply, schedule, record)
        yield


def _settle(
    batch: Batch, reply: Reply, schedule: Schedule, record: Callable[[Batch, Records], None]
) -> None:
    def blame(guilty: Batch | None, status: Status, message: str) -> None:
        if guilty:
            failure = Records.not_run(len(guilty.cells), len(guilty.seeds))
            failure.status[:], failure.message[:] = status, failure.code(message)
            record(guilty, failure)
            schedule.finish(guilty)

    match reply:
        case Done(records, seconds):
            record(batch, records)
            schedule.finish(batch, seconds)
        case Stopped(timed_out=timed_out, message=message):
            status = Status.TIMED_OUT if timed_out else Status.KILLED
            blame(schedule.stopped(batch, reply), status, message)
        case Lost(workers_died=True):
            blame(schedule.workers_died(batch), Status.KILLED, "each worker that ran it died")
        case Lost():
            schedule.put(batch)
        case Unfit(message):
            raise RunError(message)
