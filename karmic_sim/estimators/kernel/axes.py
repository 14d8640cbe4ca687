"""The nodes of a grid along one coordinate, and kernel sums over them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from karmic_sim.estimators.kernel.weights import Kernel

BLOCK = 16
MOST_LEVELS = 256


@dataclass(frozen=True)
class EvenAxis:
    """Evenly spaced nodes. A value is shared between the two around it, by its nearness."""

    start: float
    size: int
    bandwidth: float
    resolution: int
    """Nodes in a bandwidth."""
    blind: tuple[int, int]
    """How many nodes at each end must not be used: the last, and any that miss data beyond it."""

    @property
    def spacing(self) -> float:
        """The distance between nodes, in bandwidths."""
        return 1 / self.resolution

    def locate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The node below each value, and the share of the next. Outliers land on blind nodes."""
        with np.errstate(over="ignore"):
            position = values - self.start
            position *= self.resolution / self.bandwidth
        np.clip(position, 0, self.size - 1.5, out=position)
        below = np.floor(position)
        position -= below
        return below.astype(np.intp), position

    def sums(self, masses: np.ndarray, kernel: Kernel, top: int) -> list[np.ndarray]:
        """Σ K(u)·uᵃ·mass along the first axis, at every node, for a = 0 to `top`."""
        radius = min(self.size - 1, math.ceil(kernel.reach * self.resolution))
        offsets = np.arange(-radius, radius + 1) / self.resolution
        taps = kernel.weight(offsets / _narrowing(kernel, self.resolution))
        if masses.ndim == 1:
            padded = np.zeros(self.size + 2 * radius)
            padded[radius : radius + self.size] = masses
            return [np.correlate(padded, taps * offsets**power) for power in range(top + 1)]

        # A band matrix times blocks of rows is several times faster than a filter or an FFT, and
        # unlike an FFT it leaves an empty window exactly empty.
        padded = np.zeros((math.ceil(self.size / BLOCK) * BLOCK + 2 * radius, masses.shape[1]))
        padded[radius : radius + self.size] = masses
        blocks = sliding_window_view(padded, BLOCK + 2 * radius, axis=0)[::BLOCK].swapaxes(1, 2)
        rows = np.arange(BLOCK)[:, None]
        band = np.zeros((BLOCK, BLOCK + 2 * radius))
        result = []
        for power in range(top + 1):
            band[rows, rows + np.arange(len(taps))] = taps * offsets**power
            result.append((band @ blocks).reshape(-1, masses.shape[1])[: self.size])
        return result


@dataclass(frozen=True, eq=False)
class LevelAxis:
    """A node at each value of a column that takes only a few, and a blind one for all others.

    Sharing tied values between even nodes would make a singular local design look regular.
    """

    levels: np.ndarray
    bandwidth: float

    spacing = 0.0
    blind = (0, 1)

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    def locate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The node of each value. Nothing is shared with the next."""
        node = np.searchsorted(self.levels, values)
        node[self.levels.take(node, mode="clip") != values] = len(self.levels)
        return node, None

    def sums(self, masses: np.ndarray, kernel: Kernel, top: int) -> list[np.ndarray]:
        """Σ K(u)·uᵃ·mass along the first axis, at every node, for a = 0 to `top`."""
        offsets = np.pad((self.levels - self.levels[:, None]) / self.bandwidth, (0, 1))
        weights = kernel.weight(offsets)
        return [(weights * offsets**power) @ masses for power in range(top + 1)]


Axis = EvenAxis | LevelAxis


def few_levels(column: np.ndarray) -> np.ndarray | None:
    """The distinct values, if they are few and heavily tied."""
    most = min(MOST_LEVELS, len(column) // 4)
    # A glance at the first rows spares a continuous column the sort.
    if len(np.unique(column[: 2 * MOST_LEVELS])) > most:
        return None
    levels = np.unique(column)
    return levels if len(levels) <= most else None


@lru_cache(maxsize=256)
def _narrowing(kernel: Kernel, resolution: int) -> float:
    """The factor on the bandwidth that undoes the grid's own smoothing.

    Binning and interpolation each add a sixth of the squared spacing to the kernel's variance.
    Left in, that lowers the variance of the estimate, and so biases the mean excess.
    """
    if resolution > 1024:
        return 1.0
    radius = math.ceil(kernel.reach * resolution)
    offsets = np.arange(-radius, radius + 1) / resolution
    wanted = kernel.variance - 1 / (3 * resolution**2)
    factor = 1.0
    for _ in range(20):
        factor *= math.sqrt(
            wanted / np.average(offsets**2, weights=kernel.weight(offsets / factor))
        )
    return factor
