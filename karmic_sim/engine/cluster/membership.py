"""Which of a cluster's workers may be sent work. Each is checked when it joins."""

from __future__ import annotations

import asyncio
import concurrent.futures
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from distributed import Client

from karmic_sim._version import __version__
from karmic_sim.base.errors import RunError
from karmic_sim.engine.cluster.connection import CONNECT_SECONDS
from karmic_sim.engine.cluster.jobqueue import replace_ended_jobs
from karmic_sim.engine.options import RunOptions
from karmic_sim.store.provenance import source_digest, versions

_NAMED = 5


class Membership:
    """The fit workers. The client's event loop keeps them up to date, and the driver reads them."""

    def __init__(self, client: Client, options: RunOptions) -> None:
        self.client = client
        self.admitted: dict[str, int] = {}
        """The threads of each fit worker that is present. It is replaced, never changed."""
        self.other_versions: list[dict[str, str]] = []
        """Each set of versions, other than the driver's, that an admitted worker has had."""
        self._wait = options.wait
        self._address = getattr(client.scheduler, "address", "the scheduler")
        # The workers of a local cluster are copies of this process.
        self._digest = None if options.workers else source_digest()
        self._checks: dict[str, asyncio.Task[str]] = {}
        self._refusals: list[str] = []
        self._hopeless = self._ever_staffed = False
        self._notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._heard = self._staffed = time.monotonic()
        self._looked = threading.Event()
        self.require_scheduler()
        self._watchers = [self.spawn(self._watch())]
        if hasattr(client.cluster, "job_cls"):
            self._watchers.append(self.spawn(replace_ended_jobs(client.cluster, self._notices.put)))
        self._looked.wait(1)

    @property
    def threads(self) -> int:
        return sum(self.admitted.values())

    def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    async def call(self, workers: list[str], name: str, *arguments: object) -> dict[str, Any]:
        """What one of the package's functions returns, or raises, on each of these workers."""
        run: Any = self.client.run
        return await run(gateway(), name, *arguments, workers=workers, on_error="return")

    def warn(self) -> None:
        """Give the warnings that have come up, in the driver's thread."""
        while not self._hopeless and not self._notices.empty():
            warnings.warn(self._notices.get(), stacklevel=1)

    def require_scheduler(self) -> None:
        if self.client.status != "running":
            raise RunError(f"the connection to the scheduler at {self._address} is lost.")

    def require_workers(self) -> None:
        for watcher in self._watchers:
            if watcher.done():
                watcher.result()
        # Asking again first, because this process may be the one that was suspended.
        if time.monotonic() - self._heard > self._wait:
            heard, deadline = self._heard, time.monotonic() + min(self._wait, CONNECT_SECONDS)
            while self._heard == heard and time.monotonic() < deadline:
                time.sleep(0.1)
            if self._heard == heard:
                raise RunError(
                    f"the scheduler at {self._address} has not answered for {self._wait:g} s."
                )
        overdue = self._heard - self._staffed > self._wait
        if (refusals := self._refusals) and (self._hopeless or overdue):
            more = [f"In all, {len(refusals)} workers are unfit."] if len(refusals) > _NAMED else []
            raise RunError("\n".join([*refusals[:_NAMED], *more]))
        if overdue:
            raise RunError(
                f"the cluster at {self._address} has had no workers for {self._wait:g} s. "
                "Start some, or allow a longer wait."
            )

    async def _watch(self) -> None:
        try:
            while self.client.status == "running":
                with suppress(OSError):
                    await self._look(await self.client.nthreads(asynchronous=True))
                await asyncio.sleep(0.25)
        finally:
            for check in self._checks.values():
                check.cancel()

    async def _look(self, present: dict[str, int]) -> None:
        for address in self._checks.keys() - present.keys():
            self._checks.pop(address).cancel()
        for address in present.keys() - self._checks.keys():
            self._checks[address] = asyncio.create_task(self._check(address))
        # One silent worker must not hold up the rest.
        if waiting := [check for check in self._checks.values() if not check.done()]:
            await asyncio.wait(waiting, timeout=0.25)
        faults = {at: check.result() for at, check in self._checks.items() if check.done()}
        refusals = sorted(filter(None, faults.values()))
        self.admitted = {at: present[at] for at, fault in faults.items() if not fault}
        self._heard = time.monotonic()
        if self.admitted:
            self._staffed, self._ever_staffed = self._heard, True
        self._hopeless = not self._ever_staffed and 0 < len(refusals) == len(present)
        known, self._refusals = self._refusals, refusals
        for refusal in sorted({*refusals} - {*known}):
            self._notices.put(f"{refusal} It is sent no work.")
        self._looked.set()

    async def _check(self, address: str) -> str:
        """Why the worker is unfit, or "" if it is fit."""
        while self._digest is not None:
            try:
                return await asyncio.wait_for(self._fault(address), CONNECT_SECONDS)
            except (OSError, KeyError):
                await asyncio.sleep(1)
        return ""

    async def _fault(self, address: str) -> str:
        # Dask's own report comes first, since a function of ours would crash another Python.
        scheduler: Any = self.client.scheduler
        reports = await scheduler.broadcast(
            msg={"op": "versions"}, workers=[address], on_error="ignore"
        )
        python = ".".join(reports[address]["host"]["python"].split(".")[:2])
        if python != (ours := f"{sys.version_info.major}.{sys.version_info.minor}"):
            return f"worker {address} has Python {python}. Start it with Python {ours}, as here."
        found = (await self.call([address], "store.provenance.installation"))[address]
        if isinstance(found, OSError):
            raise found
        if isinstance(found, Exception):
            return f"worker {address} cannot load karmic-sim: {found!r}."
        if isinstance(found, str):
            return found
        if found["source"] != self._digest:
            return (
                f"worker {address} has the driver's version number of karmic-sim, but different "
                "source code."
            )
        self._note_versions(address, found["versions"])
        return ""

    def _note_versions(self, address: str, theirs: dict[str, str]) -> None:
        if theirs == versions() or theirs in self.other_versions:
            return
        self.other_versions = [*self.other_versions, theirs]
        if differences := [
            f"{name} {theirs.get(name, 'missing')} (here {version})"
            for name, version in versions().items()
            if theirs.get(name) != version
        ]:
            self._notices.put(
                f"worker {address} has {', '.join(differences)}. The last digits of a result may "
                "depend on where it was computed."
            )


def gateway() -> Callable[..., Any]:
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
