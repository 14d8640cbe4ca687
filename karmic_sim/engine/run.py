"""Computing what a store lacks of a study."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from karmic_sim.engine.cluster import connection as cluster
from karmic_sim.engine.executors import Executor, InChild, InProcess
from karmic_sim.engine.ledger import Ledger
from karmic_sim.engine.messages import Done, Lost, Reply, Stopped, Unfit
from karmic_sim.engine.packing import pack
from karmic_sim.engine.progress import Progress
from karmic_sim.engine.schedule import Batch, Schedule
from karmic_sim.errors import RunError, SpecificationError
from karmic_sim.results.layout import assemble
from karmic_sim.results.outcomes import Job, Status
from karmic_sim.store.folder import open_for_run
from karmic_sim.store.provenance import with_provenance
from karmic_sim.validation import number_between, whole_number

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

SAVE_SECONDS = 1.5


def run(
    jobs: Sequence[Job],
    layout: xr.Dataset,
    *,
    store: str | Path | None = None,
    client: Client | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    scheduler_file: str | Path | None = None,
    dashboard: bool = False,
    time_limit: float | None = None,
    retry: bool = False,
    progress: bool | None = None,
    wait: float = cluster.WAIT,
) -> xr.Dataset:
    """The results of `jobs`, whose keys are in turn those of `layout`.

    Give at most one of `client`, `workers` (0 for this process), `scheduler` and `scheduler_file`.
    With none, it uses the active Dask client, or else this process. No cluster is started or
    contacted if the store holds everything.

    `time_limit` is in seconds, for one step of one replication. `retry` computes again what is
    stored as an exception, a kill or a time-out. `wait` is how long a cluster may have no workers.
    """
    cluster.require_one_place(
        client=client, workers=workers, scheduler=scheduler, scheduler_file=scheduler_file
    )
    if workers is not None:
        workers = whole_number("workers", workers, least=0, most=cluster.MOST_LOCAL_WORKERS)
    if workers:
        cluster.leave_if_importing_script()
    if time_limit is not None:
        time_limit = number_between("time_limit", time_limit, 0)
    if wait != math.inf:
        wait = number_between("wait", wait, 0)
    if client is not None and (not hasattr(client, "submit") or client.asynchronous):
        raise SpecificationError(
            f"client must be a blocking distributed.Client, not {client!r}. For a cluster, give "
            "Client(cluster)."
        )
    to_connect = bool(workers) or scheduler is not None or scheduler_file is not None
    if client is None and workers is None and not to_connect:
        client = cluster.active_client()

    with ExitStack() as stack:
        writer = stack.enter_context(open_for_run(store)) if store is not None else None
        ledger = Ledger(jobs, layout.sizes["seed"], writer, retry=retry)
        if writer:
            writer.declare(layout)
        schedule = Schedule(jobs, ledger.missing())
        if schedule.left:
            executor: Executor
            if client is not None or to_connect:
                from karmic_sim.engine.cluster.dispatch import OnCluster

                payload = pack(schedule.needed)
                client = client or stack.enter_context(
                    cluster.cluster_client(
                        workers=workers,
                        scheduler=scheduler,
                        scheduler_file=scheduler_file,
                        dashboard=dashboard,
                        wait=wait,
                    )
                )
                executor = OnCluster(
                    client, payload, time_limit=time_limit, wait=wait, own_workers=bool(workers)
                )
            elif time_limit is not None:
                executor = InChild(pack(schedule.needed), time_limit)
            else:
                executor = InProcess(schedule.needed)
            stack.callback(executor.close)
            ledger.begin(executor.start())
            total, name = ledger.outcomes.status.size, str(layout.attrs.get("name", "study"))
            with closing(Progress(name, total, total - schedule.left, progress)) as bar:
                try:
                    _compute(schedule, executor, ledger, bar)
                finally:
                    ledger.save(at_end=True)
    return with_provenance(assemble(layout, ledger.outcomes), ledger.runs)


def _compute(schedule: Schedule, executor: Executor, ledger: Ledger, bar: Progress) -> None:
    in_flight: set[Batch] = set()
    alone = False
    saved = time.monotonic()
    while schedule.left:
        batches = []
        while len(in_flight) < executor.capacity and not (in_flight and alone):
            if (batch := schedule.take(executor.threads, idle=not in_flight)) is None:
                break
            batches.append(batch)
            in_flight.add(batch)
            alone = batch.alone
        executor.submit(batches)
        for batch, reply in executor.collect():
            in_flight.remove(batch)
            _settle(batch, reply, schedule, ledger)
        ledger.stop_if_hopeless(finished=not schedule.left)

        work = schedule.work_left()
        seconds_left = work / executor.threads if work is not None and executor.threads else None
        bar.update(schedule.left, ledger.failed, seconds_left, executor.threads)
        if ledger.store and time.monotonic() - saved > SAVE_SECONDS:
            ledger.save()
            ledger.store.note_time_left(seconds_left)
            saved = time.monotonic()


def _settle(batch: Batch, reply: Reply, schedule: Schedule, ledger: Ledger) -> None:
    match reply:
        case Done(outcomes, seconds):
            ledger.record(batch, outcomes)
            schedule.finish(batch, seconds)
        case Stopped(timed_out=timed_out, message=message):
            if guilty := schedule.stopped(batch, reply):
                status = Status.TIMED_OUT if timed_out else Status.KILLED
                ledger.record_failure(guilty, status, message)
                schedule.finish(guilty)
        case Lost(workers_died=True):
            if guilty := schedule.workers_died(batch):
                ledger.record_failure(guilty, Status.KILLED, "each worker that ran it died")
                schedule.finish(guilty)
        case Lost():
            schedule.put(batch)
        case Unfit(message):
            raise RunError(message)
