"""Whether the code still gives the results that are stored for it.

Reading a user's code cannot see an environment variable, a data file or an upgraded library, and
such a change may reach only some cells. So each of its cells is computed again at one seed of each
earlier run. Built-ins are checked if another NumPy stored them, as its streams may differ.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from karmic_sim.engine.computing import Computer
from karmic_sim.engine.messages import Job
from karmic_sim.engine.schedule import Batch, Schedule
from karmic_sim.identity.editions import Source, in_edition
from karmic_sim.results.layout import cell_keys
from karmic_sim.results.records import Records, Status
from karmic_sim.results.variables import LABELLED
from karmic_sim.store.folder import StoreWriter
from karmic_sim.store.provenance import is_of_another_release, other_numpy
from karmic_sim.store.shards import ROUNDING, StoredResult, agree

NUMPY = Source("numpy", "NumPy", "numpy")
"""The source of each cell that has only built-ins. They change edition together, to stay paired."""
BUILT_IN_SEEDS = 3
"""A built-in's cell must differ at all of these. Rounding can decide a tie at one."""
_SHARE_ACROSS_BUILDS, _FLOOR_ACROSS_BUILDS = 1e-6, 1e-10
"""The difference that is ignored under another NumPy or release, whose rounding a fit magnifies."""


class _Place(NamedTuple):
    job: int
    cell: int
    seed: int


class _Witness(NamedTuple):
    """Stored results that speak for their cell. It has changed if all of them differ."""

    sources: frozenset[Source]
    job: int
    cell: int
    results: list[StoredResult]

    def place(self, turn: int = 0) -> _Place:
        return _Place(self.job, self.cell, self.result(turn).seed)

    def result(self, turn: int) -> StoredResult:
        return self.results[turn % len(self.results)]


def in_current_editions(
    jobs: Sequence[Job],
    layout: xr.Dataset,
    sources: Mapping[str, list[Source]],
    store: StoreWriter,
    computer: Computer,
) -> xr.Dataset:
    """The layout, with the keys under which the code's present behaviour is stored."""
    editions = store.read_editions()
    if computer.options.recheck:
        stored = [
            result
            for shard in store.each_shard()
            if sources or any(map(other_numpy, shard.runs))
            for result in shard.firsts(layout.sizes["seed"], BUILT_IN_SEEDS)
        ]
        if stored and (
            found := _Recheck(jobs, sources, stored, computer).changed_editions(editions)
        ):
            store.change_editions(found)
            editions |= found
    if not editions:
        return layout
    keys = [in_edition(key, sources.get(key, [NUMPY]), editions) for key in cell_keys(layout)]
    changes = {"cell_key": keys}
    for dim in LABELLED:
        name, drawn_by = f"{dim}_fingerprint", [NUMPY] if dim == "distribution" else []
        changes[name] = [
            in_edition(key, [Source(dim, "", key), *drawn_by], editions)
            for key in layout[name].values
        ]
    return layout.assign(
        {name: layout[name].copy(data=np.array(new, object)) for name, new in changes.items()}
    )


