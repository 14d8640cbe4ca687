"""Where batches are computed, and what becomes of each reply."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from karmic_sim.base.errors import RunError
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.local import in_child, in_process
from karmic_sim.engine.messages import Done, Lost, Reply, Stopped
from karmic_sim.engine.options import RunOptions
from karmic_sim.engine.schedule import Batch, Replies, Schedule
from karmic_sim.results.records import Records, Status

if TYPE_CHECKING:
    from karmic_sim.engine.cluster.membership import Membership

Recorder = Callable[[Batch, Records], None]


class Computer(ExitStack):
    """The place that the options name. No cluster is started or contacted until there is work."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__()
        self.options = options

    @cached_property
    def cluster(self) -> Membership | None:
        if (client := self.enter_context(cluster_client(self.options))) is None:
            return None
        from karmic_sim.engine.cluster.membership import Membership

        return self.enter_context(closing(Membership(client, self.options)))

    @property
    def threads(self) -> int:
        return self.cluster.threads if self.cluster else 1

    def compute(self, schedule: Schedule, record: Recorder) -> Generator[None]:
        """Record every result of the schedule. It yields after each wait for replies."""
        with closing(self._waits(schedule)) as waits:
            for replies in waits:
                for batch, reply in replies:
                    _settle(batch, reply, schedule, record)
                yield

    def _waits(self, schedule: Schedule) -> Generator[Replies]:
        time_limit = self.options.time_limit
        if self.cluster:
            from karmic_sim.engine.cluster.dispatch import Dispatch

            return Dispatch(self.cluster, schedule, time_limit).waits()
        return in_process(schedule) if time_limit is None else in_child(schedule, time_limit)


def _settle(batch: Batch, reply: Reply, schedule: Schedule, record: Recorder) -> None:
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
        case RunError():
            raise reply
