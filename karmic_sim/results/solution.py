"""The answer in each setting, from the replications so far; or why there is none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import special

from karmic_sim.base.errors import unknown
from karmic_sim.results.crossing import Crossing, Means, crossing
from karmic_sim.results.means import moments
from karmic_sim.results.outcome import SHARE
from karmic_sim.results.quantiles import quantile
from karmic_sim.results.replications import MOST_MISSING, Replications
from karmic_sim.results.rounds import QUOTA
from karmic_sim.results.search import Search
from karmic_sim.results.view import Cells, Labels, Results

LEAST_REPLICATIONS = 500
"""With fewer, the points lie too far from the answer to be joined by a line."""
_CLEAR = 3.5
"""So many standard errors show on which side of the target a value is, among many looks."""

State = Literal["found", "rough", "undecided", "beyond", "turns", "missing"]
"""Only "found" and "rough" have a number. More replications may help "rough" and "undecided"."""


@dataclass(frozen=True)
class Solution:
    """One setting. Its cells are the values tried, in order, of the outcome as a mean."""

    results: Results
    search: Search
    cells: Cells
    target: float

    @property
    def labels(self) -> Labels:
        return {dim: at for dim, at in self.cells.labels()[0].items() if dim != self.search.along}

    @cached_property
    def tried(self) -> np.ndarray:
        return self.cells.index.get_level_values(self.search.along).to_numpy()

    @cached_property
    def planned(self) -> np.ndarray:
        return self.cells.replications.planned.sum(axis=-1)

    @cached_property
    def is_usable(self) -> np.ndarray:
        """Which values have a finite mean of nearly all their replications.

        A few replications may lack more than their share by chance, so they get some room.
        """
        found = self.cells.replications.summary
        chance = special.bdtrc(self.planned - found.used - 1, self.planned, MOST_MISSING)
        return np.isfinite(found.mean + found.error) & ~(chance < 0.01)

    @cached_property
    def state(self) -> State:
        if self.is_usable.sum() < 2:
            return "missing"
        sides = self._sides[self._sides != 0]
        if np.count_nonzero(np.diff(sides)) > 1:
            return "turns"
        if self._sides.all() and len({*sides}) == 1:
            if self.has_a_turn:
                return "turns"
            return "beyond" if self.is_usable[self.nearer_end] else "missing"
        if self.missing_share > MOST_MISSING and self._is_tried_enough:
            return "missing"
        if not np.isfinite(self.limits).all() or self.missing_share > MOST_MISSING:
            return "undecided"
        if (
            not self.means.at[0] - self.fit.error
            <= self.fit.at
            <= self.means.at[-1] + self.fit.error
        ):
            return "undecided"
        reach = np.abs(self.search.value([self.fit.low, self.fit.high]) - self.value).max()
        is_precise = reach <= self.search.precision * abs(self.value)
        return "found" if is_precise and self._is_tried_enough else "rough"

    @property
    def has_number(self) -> bool:
        return self.state in ("found", "rough")

    @property
    def value(self) -> float:
        return float(self.search.value(self.fit.at))

    @cached_property
    def limits(self) -> np.ndarray:
        """With the error of the law's reference sample, which more seeds do not lower."""
        shared = np.interp(self.fit.at, self.means.at, self._replications.shared_error)
        margin = special.ndtri(0.975) * shared / abs(self.fit.slope or math.nan)
        steps = np.hypot(np.array([self.fit.low, self.fit.high]) - self.fit.at, margin)
        return self.search.value(self.fit.at + steps * [-1, 1])

    @cached_property
    def fit(self) -> Crossing:
        return crossing(self.means)

    @property
    def nearer_end(self) -> int:
        """0 if the first usable value is the nearer to the target, and −1 if the last is."""
        gaps = self.means.value
        if self.cells.outcome.within is not None:
            gaps = quantile(self._depths, 1 - self.target)
        return 0 if abs(gaps[0]) < abs(gaps[-1]) else -1

    @property
    def is_flat(self) -> bool:
        """Whether the two ends differ by no more than their errors."""
        means, errors, _ = moments(self._depths[[0, -1]])
        return bool(np.ptp(means) <= errors.sum() + 1e-9 * np.abs(means).max())

    @property
    def is_cut_short(self) -> bool:
        """Whether the design leaves out a value that the search asked for."""
        if QUOTA not in self.results.data:
            return False
        quota = self.results.data[QUOTA]
        own = quota.sel({dim: at for dim, at in self.labels.items() if dim in quota.dims})
        return int((own > 0).sum()) > len(self.tried)

    @cached_property
    def _depths(self) -> np.ndarray:
        """The usable values. For a share, how far inside its range each lies: 0 or 1 says less."""
        outcome = self.cells.outcome
        values = outcome.errors(partial(self.results.read_at, self.cells))[self.is_usable]
        if outcome.within is None:
            return values
        low, high = np.array(outcome.within, dtype=float)
        return np.fmin(values - low, high - values)

    @property
    def unclear(self) -> np.ndarray:
        """The values that are not clearly on one side of the target."""
        return self.tried[self.is_usable][self._sides == 0]

    @cached_property
    def has_a_turn(self) -> bool:
        """Whether the outcome clearly rises somewhere, and clearly falls somewhere else."""
        least, most = (self.means.value + side * _CLEAR * self.means.error for side in (-1, 1))
        rises, falls = least > np.minimum.accumulate(most), most < np.maximum.accumulate(least)
        return bool(rises.any() and falls.any())

    @cached_property
    def missing_share(self) -> float:
        """Of the replications near the answer: within its limits, or next to them."""
        places, at = self.search.place(self.tried), self.fit.at
        first, last = places.searchsorted([at - 2 * self.fit.error, at + 2 * self.fit.error])
        near = slice(max(first - 1, 0), last + 1)
        values = np.where(self.cells.replications.planned, self.cells.replications.values, np.nan)
        return float(1 - np.isfinite(values[near]).sum() / self.planned[near].sum())

    @cached_property
    def means(self) -> Means:
        """The usable means, less the target.

        Values of a model's parameter share their samples, so their means are correlated.
        """
        own = self._replications
        mean, error, used, *_ = own.summary
        if own.about.summary == SHARE:
            error = np.maximum(error, 1 / used)  # A share of 0 or 1 is not certain.
        correlation = np.eye(len(mean))
        if self.search.along != "n":
            steps = np.where(own.has_value, own.values - mean[:, None], 0)
            steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-300)
            correlation = np.where(correlation, 1, steps @ steps.T)
        places = self.search.place(self.tried[self.is_usable])
        return Means(places, mean - self.target, correlation * np.outer(error, error), used)

    @cached_property
    def _replications(self) -> Replications:
        replications = self.cells.replications
        return replications if self.is_usable.all() else replications[self.is_usable]

    @cached_property
    def _sides(self) -> np.ndarray:
        """1 or −1 where a value is clearly above or below the target, and else 0."""
        means = self.means
        clear = -special.stdtrit(means.used - 1.0, special.ndtr(-_CLEAR))
        error = means.error
        if self._replications.about.summary == SHARE:
            error = np.sqrt(self.target * (1 - self.target) / means.used)
        return np.sign(means.value) * (np.abs(means.value) > clear * error)

    @property
    def _is_tried_enough(self) -> bool:
        return bool(self.planned.sum() >= LEAST_REPLICATIONS)


def solutions(results: Results, search: Search) -> Iterator[Solution]:
    """One for each setting of the other dimensions to which the outcome applies."""
    outcome, target = search.as_a_mean(results.about(search.outcome))
    cells = results.cells(outcome)
    if search.along not in cells.positions:
        raise unknown(f"dimension of {outcome.variable}:", search.along, cells.positions)
    cells = cells[np.flatnonzero(cells.replications.planned.any(axis=-1))]
    settings, values = cells.groups(search.along), cells.index.get_level_values(search.along)
    for setting in np.unique(settings):
        rows = np.flatnonzero(settings == setting)
        yield Solution(results, search, cells[rows[values[rows].argsort()]], target)
