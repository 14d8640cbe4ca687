"""Computing what a store lacks of a study."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import xarray as xr

from karmic_sim.engine.computing import Computer
from karmic_sim.engine.ledger import Ledger
from karmic_sim.engine.messages import Job
from karmic_sim.engine.progress import Progress
from karmic_sim.engine.recheck import in_current_editions
from karmic_sim.engine.schedule import Schedule
from karmic_sim.identity.editions import Source
from karmic_sim.results.layout import assemble
from karmic_sim.store.folder import StoreWriter, open_for_run
from karmic_sim.store.provenance import this_run, with_provenance

SAVE_SECONDS = 1.5


class Run(ExitStack):
    """One study's run, which holds the lock of its store from its first layout on.

    A search has a layout for each round. Each takes the place of the one before.
    """

    def __init__(self, store: str | Path | None, computer: Computer) -> None:
        super().__init__()
        self._path, self._computer = store, computer
        self._origin = this_run()
        self._last: Ledger | None = None
        self._round = 1

    @cached_property
    def _store(self) -> StoreWriter | None:
        return None if self._path is None else self.enter_context(open_for_run(self._path))

    def _provenance(self) -> str:
        """The run's origin, with the versions of the workers that have joined so far."""
        cluster = self._computer.cluster
        if cluster and cluster.other_versions:
            return json.dumps(self._origin | {"worker_versions": cluster.other_versions})
        return json.dumps(self._origin)

    def results(
        self, jobs: Sequence[Job], layout: xr.Dataset, sources: Mapping[str, list[Source]]
    ) -> xr.Dataset:
        """The results of `jobs`, whose keys are in turn those of `layout`.

        `sources` has, by key, the user's own code in each cell that has any.
        """
        if store := self._store:
            layout = in_current_editions(jobs, layout, sources, store, self._computer)
        retry = self._computer.options.retry
        ledger = Ledger(jobs, layout, store or self._last, retry, self._provenance)
        if store:
            store.declare(layout)
        name = layout.attrs.get("name", "study")
        if "solve" in layout.attrs:
            name += f", round {self._round}"
        schedule = Schedule(jobs, [ledger.missing(job) for job in range(len(jobs))])
        if schedule.left:
            self._fill(ledger, schedule, name)
        self._last = ledger
        self._round += 1
        return with_provenance(assemble(layout, ledger.records, ledger.rounds), ledger.runs)

    def _fill(self, ledger: Ledger, schedule: Schedule, name: str) -> None:
        computer, store = self._computer, self._store
        for job in schedule.needed:
            schedule.foresee(job, ledger.to_come(job))
        outlook, saved = schedule.outlook(computer.threads), time.monotonic()
        with ExitStack() as stack:
            waits = stack.enter_context(closing(computer.compute(schedule, ledger.record)))
            bar = Progress(name, ledger.done, outlook, computer.options.progress)
            stack.callback(bar.close)
            if store:
                stack.callback(ledger.save, store, at_end=True)
            for _ in waits:
                for job in schedule.finished_jobs():
                    schedule.add(job, ledger.missing(job))
                    schedule.foresee(job, ledger.to_come(job))
                ledger.stop_for_new_shapes(len(schedule.needed))
                ledger.stop_if_hopeless(finished=not schedule.left)
                outlook = schedule.outlook(computer.threads)
                bar.update(ledger.done, ledger.failed, outlook, computer.threads)
                if store and time.monotonic() - saved > SAVE_SECONDS:
                    ledger.save(store)
                    store.note_time_left(outlook.seconds)
                    saved = time.monotonic()
