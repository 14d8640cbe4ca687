"""Whether a user's own code still gives the results that are stored for it.

Reading code cannot see an environment variable, a data file or an upgraded library. So for each
item, and each earlier run whose results would be reused, one cheap result is computed again.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from karmic_sim.engine.messages import Job
from karmic_sim.engine.schedule import Batch, Schedule
from karmic_sim.engine.venue import Venue, compute
from karmic_sim.identity.editions import Source, in_edition
from karmic_sim.results.layout import cell_keys
from karmic_sim.results.outcomes import Outcomes
from karmic_sim.results.variables import LABELLED
from karmic_sim.store.folder import StoreWriter
from karmic_sim.store.shards import StoredResult, agree

if TYPE_CHECKING:
    import xarray as xr


class _Place(NamedTuple):
    job: int
    cell: int
    seed: int


class _Witness(NamedTuple):
    """A stored result that speaks for one of the sources in its cell."""

    source: Source
    sources: set[Source]
    place: _Place
    values: np.ndarray


def in_current_editions(
    jobs: Sequence[Job],
    layout: xr.Dataset,
    sources: Mapping[str, list[Source]],
    store: StoreWriter,
    venue: Venue,
) -> xr.Dataset:
    """The layout, with the keys under which the code's present behaviour is stored."""
    editions = store.read_editions()
    if venue.options.recheck:
        stored = [r for shard in store.each_shard() for r in shard.firsts(layout.sizes["seed"])]
        if found := _Recheck(jobs, sources, stored, venue).changed_editions(editions):
            store.change_editions(found)
            editions |= found
    keys = [in_edition(key, sources.get(key, ()), editions) for key in cell_keys(layout)]
    changes = {"cell_key": keys}
    for dim in LABELLED:
        name = f"{dim}_fingerprint"
        changes[name] = [in_edition(k, [Source(dim, "", k)], editions) for k in layout[name].values]
    return layout.assign(
        {name: layout[name].copy(data=np.array(new, object)) for name, new in changes.items()}
    )


class _Recheck:
    def __init__(
        self,
        jobs: Sequence[Job],
        sources: Mapping[str, list[Source]],
        stored: list[StoredResult],
        venue: Venue,
    ) -> None:
        self._jobs, self._sources, self._stored, self._venue = jobs, sources, stored, venue
        self._fresh: dict[_Place, np.ndarray] = {}
        self._random: set[_Place] = set()

    def changed_editions(self, last: dict[str, int]) -> dict[str, int]:
        """For each item that differs, the first edition that no stored result contradicts."""
        changed: dict[str, int] = {}
        refuted: dict[str, set[int]] = {}
        while differing := self._differing(self._witnesses(last | changed)):
            # A changed law also changes the witness of an estimator, which may be innocent.
            simplest = (w for w in differing if not any(v.sources < w.sources for v in differing))
            for key, witness in {w.source.key: w for w in simplest}.items():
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
        cells = {
            in_edition(key, self._sources[key], editions): (position, cell, self._sources[key])
            for position, job in enumerate(self._jobs)
            for cell, key in enumerate(job.keys)
            if key in self._sources
        }

        def rank(result: StoredResult) -> tuple[int, ...]:
            """The most numbers to compare, then the fewest suspects, then the least work."""
            job, _, sources = cells[result.key]
            return np.isnan(result.values).sum(), len(sources), self._jobs[job].n, result.seed

        best: dict[tuple[str, str], _Witness] = {}
        for result in sorted((r for r in self._stored if r.key in cells), key=rank):
            job, cell, sources = cells[result.key]
            for source in sources:
                witness = _Witness(
                    source, {*sources}, _Place(job, cell, result.seed), result.values
                )
                best.setdefault((source.key, result.run), witness)
        return list(best.values())

    def _differing(self, witnesses: list[_Witness]) -> list[_Witness]:
        self._fresh |= self._compute({w.place for w in witnesses} - self._fresh.keys())
        differing = [w for w in witnesses if not agree(w.values, self._fresh[w.place])]
        again = self._compute({w.place for w in differing} - self._random)
        self._random |= {place for place in again if not agree(again[place], self._fresh[place])}
        return [w for w in differing if w.place not in self._random]

    def _compute(self, places: set[_Place]) -> dict[_Place, np.ndarray]:
        found: dict[_Place, np.ndarray] = {}

        def record(batch: Batch, outcomes: Outcomes) -> None:
            for row, column in np.ndindex(outcomes.status.shape):
                place = _Place(batch.job, batch.cells[row], int(batch.seeds[column]))
                found[place] = outcomes.values[row, column]

        if places:
            seeds = 1 + max(place.seed for place in places)
            wanted = [np.zeros((len(job.keys), seeds), dtype=bool) for job in self._jobs]
            for job, cell, seed in places:
                wanted[job][cell, seed] = True
            schedule = Schedule(self._jobs, wanted)
            with closing(self._venue.executor(schedule.needed)) as executor:
                list(compute(schedule, executor, record))
        return found

    def _describe(self, place: _Place) -> str:
        return f"{self._jobs[place.job].describe(place.cell)}, seed {place.seed}"

    def _announce(self, witness: _Witness) -> None:
        suspects = sorted(f"the {s.dim.replace('_', ' ')} {s.label!r}" for s in witness.sources)
        warnings.warn(
            f"{' or '.join(suspects)} reads the same as before, but no longer gives the stored "
            f"result at {self._describe(witness.place)}. A file, a setting or a library may have "
            "changed. It is treated as edited, and the old results stay in the store.",
            stacklevel=1,
        )
