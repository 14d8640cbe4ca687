"""Which data may lie in the window around each query, a bounded number of pairs at a time.

Coordinates are in rows, scaled so that a window is a cube of radius 1. A query's candidates, and
their order, do not depend on the other queries, so its sums are the same to the last bit.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

PAIRS_IN_CACHE = 2**14
PAIRS_IN_MEMORY = 2**20

HISTOGRAM_AXES = 6
HISTOGRAM_CELLS = 2**15

TREE_COST = 4
"""A pair found by the tree costs about as much as this many candidates from a slab."""


class Pairs(NamedTuple):
    """Queries that have candidates, how many each has, and those candidates end to end."""

    queries: np.ndarray
    counts: np.ndarray
    data: np.ndarray


class Neighbours:
    """Takes, for each query, the cheaper of two searches.

    One finds the data within reach along every coordinate, from a k-d tree. The other takes the
    whole slab within reach along one, from a sort.
    """

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        # Scaling rounds, and a candidate too many only gets a weight of 0.
        self._radius = 1 + 1e-9 + 8 * float(np.spacing(np.abs(points).max()))
        self._histogram = _Histogram(points, self._radius) if len(points) > 1 else None
        self._axis = self._histogram.longest if self._histogram else 0

    def pairs(self, queries: np.ndarray) -> Iterator[Pairs]:
        """Every datum in each query's window, and perhaps others."""
        if self._histogram is None:
            yield from self._from_slab(queries, np.arange(queries.shape[1]))
            return
        cells = self._histogram.cells(queries)
        in_cube, in_slab = self._histogram.bounds(cells)
        by_tree = in_slab > TREE_COST * in_cube
        yield from self._from_slab(queries, np.flatnonzero(~by_tree & (in_cube > 0)))
        rows = np.flatnonzero(by_tree)
        rows = rows[np.argsort(cells[rows])]
        for group in _batches(in_cube[rows], PAIRS_IN_MEMORY):
            yield from self._from_tree(queries, rows[group])

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self._points[self._axis])
        return order, self._points[self._axis][order]

    @cached_property
    def _tree(self) -> Any:
        return _tree_of(self._points)

    def _from_slab(self, queries: np.ndarray, rows: np.ndarray) -> Iterator[Pairs]:
        if not len(rows):
            return
        order, values = self._sorted
        along = queries[self._axis][rows]
        first = np.searchsorted(values, along - self._radius)
        counts = np.searchsorted(values, along + self._radius, side="right") - first
        for part in _batches(counts, PAIRS_IN_CACHE):
            sizes = counts[part]
            ends = np.cumsum(sizes)
            ranks = np.arange(ends[-1]) + np.repeat(first[part] - ends + sizes, sizes)
            yield Pairs(rows[part], sizes, order[ranks])

    def _from_tree(self, queries: np.ndarray, rows: np.ndarray) -> Iterator[Pairs]:
        found = _tree_of(queries[:, rows]).sparse_distance_matrix(
            self._tree, self._radius, p=np.inf, output_type="ndarray"
        )
        data = np.sort(found["i"] << 32 | found["j"]) & (2**32 - 1)
        counts = np.bincount(found["i"], minlength=len(rows))
        ends = np.cumsum(counts)
        for part in _batches(counts, PAIRS_IN_CACHE):
            start = ends[part[0]] - counts[part[0]]
            yield Pairs(rows[part], counts[part], data[start : ends[part[-1]]])


class _Histogram:
    """Upper bounds on the data near a point. Counting them would cost as much as finding them.

    A cell is at least a radius wide, and those at the edges stretch to infinity.
    """

    def __init__(self, points: np.ndarray, radius: float) -> None:
        sample = np.sort(points[:HISTOGRAM_AXES, :: points.shape[1] // 512 + 1], axis=1)
        tail = sample.shape[1] // 100
        self._start = sample[:, [tail]]
        extent = sample[:, [-1 - tail]] - self._start
        self._side = np.maximum(extent / HISTOGRAM_CELLS ** (1 / len(sample)), radius)
        self._last = np.floor(extent / self._side)
        self._shape = tuple(self._last.ravel().astype(int) + 1)
        self.longest = int(extent.argmax())

        counts = np.bincount(self.cells(points), minlength=math.prod(self._shape))
        counts = counts.reshape(self._shape)
        others = tuple(axis for axis in range(counts.ndim) if axis != self.longest)
        in_slab = _with_neighbours(counts.sum(axis=others, keepdims=True))
        self._in_slab = np.broadcast_to(in_slab, self._shape).ravel()
        self._in_cube = _with_neighbours(counts).ravel()

    def cells(self, points: np.ndarray) -> np.ndarray:
        position = np.clip((points[:HISTOGRAM_AXES] - self._start) / self._side, 0, self._last)
        return np.ravel_multi_index(tuple(position.astype(np.intp)), self._shape)

    def bounds(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds for the window, and for the slab along the longest coordinate."""
        return self._in_cube[cells], self._in_slab[cells]


def _with_neighbours(counts: np.ndarray) -> np.ndarray:
    for axis in range(counts.ndim):
        own = counts.swapaxes(0, axis)
        total = own.copy()
        total[1:] += own[:-1]
        total[:-1] += own[1:]
        counts = total.swapaxes(0, axis)
    return counts


def _tree_of(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points.T, balanced_tree=False)


def _batches(counts: np.ndarray, limit: int) -> list[np.ndarray]:
    """The positions of the positive counts, in runs whose total passes `limit` by one at most."""
    rows = np.flatnonzero(counts)
    if not len(rows):
        return []
    batch = (np.cumsum(counts[rows]) - counts[rows]) // limit
    return np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
