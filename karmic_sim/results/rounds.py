"""How many seeds each cell gets: in the rounds of `precision`, or in one round of a search.

With `precision`, a cell is looked at only when it has all the seeds of a round, and only those are
read. So the answer depends on the values alone, and not on the workers, on interruptions, or on
what else a store holds. Reading a store finds the same answer again.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from karmic_sim.results.means import Means, moments
from karmic_sim.results.outcome import Outcome, from_json
from karmic_sim.results.records import Records, Status
from karmic_sim.results.replications import Replications
from karmic_sim.results.variables import Variable

if TYPE_CHECKING:
    import xarray as xr

FIRST_ROUND = 70
"""Fewer seeds would too often stop a cell on an error that is small by chance."""
_GROWTH = 1.25
QUOTA, BEST = "solve__seeds", "solve__best"
"""Facts of a search: the seeds of each point, and the outcome's value for the true model."""


def next_round(seeds: int) -> int:
    return 10 * math.ceil(_GROWTH * seeds / 10)


def scaled_summary(replications: Replications, outcome: Outcome) -> Means:
    """The summary, with the size against which its error counts.

    A bias may be 0, so it has the RMSE.
    """
    found = replications.summary
    if outcome.truth is None or outcome.within is not None:
        return found
    with np.errstate(over="ignore"):
        return found._replace(mean=np.sqrt(moments(replications.values**2)[0]))


class Rounds:
    """The state of a layout's *points*: each is a rule's cell, with the measures beside it.

    A point goes on until all the outcomes in the attribute `watched` are precise there. A measure
    that several points share runs for as long as any of them. Rows are those of `Records`.
    """

    def __init__(self, layout: xr.Dataset) -> None:
        self._precision, self._cap = float(layout.attrs["precision"]), layout.sizes["seed"]
        self._watched = from_json(layout.attrs["watched"])
        self._layout = layout
        self._variables = {
            str(name): Variable.from_attrs(str(name), item.attrs)
            for name, item in layout.variables.items()
            if "column" in item.attrs
        }
        # By place in the grid and along any curve, the rows of each variable.
        by_place = {name: self._over_the_grid(name) for name in ["excess", *self._variables]}
        table, places = np.unique(np.hstack([*by_place.values()]), axis=0, return_index=True)
        self._table, self._places = table[table[:, 0] >= 0].T, places[table[:, 0] >= 0]
        self._rows = {name: rows[self._places] for name, rows in by_place.items()}
        self._seeds = np.full(self._table.shape[1], min(FIRST_ROUND, self._cap))
        self._likely = np.full(len(self._seeds), self._cap)
        self._stopped = np.zeros(len(self._seeds), dtype=bool)

    def advance(self, records: Records, rows: slice) -> None:
        """Take the points in these rows to the first round that they lack, or to their last."""
        for point in self._points(rows):
            own = self._table[:, point][self._table[:, point] >= 0]
            while not self._stopped[point]:
                seeds = self._seeds[point]
                if (records.status[own, :seeds] == Status.NOT_RUN).any():
                    break
                needed = self._needed(records, point) if seeds < self._cap else seeds
                self._stopped[point] = needed <= seeds
                self._seeds[point] = seeds if needed <= seeds else self._after(seeds)
                while seeds < min(needed, self._cap):
                    seeds = self._after(seeds)
                self._likely[point] = seeds

    def seeds(self, rows: slice) -> np.ndarray:
        """The seeds that each row needs so far."""
        return self._by_row(self._seeds, rows)

    def likely_seeds(self, rows: slice) -> np.ndarray:
        """The seeds that each row is likely to need in the end: the cap, before its first round."""
        return self._by_row(self._likely, rows)

    def drop_unneeded(self, records: Records) -> None:
        """Give the status NOT_IN_DESIGN to the seeds past each row's last round."""
        rows = slice(0, len(records.status))
        self.advance(records, rows)
        _drop_past(records, self._by_row(np.where(self._stopped, self._seeds, self._cap), rows))

    def _after(self, seeds: int) -> int:
        return min(next_round(seeds), self._cap)

    def _points(self, rows: slice) -> range:
        return range(*self._table[0].searchsorted([rows.start, rows.stop]))

    def _by_row(self, seeds: np.ndarray, rows: slice) -> np.ndarray:
        points, most = self._points(rows), np.zeros(rows.stop - rows.start, dtype=int)
        table = self._table[:, points]
        each = np.broadcast_to(seeds[points], table.shape)
        np.maximum.at(most, table[table >= 0] - rows.start, each[table >= 0])
        return most

    def _over_the_grid(self, name: str) -> np.ndarray:
        variable, grid = self._layout.variables[name], self._layout.variables["excess"]
        return variable.set_dims({**grid.sizes, **variable.sizes}).values.reshape(grid.size, -1)

    def _needed(self, records: Records, point: int) -> float:
        """The seeds that the point seems to need. They are those that it has, if it can stop."""
        seeds = most = self._seeds[point]
        for outcome in self._watched:
            replications = self._replications(records, point, outcome)
            found = scaled_summary(replications, outcome)
            # A variable may not apply, as a threshold does not to some methods.
            applies = (found.used > 0) | (replications.status >= Status.NOT_RUN).all(axis=-1)
            is_precise = found.meets(self._precision) & (found.used >= FIRST_ROUND / 2)
            if (unmet := applies & ~is_precise).any():
                needed = found.seeds_needed(self._precision) * seeds / np.maximum(found.used, 1)
                most = max(most, seeds + 1, np.nan_to_num(needed[unmet], nan=self._cap).max())
        return most

    def _replications(self, records: Records, point: int, outcome: Outcome) -> Replications:
        """An outcome's values at a point so far, with a row for each point of a curve."""
        seeds = self._seeds[point]

        def read(name: str) -> np.ndarray:
            if name not in self._rows:  # A fact, such as the Bayes threshold.
                return self._over_the_grid(name)[self._places[point], :, None]
            column = int(self._layout.variables[name].attrs["column"])
            return records.values[self._rows[name][point], :seeds, column]

        variable, rows = self._variables[outcome.variable], self._rows[outcome.variable][point]
        values = outcome.values(read)[rows >= 0]
        is_per_rule = "threshold_rule" in self._layout.variables[variable.name].dims
        controls = tuple(
            np.broadcast_to(read(name), values.shape)
            for name, other in self._variables.items()
            if other.role == "control"
            and (is_per_rule or not other.per_rule)
            and self._rows[name][point, 0] >= 0
        )
        planned, status = np.ones(values.shape, bool), records.status[rows[rows >= 0], :seeds]
        parts = np.zeros((1, *values.shape))
        return Replications(outcome.about(variable), values, planned, status, controls, parts)


