"""Where a noisy curve crosses zero, with 95% limits, from a local fit through all its means.

Near the crossing the curve is a line. Its bend is taken to be unknown, of a size that would change
the slope by about itself within the *reach*. So distant points count for less, and mostly tell the
slope and the bend. The reach narrows with the error, which keeps the bias below it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_Z = float(special.ndtri(0.975))
_REACH_IN_ERRORS, _REACHES_IN_RANGE = 60, 3
_STEPS = 8


class Means(NamedTuple):
    """Means at increasing places."""

    at: np.ndarray
    value: np.ndarray
    covariance: np.ndarray
    used: np.ndarray
    """The replications in each mean."""

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))


class Crossing(NamedTuple):
    at: float
    error: float
    slope: float
    low: float
    high: float
    """Fieller's limits. They are infinite if the slope could be zero."""


def crossing(means: Means) -> Crossing:
    width = float(np.ptp(means.at))
    at, slope = _first_guess(means)
    reach = width / _REACHES_IN_RANGE
    for _ in range(_STEPS):
        (level, found), covariance = _line(means, at, slope, reach)
        if found * slope <= 0:
            return Crossing(at, width, slope, -math.inf, math.inf)
        slope, error = found, math.sqrt(covariance[0, 0]) / abs(found)
        step = float(np.clip(-level / slope, -reach / 2, reach / 2))
        centre, at = at, float(np.clip(at + step, means.at[0], means.at[-1]))
        reach = float(np.clip(_REACH_IN_ERRORS * error, reach / 2, width / _REACHES_IN_RANGE))
    # The limits are where |level + slope·t| is _Z times its own standard error.
    (square, product), (_, of_slope) = np.outer([level, slope], [level, slope]) - _Z**2 * covariance
    if of_slope <= 0:
        return Crossing(at, error, slope, -math.inf, math.inf)
    margin = math.sqrt(max(product**2 - square * of_slope, 0))
    low, high = (centre + (side * margin - product) / of_slope for side in (-1, 1))
    return Crossing(centre - level / slope, error, slope, low, high)


def _first_guess(means: Means) -> tuple[float, float]:
    """The crossing and the slope of the monotone curve that fits best, joined by lines."""
    fits = [
        optimize.isotonic_regression(means.value, weights=means.used, increasing=rises).x
        for rises in (True, False)
    ]
    misfits = [means.used @ (means.value - fit) ** 2 for fit in fits]
    sign = 1 if misfits[0] <= misfits[1] else -1
    levels, steps = np.unique(sign * fits[sign < 0], return_inverse=True)
    if len(levels) == 1:
        return float(means.at.mean()), 0.0
    places = np.bincount(steps, means.at * means.used) / np.bincount(steps, means.used)
    after = int(np.clip(levels.searchsorted(0), 1, len(levels) - 1))
    near = [max(after - 2, 0), min(after + 1, len(levels) - 1)]
    slope = sign * np.ptp(levels[near]) / np.ptp(places[near])
    return float(np.interp(0, levels, places)), float(slope)


def _line(means: Means, at: float, slope: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The curve's level and slope at a place, with their covariance, by weighted least squares."""
    distance = means.at - at
    bend = slope * distance**2 / reach
    unknown = np.outer(bend, bend) + np.diag((bend * distance / reach) ** 2)
    # A mean's own error is no weight: in a skewed sample the low means have the small errors.
    nearness = means.used / (1 + (distance / reach) ** 2) ** 4
    variance = np.average(means.error**2 * means.used, weights=nearness)
    rounding = (1e-6 * (slope * reach or 1)) ** 2
    assumed = unknown + np.diag(variance / means.used + rounding)
    design = np.column_stack([np.ones(len(distance)), distance])
    weighted = np.linalg.solve(assumed, design).T
    weights = np.linalg.solve(weighted @ design, weighted)
    line = weights @ means.value
    # Where the points stray further from the line than is plausible, the errors grow to match.
    residuals = means.value - design @ line
    misfit = residuals @ np.linalg.solve(assumed, residuals)
    excess = max(misfit / special.chdtri(max(len(distance) - 2, 1), 0.1), 1)
    return line, excess * weights @ (means.covariance + unknown / 2) @ weights.T
