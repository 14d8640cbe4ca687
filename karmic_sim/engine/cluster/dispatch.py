"""Batches on a Dask cluster.

Many of the client's blocking calls wait for ever on a dead worker or a silent scheduler. So
replies are awaited on the client's own event loop, and the driver only waits on a queue.
"""

from __future__ import annotations

import asyncio
import itertools
import pickle
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker

from karmic_sim._version import __version__
from karmic_sim.engine.cluster.connection import CONNECT_SECONDS
from karmic_sim.engine.cluster.worker import OTHER_SOURCE
from karmic_sim.engine.messages import Lost, Reply, StudyWanted, Unfit
from karmic_sim.engine.options import RunOptions
from karmic_sim.engine.schedule import Batch
from karmic_sim.errors import RunError
from karmic_sim.store.provenance import source_digest, versions

INLINE_BYTES = 32_000
"""A study up to this size travels with each batch; a larger one goes to each worker once."""
_LOSSES = 100


class OnCluster:
    def __init__(self, client: Client, payload: bytes, options: RunOptions) -> None:
        self.threads = 0
        self._client, self._payload, self._wait = client, payload, options.wait
        self._address = getattr(client.scheduler, "address", "the scheduler")
        self._token = uuid.uuid4().hex
        self._digest = None if options.workers else source_digest()
        self._task = partial(
            _gateway(),
            "engine.cluster.worker.run_batch",
            self._token,
            self._digest,
            options.time_limit,
        )
        self._names = (f"karmic_batch-{self._token}-{number}" for number in itertools.count())
        self._study: Future | None = None
        self._in_flight: dict[Batch, Future] = {}
        self._replies: queue.SimpleQueue[tuple[Batch, Any]] = queue.SimpleQueue()
        self._heard = self._staffed = time.monotonic()
        self._losses = 0
        self._closed = False

    @property
    def capacity(self) -> int:
        """One batch running on each thread and one waiting; one at least, to wake a cluster up."""
        return max(1, 2 * self.threads)

    def start(self) -> dict[str, Any]:
        self._require_scheduler()
        self._spawn(self._count_threads())
        if self._digest is None:
            return {}
        others = self._check_workers()
        self._heard = self._staffed = time.monotonic()
        return {"worker_versions": others} if others else {}

    def submit(self, batches: Sequence[Batch]) -> None:
        if not batches:
            return
        inline = self._payload if len(self._payload) <= INLINE_BYTES else None
        requests = [pickle.dumps(batch.request()) for batch in batches]
        keys = list(itertools.islice(self._names, len(batches)))
        try:
            futures = self._client.map(self._task, requests, [inline] * len(keys), key=keys)
        except Exception:
            self._require_scheduler()
            raise
        for batch, future in zip(batches, futures, strict=True):
            self._follow(batch, future)

    def collect(self) -> list[tuple[Batch, Reply]]:
        arrived = []
        with suppress(queue.Empty):
            arrived.append(self._replies.get(timeout=0.2))
            # Each submission costs the scheduler more than its tasks do, so let a few gather.
            time.sleep(min(0.2, self.threads / 1000))
            while True:
                arrived.append(self._replies.get_nowait())
        replies = [(batch, self._read(batch, answer)) for batch, answer in arrived]
        if not any(isinstance(answer, bytes) for _, answer in arrived):
            self._require_scheduler()
            self._require_workers()
        return [(batch, reply) for batch, reply in replies if reply is not None]

    def close(self) -> None:
        self._closed = True
        if self._client.status == "running":
            for future in [*self._in_flight.values(), *filter(None, [self._study])]:
                future.release()
            with suppress(Exception):
                self._on_workers("engine.cluster.worker.end_run", self._token, seconds=2)

    def _read(self, batch: Batch, answer: Any) -> Reply | None:
        self._in_flight.pop(batch).release()
        if isinstance(answer, KilledWorker):
            return Lost(workers_died=True)
        if isinstance(answer, CancelledError | asyncio.CancelledError | OSError):
            self._study = None
            self._losses += 1
            if self._losses > _LOSSES + 4 * self.capacity:
                return Unfit(f"the cluster keeps dropping its tasks: {answer!r}")
            return Lost(workers_died=False)
        if not isinstance(answer, bytes):
            return Unfit(answer if isinstance(answer, str) else f"a worker failed: {answer!r}")
        self._losses = 0
        reply = pickle.loads(answer)
        if isinstance(reply, StudyWanted):
            self._send_with_study(batch, reply.worker)
            return None
        return reply

    def _send_with_study(self, batch: Batch, worker: str) -> None:
        self._require_scheduler()
        if self._study is None or self._study.status in ("error", "cancelled"):
            # As a task, not scattered: the scheduler then restores it when its holders die.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                key = f"karmic_study-{uuid.uuid4().hex}"
                self._study = self._client.submit(bytes, self._payload, key=key)
        future = self._client.submit(
            self._task,
            pickle.dumps(batch.request()),
            self._study,
            key=next(self._names),
            workers=[worker],
            allow_other_workers=True,
        )
        self._follow(batch, future)

    def _follow(self, batch: Batch, future: Future) -> None:
        async def fetch() -> None:
            try:
                answer = await self._client.gather(future, asynchronous=True)
            except (Exception, asyncio.CancelledError) as error:
                answer = error
            self._replies.put((batch, answer))

        self._in_flight[batch] = future
        self._spawn(fetch())

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    async def _count_threads(self) -> None:
        while not self._closed and self._client.status == "running":
            with suppress(OSError):
                self.threads = sum((await self._client.nthreads(asynchronous=True)).values())
                self._heard = time.monotonic()
                if self.threads:
                    self._staffed = self._heard
            await asyncio.sleep(0.25)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise RunError(f"the connection to the scheduler at {self._address} is lost.")

    def _require_workers(self) -> None:
        # Asking again first, because this process may be the one that was suspended.
        if time.monotonic() - self._heard > self._wait:
            heard, deadline = self._heard, time.monotonic() + min(self._wait, CONNECT_SECONDS)
            while self._heard == heard and time.monotonic() < deadline:
                time.sleep(0.1)
            if self._heard == heard:
                raise RunError(
                    f"the scheduler at {self._address} has not answered for {self._wait:g} s."
                )
        if self._heard - self._staffed > self._wait:
            raise RunError(
                f"the cluster at {self._address} has had no workers for {self._wait:g} s. "
                "Start some, or allow a longer wait."
            )

    def _on_workers(self, name: str, *arguments: object, seconds: float) -> dict[str, Any]:
        async def call() -> Any:
            request = self._client.run(_gateway(), name, *arguments, on_error="ignore")
            return await asyncio.wait_for(request, seconds)

        return self._spawn(call()).result(seconds + 1)

    def _check_workers(self) -> list[dict[str, str]]:
        """Refuse workers with another karmic-sim; return any other sets of library versions."""
        seconds = min(self._wait, CONNECT_SECONDS)
        try:
            found = self._on_workers("store.provenance.installation", seconds=seconds)
        except (OSError, CancelledError):
            # One silent worker must not hold up the rest. Each batch checks its worker too.
            return []
        problems, others = [], {}
        for address, answer in sorted(found.items()):
            if isinstance(answer, str):
                problems.append(answer)
            elif answer["source"] != self._digest:
                problems.append(f"worker {address} {OTHER_SOURCE}")
            elif answer["versions"] != versions():
                others[address] = answer["versions"]
        if problems:
            more = [f"So do {len(problems) - 5} more."] if len(problems) > 5 else []
            raise RunError("\n".join([*problems[:5], *more]))
        if others:
            address, theirs = next(iter(others.items()))
            differences = ", ".join(
                f"{name} {theirs.get(name, 'missing')} (here {version})"
                for name, version in versions().items()
                if theirs.get(name) != version
            )
            if differences:
                warnings.warn(
                    f"worker {address} has {differences}. The last digits of a result may depend "
                    "on where it was computed.",
                    stacklevel=2,
                )
        return list({str(theirs): theirs for theirs in others.values()}.values())


def _gateway() -> Callable[..., Any]:
    """A function that calls one of the engine's on a worker, or returns a text saying why not.

    Being local, it is pickled by value. One that is pickled by name would have to be imported by
    the scheduler, and would kill a worker that lacks the package.
    """
    expected = __version__

    def call(name: str, *arguments: object, dask_worker: Any = None) -> Any:
        from importlib import import_module

        from distributed import get_worker

        try:
            version = import_module("karmic_sim").__version__
        except (ImportError, AttributeError):
            version = None
        if version != expected:
            has = f"has karmic-sim {version}" if version else "does not have karmic-sim"
            address = (dask_worker or get_worker()).address
            return f"worker {address} {has}. Install version {expected} there."
        module, _, function = name.rpartition(".")
        return getattr(import_module(f"karmic_sim.{module}"), function)(*arguments)

    return call
