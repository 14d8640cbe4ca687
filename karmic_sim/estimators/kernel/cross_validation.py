"""The bandwidth with the least leave-one-out squared error."""

from functools import cache

import numpy as np

from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.grid import Grid
from karmic_sim.estimators.kernel.spacing import lay_out
from karmic_sim.estimators.kernel.weights import Kernel

WIDEST = 4.0
"""The kernel's standard deviation, over the data's, at which the fit is all but global."""

HALVINGS = 20

PATIENCE = 200
"""The search goes on until the data span this many windows, and until narrowing has cost the
error of as many parameters. Stopping at the first rise would miss a signal that oscillates.
"""

LEAST_PAIRS = 10**7
PAIRS_PER_ROW = 500
"""One bandwidth may take this much exact work for each row, or `LEAST_PAIRS` in all."""


class _TooSlow(Exception):
    """Too many rows, with too many neighbours, are out of the grid's reach."""


def cross_validate(points: np.ndarray, y: np.ndarray, kernel: Kernel, degree: int) -> np.ndarray:
    """A bandwidth for each coordinate, a common multiple of its spread, which must not be 0.

    Where the cost would grow as the square of the rows, it uses a subsample, and shrinks the
    result at the rate of the best bandwidth.
    """
    dim, size = points.shape
    widest = WIDEST * _spread(points) / np.sqrt(kernel.variance)
    order_of_bias = 2 * (degree // 2 + 1)
    while True:
        try:
            halvings = _best_halvings(points, y, widest, kernel, degree)
        except _TooSlow:
            # A fixed draw, since every second row could follow a pattern in the rows' order.
            rows = np.random.default_rng(0).permutation(len(y))[: len(y) // 2]
            points, y = points.take(rows, axis=1), y[rows]
        else:
            return widest * 0.5**halvings * (len(y) / size) ** (1 / (2 * order_of_bias + dim))


def leave_one_out(data: ExactSmoother) -> np.ndarray:
    """The fit at each datum, from all the others."""
    size = len(data.y)
    values = np.full(size, np.nan)
    if axes := lay_out(data):
        values = Grid(data, axes, careful=False).leave_one_out()
    rows = np.flatnonzero(np.isnan(values))
    if len(rows):
        if data.pairs_around(rows) > max(LEAST_PAIRS, PAIRS_PER_ROW * size):
            raise _TooSlow
        values[rows] = data.leave_one_out(rows)
    return values


def _best_halvings(
    points: np.ndarray, y: np.ndarray, widest: np.ndarray, kernel: Kernel, degree: int
) -> float:
    dim, size = points.shape

    @cache
    def error(halvings: float) -> float:
        predicted = leave_one_out(ExactSmoother(points, y, widest * 0.5**halvings, kernel, degree))
        return float(np.mean((y - np.clip(predicted, y.min(), y.max())) ** 2))

    best = 0.0
    for halvings in range(1, HALVINGS + 1):
        windows = (2**halvings / WIDEST) ** dim
        if error(best) > error(halvings):
            best = halvings
        elif windows >= size or (
            windows >= PATIENCE and error(halvings) > error(best) * (1 + PATIENCE / size)
        ):
            break
    for step in (1 / 2, 1 / 4, 1 / 8):
        best = min((best, max(best - step, 0), best + step), key=error)
    return best


def _spread(points: np.ndarray) -> np.ndarray:
    """Standard deviations, or what the quartiles imply where outliers make that smaller."""
    extent = np.ptp(points, axis=1)
    deviation = extent * np.std(points / extent[:, None], axis=1)
    lower, upper = np.quantile(points, [0.25, 0.75], axis=1)
    return np.where(upper > lower, np.minimum(deviation, (upper - lower) / 1.349), deviation)
