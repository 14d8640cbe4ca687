"""Which data may lie in the window around each query, a bounded number of pairs at a time.

Coordinates are in rows, and are scaled so that a window is a cube of radius 1. A query's
candidates come in an order that does not depend on the other queries, so neither do its sums.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

PAIRS_IN_CACHE = 2**14
PAIRS_IN_MEMORY = 2**20

TREE_COST = 4
"""A pair found by the tree costs about as much as this many candidates from a slab."""


class Pairs(NamedTuple):
    """Queries that have candidates, how many each has, and those candidates end to end."""

    queries: np.ndarray
    counts: np.ndarray
    data: np.ndarray


class Slab:
    """The data within reach along one coordinate, from a sort."""

    def __init__(self, points: np.ndarray, radius: float, axis: int) -> None:
        self._axis = axis
        self._radius = radius
        self._order = np.argsort(points[axis])
        self._sorted = points[axis][self._order]

    def pairs(self, queries: np.ndarray) -> Iterator[Pairs]:
        along = queries[self._axis]
        first = np.searchsorted(self._sorted, along - self._radius)
        counts = np.searchsorted(self._sorted, along + self._radius, side="right") - first
        for rows in _batches(counts, PAIRS_IN_CACHE):
            sizes = counts[rows]
            ends = np.cumsum(sizes)
            ranks = np.arange(ends[-1]) + np.repeat(first[rows] - ends + sizes, sizes)
            yield Pairs(rows, sizes, self._order[ranks])


class Tree:
    """The data within reach along every coordinate, from a k-d tree."""

    def __init__(self, points: np.ndarray, radius: float) -> None:
        from scipy.spatial import KDTree

        self._radius = radius
        self._tree = KDTree(points.T, balanced_tree=False)

    def pairs(self, queries: np.ndarray) -> Iterator[Pairs]:
        for rows, tree in self._groups(queries, np.arange(queries.shape[1])):
            found = tree.sparse_distance_matrix(
                self._tree, self._radius, p=np.inf, output_type="ndarray"
            )
            data = np.sort(found["i"] << 32 | found["j"]) & (2**32 - 1)
            counts = np.bincount(found["i"], minlength=len(rows))
            ends = np.cumsum(counts)
            for part in _batches(counts, PAIRS_IN_CACHE):
                start = ends[part[0]] - counts[part[0]]
                yield Pairs(rows[part], counts[part], data[start : ends[part[-1]]])

    def _groups(self, queries: np.ndarray, rows: np.ndarray) -> Iterator[tuple]:
        """Trees of nearby queries, each with few enough pairs to hold at once."""
        from scipy.spatial import KDTree

        tree = KDTree(queries[:, rows].T, balanced_tree=False)
        pairs = len(rows) * self._tree.n
        if pairs > PAIRS_IN_MEMORY:
            pairs = tree.count_neighbors(self._tree, self._radius, p=np.inf)
        if pairs <= PAIRS_IN_MEMORY or len(rows) == 1:
            yield rows, tree
            return
        rows = rows[tree.indices]
        counts = self._tree.query_ball_point(
            queries[:, rows].T, self._radius, p=np.inf, return_length=True
        )
        for part in _batches(counts, PAIRS_IN_MEMORY):
            yield rows[part], KDTree(queries[:, rows[part]].T, balanced_tree=False)


def search_for(points: np.ndarray) -> Slab | Tree:
    """The cheaper search for these data, judged on a few of them."""
    dim, size = points.shape
    # Scaling rounds, and a candidate too many only gets a weight of 0.
    radius = 1 + 1e-9 + 8 * float(np.spacing(np.abs(points).max()))
    if dim == 1:
        return Slab(points, radius, 0)
    probes, others = points[:, :: size // 16 + 1], points[:, 1 :: size // 512 + 1]
    near = np.abs(probes[:, :, None] - others[:, None, :]) <= radius
    in_slab = near.sum(axis=(1, 2))
    if in_slab.min() <= TREE_COST * near.all(axis=0).sum():
        return Slab(points, radius, int(in_slab.argmin()))
    return Tree(points, radius)


def _batches(counts: np.ndarray, limit: int) -> list[np.ndarray]:
    """The positions of the positive counts, in runs whose total passes `limit` by one at most."""
    rows = np.flatnonzero(counts)
    if not len(rows):
        return []
    batch = (np.cumsum(counts[rows]) - counts[rows]) // limit
    return np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
