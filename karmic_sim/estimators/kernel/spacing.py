"""Where a grid's nodes go: their spacing follows the bandwidth, and their extent the data."""

import math

import numpy as np

from karmic_sim.estimators.kernel.axes import Axis, EvenAxis, LevelAxis, few_levels
from karmic_sim.estimators.kernel.exact import ExactSmoother

COARSEST = 3.5
"""Nodes in a standard deviation of the kernel, at least; twice that from degree 2."""

FINEST = 32.0
"""Nodes in a standard deviation of the kernel, where they are cheap."""

CHEAP_NODES = {1: 2**12, 2: 2**14}
"""By dimension: a grid this small costs less than the predictions of one replication."""

LEAST_NODES = 128
"""Nodes across the data, however wide the bandwidth."""

TAILS = (0.0, 0.001, 0.01, 0.05)
"""Shares of the data that may be left off each end, to keep the grid within its budget."""


def lay_out(data: ExactSmoother) -> list[Axis] | None:
    """The axes of a grid for these data, or None when a fine enough one would be too large."""
    dim, size = data.points.shape
    if dim not in CHEAP_NODES:
        return None
    budget = min(max(2**17, 8 * size), 2**21) if dim == 2 else min(max(2**13, 2 * size), 2**20)
    levels = [few_levels(column) for column in data.points]
    even = np.array([found is None for found in levels])
    deviation = math.sqrt(data.kernel.variance)

    for tail in TAILS:
        low, high = data.low, data.high
        if tail:
            low, high = np.quantile(data.points, [tail, 1 - tail], axis=1)
        widths = ((high - low) / (deviation * data.bandwidth))[even]
        if not np.all(widths > 1e-12):
            return None
        cheap = CHEAP_NODES[max(len(widths), 1)] / widths.prod()
        density = min(cheap ** (1 / max(len(widths), 1)), FINEST)
        density = max(density, COARSEST * (1 if data.degree < 2 else 2))
        axes: list[Axis] = [
            _even_axis(data, axis, low[axis], high[axis], density / deviation)
            if found is None
            else LevelAxis(found, data.bandwidth[axis])
            for axis, found in enumerate(levels)
        ]
        if math.prod(axis.size for axis in axes) <= budget:
            return axes
    return None


def _even_axis(data: ExactSmoother, axis: int, low: float, high: float, wanted: float) -> EvenAxis:
    bandwidth = float(data.bandwidth[axis])
    resolution = math.ceil(max(wanted, LEAST_NODES * bandwidth / (high - low)))
    step = bandwidth / resolution
    inner = math.ceil((high - low) / step)
    # New points fall a few gaps outside the range of a sample, and should still meet the grid.
    margin = 2 + min(math.ceil(8 * inner / len(data.y)), resolution // 2)

    def end(overhang: float) -> tuple[int, int]:
        """The nodes to add at one end, and how many of them are blind."""
        window = math.ceil(data.kernel.reach * resolution) + 2
        if overhang / step <= window:
            return math.ceil(overhang / step) + margin, 1
        return window, window

    before, blind_before = end(low - data.low[axis])
    after, blind_after = end(data.high[axis] - high)
    return EvenAxis(
        start=low - before * step,
        size=before + inner + after + 1,
        bandwidth=bandwidth,
        resolution=resolution,
        blind=(blind_before, blind_after),
    )
