"""The results of a run as they come in: in memory at once, and in the store soon after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.base.errors import RunError
from karmic_sim.engine.messages import Job
from karmic_sim.engine.schedule import Batch
from karmic_sim.results.layout import cell_keys
from karmic_sim.results.records import Records, Status
from karmic_sim.results.rounds import rounds_of
from karmic_sim.results.shapes import NewShapes
from karmic_sim.store.folder import StoreWriter
from karmic_sim.store.shards import Shard

FAILURES_TO_STOP = 20
"""So many replications must fail, with no success, before a study is given up."""


class Ledger:
    def __init__(
        self,
        jobs: Sequence[Job],
        layout: xr.Dataset,
        earlier: StoreWriter | Ledger | None,
        retry: bool,
        provenance: Callable[[], str],
    ) -> None:
        """The `earlier` results are in the store; or without one, in a search's last round."""
        self.jobs, self.keys, self.rounds = jobs, cell_keys(layout), rounds_of(layout)
        self._provenance, self._has_store = provenance, isinstance(earlier, StoreWriter)
        self._starts = np.cumsum([0, *(len(job.keys) for job in jobs)])
        seeds = layout.sizes["seed"]
        if earlier:
            self.records, self.runs = earlier.read(self.keys, seeds)
        else:
            self.records, self.runs = Records.not_run(len(self.keys), seeds), []
        self.records.forget_outdated()
        status = self.records.status
        if retry:
            status[status >= Status.EXCEPTION] = Status.NOT_RUN
        self._succeeded = bool((status < Status.NOT_RUN).any())
        self._erred = np.asarray((status >= Status.EXCEPTION).any(axis=1))
        self._tried = 0
        self._first_error = ""
        self._unsaved: list[Shard] = []
        self._begun: set[int] = set()
        self._new_shapes: set[Any] = set()
        self.done = int(np.count_nonzero(status != Status.NOT_RUN))
        self.failed = int(np.count_nonzero(status > Status.NOT_RUN))

    def read(self, keys: Sequence[str], seeds: int) -> tuple[Records, list[str]]:
        """What is known of these cells, as `Store.read` gives it."""
        records = Records.not_run(len(keys), seeds)
        own = Shard.of(self.keys, np.arange(self.records.status.shape[1]), self.records, run="")
        own.copy_into(records, {key: row for row, key in enumerate(keys)})
        records.status[records.status == Status.NOT_IN_DESIGN] = Status.NOT_RUN
        return records, self.runs

    def missing(self, job: int) -> np.ndarray:
        """By cell and seed, what a job lacks; with `precision`, of its present round."""
        rows = slice(*self._starts[job : job + 2])
        if self.rounds is None:
            return self.records.status[rows] == Status.NOT_RUN
        self.rounds.advance(self.records, rows)
        return self._lacking(rows, self.rounds.seeds(rows))

    def to_come(self, job: int) -> int:
        """How many more results a job's later rounds are likely to need."""
        if self.rounds is None:
            return 0
        rows = slice(*self._starts[job : job + 2])
        now, in_the_end = self.rounds.seeds(rows), self.rounds.likely_seeds(rows)
        return int(self._lacking(rows, in_the_end).sum() - self._lacking(rows, now).sum())

    def _lacking(self, rows: slice, seeds: np.ndarray) -> np.ndarray:
        status = self.records.status[rows, : seeds.max()]
        return (status == Status.NOT_RUN) & (np.arange(seeds.max()) < seeds[:, None])

    def record(self, batch: Batch, new: Records) -> None:
        self._begun.add(batch.job)
        if new.new_shapes:
            self._new_shapes |= new.new_shapes
            return
        provenance = self._provenance()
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
        if self._has_store:
            keys = [self.keys[row] for row in rows]
            self._unsaved.append(Shard.of(keys, batch.seeds, new, provenance))
        self._succeeded = self._succeeded or bool((new.status < Status.NOT_RUN).any())
        if not self._succeeded:
            errors = new.status >= Status.EXCEPTION
            self._erred[rows] |= errors.any(axis=1)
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

    def save(self, store: StoreWriter, *, at_end: bool = False) -> None:
        # Failures are held back for as long as the study may yet be given up.
        in_doubt = self._first_error and not self._succeeded
        if self._unsaved and (at_end or not in_doubt):
            store.append(self._unsaved)
            self._unsaved = []
        if at_end:
            store.compact(at_end=True)
