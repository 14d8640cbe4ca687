"""The bandwidth with the least leave-one-out squared error."""

from functools import cache

import numpy as np

from karmic_sim.estimators.kernel.smoother import Smoother
from karmic_sim.estimators.kernel.weights import Kernel

WIDEST = 8.0
"""The kernel's standard deviation, over the data's, at which the fit is all but global."""

HALVINGS = 20

PATIENCE = 200
"""The search ends once narrowing has cost the error of this many parameters, and gained nothing.

Stopping at the first rise would miss a signal that only a narrower window resolves.
"""

MOST_ROWS_WITHOUT_GRID = 2000


def cross_validate(points: np.ndarray, y: np.ndarray, kernel: Kernel, degree: int) -> np.ndarray:
    """One bandwidth for each coordinate, a common multiple of its spread. None is constant."""
    dim, size = points.shape
    unit = _spread(points) / np.sqrt(kernel.variance)
    shrinkage = 1.0
    if dim > 2 and size > MOST_ROWS_WITHOUT_GRID:
        # A fixed draw, since every k-th row could follow a pattern in the rows' order.
        rows = np.random.default_rng(0).choice(size, MOST_ROWS_WITHOUT_GRID, replace=False)
        points, y = points[:, rows], y[rows]
        order_of_bias = 2 * (degree // 2 + 1)
        shrinkage = (len(y) / size) ** (1 / (2 * order_of_bias + dim))

    @cache
    def error(halvings: float) -> float:
        smoother = Smoother(points, y, WIDEST * 0.5**halvings * unit, kernel, degree)
        predicted = np.clip(smoother.leave_one_out(), y.min(), y.max())
        return float(np.mean((y - predicted) ** 2))

    best = 0.0
    for halvings in range(1, HALVINGS + 1):
        if error(halvings) < error(best):
            best = halvings
        elif error(halvings) > error(best) * (1 + PATIENCE / len(y)):
            break
    for step in (1 / 2, 1 / 4, 1 / 8):
        best = min((best, max(best - step, 0), best + step), key=error)
    return WIDEST * 0.5**best * unit * shrinkage


def _spread(points: np.ndarray) -> np.ndarray:
    """Standard deviations, or what the quartiles imply where outliers make that smaller."""
    extent = np.ptp(points, axis=1)
    deviation = extent * np.std(points / extent[:, None], axis=1)
    lower, upper = np.quantile(points, [0.25, 0.75], axis=1)
    return np.where(upper > lower, np.minimum(deviation, (upper - lower) / 1.349), deviation)