class _Recheck:
    def __init__(
        self,
        jobs: Sequence[Job],
        sources: Mapping[str, list[Source]],
        stored: list[StoredResult],
        computer: Computer,
    ) -> None:
        self._jobs, self._sources, self._computer = jobs, sources, computer
        self._stored = sorted(stored, key=lambda result: (np.isnan(result.values[0]), result.seed))
        self._fresh: dict[_Place, np.ndarray | None] = {}
        self._random: set[_Place] = set()

    def changed_editions(self, last: dict[str, int]) -> dict[str, int]:
        """For each source that differs, the first edition that no stored result contradicts."""
        changed: dict[str, int] = {}
        refuted: dict[str, set[int]] = {}
        while differing := self._differing(witnesses := self._witnesses(last | changed)):
            for key, witness in dict(_blame(differing, witnesses)).items():
                if key not in changed:
                    self._announce(witness)
                refuted.setdefault(key, set()).add((last | changed).get(key, 0))
                changed[key] = next(k for k in itertools.count() if k not in refuted[key])
        for place in sorted(self._random)[:1]:
            warnings.warn(
                f"the result at {self._describe(place)} differs each time that it is computed, as "
                "a timing does. Such results cannot be checked, and are reused.",
                stacklevel=1,
            )
        return changed

    def _witnesses(self, editions: dict[str, int]) -> list[_Witness]:
        """A witness for each cell and run of a user's code, and each other cell and other NumPy."""
        cells = {}
        for position, job in enumerate(self._jobs):
            for cell, key in enumerate(job.keys):
                listed = self._sources.get(key, [NUMPY])
                cells[in_edition(key, listed, editions)] = frozenset(listed), position, cell
        found: dict[tuple[str, str], _Witness] = {}
        for result in (result for result in self._stored if result.key in cells):
            sources, position, cell = cells[result.key]
            origin, most = (
                (other_numpy(result.run), BUILT_IN_SEEDS) if NUMPY in sources else (result.run, 1)
            )
            if origin:
                new = _Witness(sources, position, cell, [])
                if len(results := found.setdefault((result.key, origin), new).results) < most:
                    results.append(result)
        return list(found.values())

    def _differing(self, witnesses: list[_Witness]) -> list[_Witness]:
        for turn in range(BUILT_IN_SEEDS):
            self._fresh |= self._compute({w.place(turn) for w in witnesses} - self._fresh.keys())
            witnesses = [w for w in witnesses if self._differs(w.place(turn), w.result(turn))]
        for place, again in self._compute({w.place() for w in witnesses} - self._random).items():
            fresh = self._fresh[place]
            if again is not None and fresh is not None and not agree(again, fresh):
                self._random.add(place)
        return [w for w in witnesses if w.place() not in self._random]

    def _differs(self, place: _Place, stored: StoredResult) -> bool:
        share, floor = ROUNDING, 0.0
        if is_of_another_release(stored.run):
            leeway = self._jobs[place.job].leeway(place.cell, stored.values.tolist())
            share, floor = _SHARE_ACROSS_BUILDS, np.fmax(_FLOOR_ACROSS_BUILDS, leeway)
        elif other_numpy(stored.run):
            share, floor = _SHARE_ACROSS_BUILDS, _FLOOR_ACROSS_BUILDS
        fresh = self._fresh[place]
        return fresh is not None and not agree(stored.values, fresh, share, floor)

    def _compute(self, places: set[_Place]) -> dict[_Place, np.ndarray | None]:
        """The values there; None after a kill or a time-out, which says nothing of the value."""
        found: dict[_Place, np.ndarray | None] = {}

        def record(batch: Batch, records: Records) -> None:
            for row, column in np.ndindex(records.status.shape):
                place = _Place(batch.job, batch.cells[row], int(batch.seeds[column]))
                stopped = records.status[row, column] in (Status.KILLED, Status.TIMED_OUT)
                found[place] = None if stopped else records.values[row, column]

        if places:
            seeds = 1 + max(place.seed for place in places)
            wanted = [np.zeros((len(job.keys), seeds), dtype=bool) for job in self._jobs]
            for job, cell, seed in places:
                wanted[job][cell, seed] = True
            list(self._computer.compute(Schedule(self._jobs, wanted), record))
        return found

    def _describe(self, place: _Place) -> str:
        return f"{self._jobs[place.job].describe(place.cell)}, seed {place.seed}"

    def _announce(self, witness: _Witness) -> None:
        where = self._describe(witness.place())
        if NUMPY in witness.sources:
            message = (
                f"the result at {where} was stored under NumPy "
                f"{other_numpy(witness.result(0).run)}, and this one gives another. The built-ins' "
                "results are computed again, and the old ones stay in the store."
            )
        else:
            suspects = sorted(f"the {s.dim.replace('_', ' ')} {s.label!r}" for s in witness.sources)
            message = (
                f"{' or '.join(suspects)} reads the same as before, but no longer gives the stored "
                f"result at {where}. A file, a setting or a library may have changed. It is "
                "treated as edited, and the old results stay in the store."
            )
        warnings.warn(message, stacklevel=1)


def _blame(differing: list[_Witness], everyone: list[_Witness]) -> Iterator[tuple[str, _Witness]]:
    """The keys of the likeliest sources of the differences, each with its evidence."""
    suspects = {witness.sources: witness for witness in differing}
    cleared = set().union(*{witness.sources for witness in everyone} - suspects.keys())
    for sources, witness in suspects.items():
        # A changed law also changes the cells of an estimator, which may be innocent.
        if not any(fewer < sources for fewer in suspects):
            yield from ((source.key, witness) for source in sources - cleared or sources)
