"""Computing what a store lacks of a study."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

import xarray as xr

from karmic_sim.base.files import discard
from karmic_sim.engine.computing import Computer, compute
from karmic_sim.engine.ledger import Ledger
from karmic_sim.engine.messages import Job
from karmic_sim.engine.progress import Progress
from karmic_sim.engine.recheck import in_current_editions
from karmic_sim.engine.schedule import Schedule
from karmic_sim.identity.editions import Source
from karmic_sim.results.layout import assemble, cell_keys
from karmic_sim.results.rounds import rounds_of
from karmic_sim.results.shapes import NewShapes
from karmic_sim.store.folder import StoreWriter, open_for_run
from karmic_sim.store.provenance import with_provenance
from karmic_sim.store.shards import Shard

SAVE_SECONDS = 1.5


def run(
    jobs: Sequence[Job],
    layout: xr.Dataset,
    sources: Mapping[str, list[Source]],
    store: str | Path | None,
    computer: Computer,
) -> xr.Dataset:
    with opened(store, computer, in_rounds=False) as only:
        return only.results(jobs, layout, sources)


@contextmanager
def opened(store: str | Path | None, computer: Computer, *, in_rounds: bool) -> Iterator[Run]:
    """A run, which holds the lock of its store."""
    with nullcontext() if store is None else open_for_run(store) as writer:
        yield Run(writer, computer, in_rounds)


class Run:
    """One layout; or the rounds of a search, of which each takes the place of the one before."""

    def __init__(self, store: StoreWriter | None, computer: Computer, in_rounds: bool) -> None:
        self._store, self._computer, self._in_rounds = store, computer, in_rounds
        self._kept: list[Shard] | None = [] if in_rounds and store is None else None
        self._round = 0

    def results(
        self, jobs: Sequence[Job], layout: xr.Dataset, sources: Mapping[str, list[Source]]
    ) -> xr.Dataset:
        """The results of `jobs`, whose keys are in turn those of `layout`.

        `sources` has, by key, the user's own code in each cell that has any.
        """
        store, computer = self._store, self._computer
        if store:
            layout = in_current_editions(jobs, layout, sources, store, computer)
        rounds, keys, seeds = rounds_of(layout), cell_keys(layout), layout.sizes["seed"]
        ledger = Ledger(jobs, keys, seeds, store, computer.options.retry, rounds, self._kept)
        outdated = store.declarations.paths()[-1:] if store and self._round else []
        declaration = store.declare(layout) if store else []
        discard(outdated)
        self._round += 1
        name = layout.attrs.get("name", "study") + (
            f", round {self._round}" if self._in_rounds else ""
        )
        schedule = Schedule(jobs, [ledger.missing(job) for job in range(len(jobs))])
        try:
            if schedule.left:
                _fill(ledger, schedule, computer, name)
        except NewShapes:
            discard(declaration)  # A fuller one follows.
            raise
        return with_provenance(assemble(layout, ledger.records, rounds), ledger.runs)


def _fill(ledger: Ledger, schedule: Schedule, computer: Computer, name: str) -> None:
    with ExitStack() as stack:
        executor = stack.enter_context(closing(computer.executor(schedule.needed)))
        ledger.begin(executor.provenance)
        for job in schedule.needed:
            schedule.foresee(job, ledger.to_come(job))
        saved = time.monotonic()
        bar = Progress(name, ledger.done, schedule.outlook(), computer.options.progress)
        stack.callback(bar.close)
        stack.callback(ledger.save, at_end=True)
        for _ in compute(schedule, executor, ledger.record):
            for job in schedule.finished_jobs():
                schedule.add(job, ledger.missing(job))
                schedule.foresee(job, ledger.to_come(job))
            ledger.stop_for_new_shapes(len(schedule.needed))
            ledger.stop_if_hopeless(finished=not schedule.left)
            outlook = schedule.outlook(executor.threads)
            bar.update(ledger.done, ledger.failed, outlook, executor.threads)
            if ledger.store and time.monotonic() - saved > SAVE_SECONDS:
                ledger.save()
                ledger.store.note_time_left(outlook.seconds)
                saved = time.monotonic()