class Quotas:
    """One round of a search, in which the layout's `QUOTA` gives each point its seeds."""

    def __init__(self, layout: xr.Dataset) -> None:
        self._seeds = np.zeros(layout.sizes["cell"], dtype=int)
        for item in layout.variables.values():
            if "column" in item.attrs:
                sizes = {**layout[QUOTA].sizes, **item.sizes}
                rows, seeds = (it.set_dims(sizes).values for it in (item, layout[QUOTA].variable))
                np.maximum.at(self._seeds, rows[rows >= 0], seeds[rows >= 0])

    def advance(self, records: Records, rows: slice) -> None:
        """The next round is another layout."""

    def seeds(self, rows: slice) -> np.ndarray:
        return self._seeds[rows]

    likely_seeds = seeds

    def drop_unneeded(self, records: Records) -> None:
        _drop_past(records, self._seeds)


def rounds_of(layout: xr.Dataset) -> Rounds | Quotas | None:
    """What says how many seeds each cell gets, unless each gets them all."""
    if "solve" in layout.attrs:
        return Quotas(layout)
    return Rounds(layout) if "precision" in layout.attrs else None


def _drop_past(records: Records, last: np.ndarray) -> None:
    unneeded = np.arange(records.status.shape[1]) >= last[:, None]
    records.values[unneeded], records.message[unneeded] = np.nan, 0
    records.status[unneeded] = Status.NOT_IN_DESIGN
