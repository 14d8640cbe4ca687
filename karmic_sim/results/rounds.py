"""The rounds of `precision`: how many seeds each cell needs.

A cell is looked at only when it has all the seeds of a round, and only those seeds are read. So the
answer depends on the values alone, and not on the workers, on interruptions, or on what else a
store holds. Reading a store finds the same answer again.
"""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING

import numpy as np

from karmic_sim.results.means import Means, estimate
from karmic_sim.results.records import Records, Status

if TYPE_CHECKING:
    import xarray as xr

FIRST_ROUND = 70
"""Fewer seeds would too often stop a cell on an error that is small by chance."""
_GROWTH = 1.25


def next_round(seeds: int) -> int:
    return 10 * math.ceil(_GROWTH * seeds / 10)


def is_precise(found: Means, precision: float) -> np.ndarray:
    """Whether a cell may stop, which it may not on a few values."""
    return found.meets(precision) & (found.used >= FIRST_ROUND / 2)


class Rounds:
    """The state of a layout's *points*: each is a rule's cell, with the measures beside it.

    A point goes on until all the variables in the attribute `watched` are precise there. A measure
    that several points share runs for as long as any of them. Rows are those of `Records`.
    """

    def __init__(self, layout: xr.Dataset) -> None:
        self._precision, self._cap = float(layout.attrs["precision"]), layout.sizes["seed"]
        self._watched = json.loads(layout.attrs["watched"])
        self._layout = {name: item for name, item in layout.items() if "column" in item.attrs}
        grid = layout["excess"].variable
        rows, places = np.unique(grid.values, return_index=True)
        self._rows = {
            name: item.variable.set_dims(grid.sizes).values.flat[places[rows >= 0]]
            for name, item in self._layout.items()
        }
        self._table = np.array(list(self._rows.values()))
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
        """Those that each row needs so far."""
        return self._by_row(self._seeds, rows)

    def likely_seeds(self, rows: slice) -> np.ndarray:
        """Those that each row is expected to need in the end: the cap, before its first round."""
        return self._by_row(self._likely, rows)

    def drop_unneeded(self, records: Records) -> None:
        """Give the status NOT_IN_DESIGN to the seeds past each row's last round."""
        rows = slice(0, len(records.status))
        self.advance(records, rows)
        last = self._by_row(np.where(self._stopped, self._seeds, self._cap), rows)
        unneeded = np.arange(self._cap) >= last[:, None]
        records.values[unneeded], records.message[unneeded] = np.nan, 0
        records.status[unneeded] = Status.NOT_IN_DESIGN

    def _after(self, seeds: int) -> int:
        return min(next_round(seeds), self._cap)

    def _points(self, rows: slice) -> range:
        return range(*self._rows["excess"].searchsorted([rows.start, rows.stop]))

    def _by_row(self, seeds: np.ndarray, rows: slice) -> np.ndarray:
        points, most = self._points(rows), np.zeros(rows.stop - rows.start, dtype=int)
        table = self._table[:, points]
        each = np.broadcast_to(seeds[points], table.shape)
        np.maximum.at(most, table[table >= 0] - rows.start, each[table >= 0])
        return most

    def _needed(self, records: Records, point: int) -> float:
        """The seeds that the point seems to need. They are those that it has, if it can stop."""
        seeds = most = self._seeds[point]

        def values(name: object) -> np.ndarray:
            column = int(self._layout[name].attrs["column"])
            return records.values[self._rows[name][point], :seeds, column]

        for name in self._watched:
            ended_well = records.status[self._rows[name][point], :seeds] < Status.NOT_RUN
            if ended_well.any() and np.isnan(values(name)).all():
                continue  # It does not apply here, as a threshold does not to some methods.
            controls = [
                values(other)
                for other, item in self._layout.items()
                if item.attrs.get("role") == "control"
                and item.ndim <= self._layout[name].ndim
                and self._rows[other][point] >= 0
            ]
            found = estimate(values(name), controls)
            if not is_precise(found, self._precision):
                needed = found.seeds_needed(self._precision) * seeds / max(found.used, 1)
                most = max(most, seeds + 1, np.nan_to_num(needed, nan=self._cap))
        return most
