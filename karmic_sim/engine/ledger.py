"""The results of a run as they come in: in memory at once, and in the store soon after."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from karmic_sim.base.errors import RunError
from karmic_sim.engine.messages import Job
from karmic_sim.engine.schedule import Batch
from karmic_sim.results.records import Records, Status
from karmic_sim.results.rounds import Quotas, Rounds
from karmic_sim.results.shapes import NewShapes
from karmic_sim.store.folder import StoreWriter
from karmic_sim.store.provenance import this_run
from karmic_sim.store.shards import Shard

FAILURES_TO_STOP = 20
"""So many replications must fail, with no success, before a study is given up."""


class Ledger:
    def __init__(
        self,
        jobs: Sequence[Job],
        keys: list[str],
        seeds: int,
        store: StoreWriter | None,
        retry: bool,
        rounds: Rounds | Quotas | None,
        kept: list[Shard] | None = None,
    ) -> None:
        """Without a store, `kept` carries the results from one round of a search to the next."""
        self.jobs, self.keys, self.store, self._rounds = jobs, keys, store, rounds
        self._starts = np.cumsum([0, *(len(job.keys) for job in jobs)])
        self.records, self.runs = (
            store.read(self.keys, seeds) if store else (Records.not_run(len(self.keys), seeds), [])
        )
        self._kept, rows = kept, {key: row for row, key in enumerate(keys)} if kept else {}
        for shard in kept or ():
            self.runs = list(dict.fromkeys(self.runs + shard.copy_into(self.records, rows)[0]))
        self.records.forget_outdated()
        status = self.records.status
        if retry:
            status[status >= Status.EXCEPTION] = Status.NOT_RUN
        self._succeeded = bool((status < Status.NOT_RUN).any())
        self._erred = np.asarray((status >= Status.EXCEPTION).any(axis=1))
        self._spared = np.zeros(len(self.keys), dtype=bool)
        self._tried = 0
        self._first_error = ""
        self._unsaved: list[Shard] = []
        self._begun: set[int] = set()
        self._new_shapes: set[Any] = set()
        self.done = int(np.count_nonzero(status != Status.NOT_RUN))
        self.failed = int(np.count_nonzero(status > Status.NOT_RUN))

    def missing(self, job: int) -> np.ndarray:
        """By cell and seed, what a job lacks; with `precision`, of its present round."""
        rows = slice(*self._starts[job : job + 2])
        if self._rounds is None:
            return self.records.status[rows] == Status.NOT_RUN
        self._rounds.advance(self.records, rows)
        return self._lacking(rows, self._rounds.seeds(rows))

    def to_come(self, job: int) -> int:
        """How many more results its later rounds are likely to need."""
        if self._rounds is None:
            return 0
        rows = slice(*self._starts[job : job + 2])
        now, in_the_end = self._rounds.seeds(rows), self._rounds.likely_seeds(rows)
        return int(self._lacking(rows, in_the_end).sum() - self._lacking(rows, now).sum())

    def _lacking(self, rows: slice, seeds: np.ndarray) -> np.ndarray:
        status = self.records.status[rows, : seeds.max()]
        return (status == Status.NOT_RUN) & (np.arange(seeds.max()) < seeds[:, None])

    def begin(self, circumstances: Callable[[], dict[str, Any]]) -> None:
        """`circumstances` adds to the provenance. It is asked anew, because workers join late."""
        self._run, self._circumstances = this_run(), circumstances

    def record(self, batch: Batch, new: Records) -> None:
        self._begun.add(batch.job)
        if new.new_shapes:
            self._new_shapes |= new.new_shapes
            return
        provenance = json.dumps(self._run | self._circumstances())
        if provenance not in self.runs[-1:]:
            self.runs.append(provenance)
        rows = self._starts[batch.job] + np.array(batch.cells)
        seeds = batch.request().seeds
        # A slice is several times faster, which a large cluster needs.
        place: Any = (
            (rows, slice(seeds.start, seeds.stop))
            if isinstance(seeds, range)
            else np.ix_(rows, batch.seeds)
        )
        codes = np.array([self.records.code(text) for text in new.messages], dtype=np.int32)
        self.records.values[place] = new.values
        self.records.status[place] = new.status
        self.records.message[place] = codes[new.message]
        self.done += batch.size
        self.failed += int(np.count_nonzero(new.status > Status.NOT_RUN))
        if self.store or self._kept is not None:
            keys = [self.keys[row] for row in rows]
            self._unsaved.append(Shard.of(keys, batch.seeds, new, provenance))
        self._succeeded = self._succeeded or bool((new.status < Status.NOT_RUN).any())
        if not self._succeeded:
            errors = new.status >= Status.EXCEPTION
            self._erred[rows] |= errors.any(axis=1)
            self._spared[rows] = ~self._erred[rows]
            self._tried += len(batch.seeds)
            if errors.any() and not self._first_error:
                cell, at = np.argwhere(errors)[0]
                where = self.jobs[batch.job].describe(batch.cells[cell])
                cause = new.traceback or list(new.messages)[new.message[cell, at]]
                self._first_error = f"{where}, seed {batch.seeds[at]}:\n\n{cause.rstrip()}"

    def stop_for_new_shapes(self, jobs: int) -> None:
        """Raise if numbers lack cells, once all the jobs have begun, as each may show others."""
        if self._new_shapes and len(self._begun) == jobs:
            raise NewShapes(self._new_shapes)

    def stop_if_hopeless(self, *, finished: bool) -> None:
        """Raise if every cell has met an error and none has given a value."""
        if self._succeeded or not self._first_error or not self._erred.all():
            return
        if finished or self._tried >= FAILURES_TO_STOP:
            # The cause may lie outside the study, so the next run should try them again.
            self._unsaved.clear()
            raise RunError(
                f"every replication has failed ({self._tried:,} tried), so the run was stopped. "
                f"The first was {self._first_error}"
            )

    def save(self, *, at_end: bool = False) -> None:
        # Failures are held back for as long as the study may yet be given up.
        failing = self._first_error and not self._succeeded
        in_doubt = failing and (self._tried < FAILURES_TO_STOP or not self._spared.any())
        if self.store and self._unsaved and (at_end or not in_doubt):
            self.store.append(self._unsaved)
            self._unsaved = []
        if self._kept is not None and self._unsaved:
            self._kept.append(Shard.merge(self._unsaved))
        if self.store and at_end:
            self.store.compact(at_end=True)
