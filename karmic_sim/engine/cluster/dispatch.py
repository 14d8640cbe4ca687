"""Batches on a Dask cluster.

Many of the client's blocking calls wait for ever on a dead worker or a silent scheduler. So
replies are awaited on the client's own event loop, and the driver only waits on a queue.
"""

from __future__ import annotations

import asyncio
import itertools
import math
import pickle
import queue
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from distributed import Future, KilledWorker

from karmic_sim.base.errors import RunError
from karmic_sim.engine.cluster.membership import Membership, gateway
from karmic_sim.engine.messages import Lost, Reply, StudyWanted
from karmic_sim.engine.packing import pack
from karmic_sim.engine.schedule import Batch, Replies, Schedule

INLINE_BYTES = 32_000
"""A study up to this size travels with each batch; a larger one goes to each worker once."""
STRIKES = 3
"""A batch is suspect once it has lost its workers so often. At a walltime, many die at once."""
_LOSSES = 100
_NOBODY = frozenset(["nobody"])
"""A task for this worker only waits, which wakes up an adaptive cluster that has none."""


class _Flight(NamedTuple):
    future: Future
    needs: list[frozenset[str]]
    """The batch can finish while one worker is left of each of these sets."""


class Dispatch:
    def __init__(
        self, membership: Membership, schedule: Schedule, time_limit: float | None
    ) -> None:
        self._membership, self._client = membership, membership.client
        self._schedule, self._payload = schedule, pack(schedule.needed)
        self._token = uuid.uuid4().hex
        self._task = partial(gateway(), "engine.cluster.worker.run_batch", self._token, time_limit)
        self._names = (f"karmic_batch-{self._token}-{number}" for number in itertools.count())
        self._study: tuple[Future, frozenset[str]] | None = None
        self._in_flight: dict[Batch, _Flight] = {}
        self._replies: queue.SimpleQueue[tuple[Batch, str, Any]] = queue.SimpleQueue()
        self._strikes: Counter[Batch] = Counter()
        self._losses = 0
        self._adaptive: Any = getattr(self._client.cluster, "_adaptive", None)
        self._minimum = getattr(self._adaptive, "minimum", 0)

    def waits(self) -> Generator[Replies]:
        """The replies that are in after each short wait, until the schedule is done."""
        try:
            while self._schedule.left:
                self._submit(self._next_batches())
                self._ask_for_workers()
                yield self._collect()
        finally:
            self._close()

    def _next_batches(self) -> list[Batch]:
        """Enough for two on each thread; with no threads, one, which wakes a cluster up."""
        threads, flying = self._membership.threads, list(self._in_flight)
        while len(flying) < max(1, 2 * threads) and not (flying and flying[0].alone):
            if (batch := self._schedule.take(threads, idle=not flying)) is None:
                break
            flying.append(batch)
        return flying[len(self._in_flight) :]

    def _ask_for_workers(self) -> None:
        """An adaptive cluster sees only the batches in flight, so ask it for what all would."""
        if adaptive := self._adaptive:
            seconds = self._schedule.work_left() or 0
            threads = min(seconds / adaptive.target_duration, self._schedule.left)
            workers = math.ceil(threads / max(self._membership.admitted.values(), default=1))
            adaptive.minimum = max(self._minimum, min(workers, adaptive.maximum))

    def _submit(self, batches: Sequence[Batch]) -> None:
        if not batches:
            return
        inline = [self._payload if len(self._payload) <= INLINE_BYTES else None] * len(batches)
        requests = [pickle.dumps(batch.request()) for batch in batches]
        keys = list(itertools.islice(self._names, len(batches)))
        workers = frozenset(self._membership.admitted) or _NOBODY
        try:
            futures = self._client.map(self._task, requests, inline, key=keys, workers=[*workers])
        except Exception:
            self._membership.require_scheduler()
            raise
        for batch, future in zip(batches, futures, strict=True):
            self._follow(batch, future, [workers])

    def _collect(self) -> Replies:
        arrived = []
        with suppress(queue.Empty):
            arrived.append(self._replies.get(timeout=0.2))
            # Each submission costs the scheduler more than its tasks do, so let a few gather.
            time.sleep(min(0.2, self._membership.threads / 1000))
            while True:
                arrived.append(self._replies.get_nowait())
        replies = [
            (batch, self._read(batch, answer))
            for batch, key, answer in arrived
            if batch in self._in_flight and self._in_flight[batch].future.key == key
        ]
        replies += [(batch, self._send_again(batch)) for batch in self._stranded()]
        self._membership.warn()
        if not any(isinstance(answer, bytes) for *_, answer in arrived):
            self._membership.require_scheduler()
            self._membership.require_workers()
        return [(batch, reply) for batch, reply in replies if reply is not None]

    def _close(self) -> None:
        if self._adaptive:
            self._adaptive.minimum = self._minimum
        if self._client.status != "running":
            return
        for batch in list(self._in_flight):
            self._land(batch)
        self._study = None
        if workers := list(self._membership.admitted):
            ending = self._membership.call(workers, "engine.cluster.worker.end_run", self._token)
            with suppress(Exception):
                self._membership.spawn(asyncio.wait_for(ending, 2)).result(3)

    def _read(self, batch: Batch, answer: Any) -> Reply | None:
        if isinstance(answer, KilledWorker):
            return self._send_again(batch)
        self._land(batch)
        if isinstance(answer, CancelledError | asyncio.CancelledError | OSError):
            self._study = None
            self._losses += 1
            if self._losses > _LOSSES + 8 * self._membership.threads:
                return RunError(f"the cluster keeps dropping its tasks: {answer!r}")
            return Lost(workers_died=False)
        if not isinstance(answer, bytes):
            return RunError(answer if isinstance(answer, str) else f"a worker failed: {answer!r}")
        self._losses = 0
        reply = pickle.loads(answer)
        if isinstance(reply, StudyWanted):
            self._send_with_study(batch, reply.worker)
            return None
        return reply

    def _stranded(self) -> list[Batch]:
        """The batches whose workers have all left, once there are others to take them."""
        present = self._membership.admitted.keys()
        return [
            batch
            for batch, flight in self._in_flight.items()
            if present and any(map(present.isdisjoint, flight.needs))
        ]

    def _send_again(self, batch: Batch) -> Lost | None:
        if self._land(batch).needs != [_NOBODY]:
            self._strikes[batch] += 1
        if self._strikes[batch] >= STRIKES:
            return Lost(workers_died=True)
        self._submit([batch])
        return None

    def _send_with_study(self, batch: Batch, worker: str) -> None:
        self._membership.require_scheduler()
        present = frozenset([worker, *self._membership.admitted])
        if (
            self._study is None
            or self._study[0].status in ("error", "cancelled")
            or present.isdisjoint(self._study[1])
        ):
            # As a task, not scattered: the scheduler then restores it when its holders die.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"karmic_study-{uuid.uuid4().hex}"
                study = self._client.submit(bytes, self._payload, key=key, workers=[*present])
            self._study = study, present
        study, homes = self._study
        request, key = pickle.dumps(batch.request()), next(self._names)
        future = self._client.submit(self._task, request, study, key=key, workers=[worker])
        self._follow(batch, future, [frozenset([worker]), homes])

    def _follow(self, batch: Batch, future: Future, needs: list[frozenset[str]]) -> None:
        async def fetch() -> None:
            try:
                answer = await self._client.gather(future, asynchronous=True)
            except (Exception, asyncio.CancelledError) as error:
                answer = error
            self._replies.put((batch, str(future.key), answer))

        self._in_flight[batch] = _Flight(future, needs)
        self._membership.spawn(fetch())

    def _land(self, batch: Batch) -> _Flight:
        flight = self._in_flight.pop(batch)
        flight.future.release()
        return flight
