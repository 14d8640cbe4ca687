"""Local polynomial regression in one or two dimensions, by binning and interpolation."""

import math
from collections.abc import Iterator

import numpy as np

from karmic_sim.estimators.kernel.axes import Axis
from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.least_squares import LocalFits, Sums, solve
from karmic_sim.estimators.kernel.spacing import lay_out

ROWS_IN_CACHE = 2**14

LEVERAGE_PER_NODE = 0.09
"""The highest trusted leverage, for each node in a standard deviation of the kernel.

Binning errs in a weight by a share of the spacing, and leverage carries that into the fit.
"""

MOST_LEVERAGE = 1.0

MOST_BEND = 0.08
"""The largest trusted second difference, over the range of y. Interpolation errs by an eighth."""


class Grid:
    """Fits at the nodes, from linearly binned data.

    A node whose fit the binning may have distorted holds NaN, and so does all that is
    interpolated from it. The data alone decide which those are, so a prediction never depends on
    the others. Unless `careful`, only sparse data count as a distortion, which is enough to rank
    bandwidths.
    """

    def __init__(self, data: ExactSmoother, axes: list[Axis], *, careful: bool = True) -> None:
        self._data, self._axes = data, axes
        self._shape = tuple(axis.size for axis in axes)
        self._strides = [math.prod(self._shape[k + 1 :]) for k in range(len(axes))]
        counts, totals = self._bin()
        moments, responses = self._sums(counts, 2 * data.degree), self._sums(totals, data.degree)
        fits = solve(moments, responses, len(axes), data.degree)
        trusted = self._dense(fits) & self._regular(fits) if careful else self._dense(fits)
        self._values = np.where(trusted, fits.value, np.nan).ravel()
        self._leverage = np.where(trusted, fits.leverage, np.nan).ravel()

    def predict(self, queries: np.ndarray) -> np.ndarray:
        """The fit at each query: from the nodes where they are trusted, and elsewhere exactly."""
        values = self.interpolate(queries)
        if len(rows := np.flatnonzero(np.isnan(values))):
            values[rows] = self._data.predict(queries[:, rows])
        return values

    def interpolate(self, queries: np.ndarray) -> np.ndarray:
        """The fit at each query, or NaN."""
        return self._look_up(self._values, queries)

    def leave_one_out(self) -> np.ndarray:
        """The fit at each datum from all the others, or NaN."""
        points, y = self._data.points, self._data.y
        leverage = self._look_up(self._leverage, points)
        # Near 1, the division would magnify the error of the grid.
        leverage[leverage > 0.25] = np.nan
        return (self.interpolate(points) - leverage * y) / (1 - leverage)

    def _cells(
        self, points: np.ndarray, step: int
    ) -> Iterator[tuple[slice, np.ndarray, list[tuple[int, np.ndarray]]]]:
        """For runs of points: the lowest node of each, and its share of the next on each axis."""
        for start in range(0, points.shape[1], step):
            rows = slice(start, start + step)
            nodes, shares = [], []
            for axis, stride, column in zip(self._axes, self._strides, points, strict=True):
                node, share = axis.locate(column[rows])
                nodes.append(node if stride == 1 else node * stride)
                if share is not None:
                    shares.append((stride, share))
            yield rows, sum(nodes[1:], nodes[0]), shares

    def _bin(self) -> tuple[np.ndarray, np.ndarray]:
        size = math.prod(self._shape)
        counts, totals = np.zeros(size), np.zeros(size)
        for rows, node, shares in self._cells(self._data.points, max(ROWS_IN_CACHE, size)):
            counts += _spread(node, None, shares, size)
            totals += _spread(node, self._data.y[rows], shares, size)
        return counts.reshape(self._shape), totals.reshape(self._shape)

    def _sums(self, masses: np.ndarray, top: int) -> Sums:
        """The kernel is a product, so the axes are summed in turn."""
        kernel = self._data.kernel
        last = self._axes[-1].sums(masses.T, kernel, top)
        if len(self._axes) == 1:
            return {(0,) * power: sums for power, sums in enumerate(last)}
        return {
            (0,) * first + (1,) * second: sums
            for second, partial in enumerate(last)
            for first, sums in enumerate(self._axes[0].sums(partial.T, kernel, top - second))
        }

    def _dense(self, fits: LocalFits) -> np.ndarray:
        """The nodes whose windows were binned whole, and hold enough data."""
        dense = fits.degree >= 0
        if spacing := max(axis.spacing for axis in self._axes):
            nodes = math.sqrt(self._data.kernel.variance) / spacing
            dense &= fits.leverage <= min(LEVERAGE_PER_NODE * nodes, MOST_LEVERAGE)
        for k, axis in enumerate(self._axes):
            along = dense.swapaxes(0, k)
            along[: axis.blind[0]] = False
            along[axis.size - axis.blind[1] :] = False
        return dense

    def _regular(self, fits: LocalFits) -> np.ndarray:
        """The nodes where the fit bends gently, and owes no term to the spread of binning."""
        regular = np.ones(self._shape, dtype=bool)
        most_bend = MOST_BEND * np.ptp(self._data.y)
        for k, axis in enumerate(self._axes):
            if not axis.spacing:
                continue
            bend = np.diff(fits.value.swapaxes(0, k), 2, axis=0)
            regular.swapaxes(0, k)[1:-1] &= np.abs(bend) <= most_bend
            for term, pivot in fits.pivots.items():
                if k in term:
                    parent = term[: term.index(k)] + term[term.index(k) + 1 :]
                    least = 2 * len(term) * axis.spacing**2 * fits.pivots[parent]
                    regular &= (pivot >= least) | (fits.degree < len(term))
        return regular

    def _look_up(self, table: np.ndarray, queries: np.ndarray) -> np.ndarray:
        out = np.empty(queries.shape[1])
        for rows, node, shares in self._cells(queries, ROWS_IN_CACHE):
            out[rows] = _blend(table, node, shares)
        return out


def quickest(data: ExactSmoother) -> Grid | ExactSmoother:
    """A grid over the data if a fine enough one is small, and otherwise the exact smoother."""
    axes = lay_out(data)
    return Grid(data, axes) if axes else data


def _spread(
    node: np.ndarray, mass: np.ndarray | None, shares: list[tuple[int, np.ndarray]], size: int
) -> np.ndarray:
    """The mass at each node, once every point's is shared among the corners of its cell."""
    if not shares:
        return np.bincount(node, mass, size).astype(float, copy=False)
    (stride, share), *others = shares
    result = _spread(node, mass, others, size)
    moved = _spread(node, share if mass is None else mass * share, others, size)
    result -= moved
    result[stride:] += moved[:-stride]
    return result


def _blend(table: np.ndarray, node: np.ndarray, shares: list[tuple[int, np.ndarray]]) -> np.ndarray:
    """Linear interpolation between the corners of each point's cell."""
    if not shares:
        return table.take(node, mode="clip")
    (stride, share), *others = shares
    below, result = _blend(table, node, others), _blend(table[stride:], node, others)
    result -= below
    result *= share
    result += below
    return result
