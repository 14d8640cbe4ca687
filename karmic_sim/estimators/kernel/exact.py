"""Local polynomial regression by its definition, in any dimension."""

from functools import cached_property

import numpy as np

from karmic_sim.estimators.kernel.least_squares import Sums, Term, solve, terms
from karmic_sim.estimators.kernel.neighbours import Neighbours
from karmic_sim.estimators.kernel.weights import Kernel

NUMBERS_IN_MEMORY = 2**22


class ExactSmoother:
    """One weighted least-squares fit for each query. All coordinates are in rows."""

    def __init__(
        self, points: np.ndarray, y: np.ndarray, bandwidth: np.ndarray, kernel: Kernel, degree: int
    ) -> None:
        self.points = points
        self.y = y
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.degree = degree
        self.low = points.min(axis=1)
        self.high = points.max(axis=1)

    def predict(self, queries: np.ndarray) -> np.ndarray:
        """The fit at each query; the sample mean where the window is empty."""
        return self._fit(queries, None, np.full(queries.shape[1], self.y.mean()))

    def leave_one_out(self, rows: np.ndarray) -> np.ndarray:
        """The fit at each of these data, from all the others."""
        means = (self.y.sum() - self.y[rows]) / (len(self.y) - 1)
        return self._fit(self.points[:, rows], rows, means)

    def pairs_around(self, rows: np.ndarray) -> float:
        """About how many pairs the fits at these data would take."""
        probes = self.points[:, rows[:: len(rows) // 64 + 1]]
        found = sum(len(pairs.data) for pairs in self._search.pairs(self._in_windows(probes)))
        return found * len(rows) / probes.shape[1]

    @cached_property
    def _search(self) -> Neighbours:
        return Neighbours(self._in_windows(self.points))

    def _in_windows(self, points: np.ndarray) -> np.ndarray:
        return (points - self.low[:, None]) / (self.kernel.reach * self.bandwidth[:, None])

    def _fit(self, queries: np.ndarray, omit: np.ndarray | None, out: np.ndarray) -> np.ndarray:
        dim = len(self.points)
        # Leaving out the distant queries also keeps huge ones from overflowing.
        reach = self.kernel.reach * self.bandwidth
        inside = (queries >= (self.low - reach)[:, None]) & (
            queries <= (self.high + reach)[:, None]
        )
        near = np.flatnonzero(inside.all(axis=0))
        step = min(2**15, NUMBERS_IN_MEMORY // len(terms(dim, self.degree)) ** 2)
        for start in range(0, len(near), step):
            rows = near[start : start + step]
            sums = self._sums(queries[:, rows], None if omit is None else omit[rows])
            fits = solve(*sums, dim, self.degree)
            out[rows] = np.where(fits.degree < 0, out[rows], fits.value)
        return out

    def _sums(self, queries: np.ndarray, omit: np.ndarray | None) -> tuple[Sums, Sums]:
        dim, size = queries.shape
        moments = {term: np.zeros(size) for term in terms(dim, 2 * self.degree)}
        responses = {term: np.zeros(size) for term in terms(dim, self.degree)}
        for rows, counts, data in self._search.pairs(self._in_windows(queries)):
            offsets = [
                (column.take(data) - np.repeat(at[rows], counts)) / width
                for column, at, width in zip(self.points, queries, self.bandwidth, strict=True)
            ]
            weights = self.kernel.weight(offsets[0])
            for offset in offsets[1:]:
                weights *= self.kernel.weight(offset)
            if omit is not None:
                weights[data == np.repeat(omit[rows], counts)] = 0.0
            starts = np.cumsum(counts) - counts
            _add_up(moments, (), weights, offsets, rows, starts)
            _add_up(responses, (), weights * self.y.take(data), offsets, rows, starts)
        return moments, responses


def _add_up(
    sums: Sums,
    term: Term,
    summands: np.ndarray,
    offsets: list[np.ndarray],
    rows: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Fill in the sum of `term` and those of its multiples, at one product each."""
    sums[term][rows] = np.add.reduceat(summands, starts)
    for axis in range(term[-1] if term else 0, len(offsets)):
        if (*term, axis) in sums:
            _add_up(sums, (*term, axis), summands * offsets[axis], offsets, rows, starts)
