"""95% limits for what is measured on the tuning rows.

`units` number the rows, or their groups, which are then the independent units.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

_DRAWS = 1_000


class Estimate(NamedTuple):
    estimate: float
    std_error: float
    low: float
    high: float


def with_limits(value: float, draws: np.ndarray, units: int) -> Estimate:
    """The middle 95% of the draws, widened as Student's t is for few rows or groups."""
    tail = special.ndtr(special.stdtrit(units - 1, 0.025) * math.sqrt(units / (units - 1)))
    low, high = np.quantile(draws, [tail, 1 - tail])
    return Estimate(value, draws.std(ddof=1), np.minimum(low, value), np.maximum(high, value))


def confusion_draws(
    called: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws of the shares (TP, FP, FN, TN) from Jeffreys's posterior.

    A resample never fills an empty cell, so it takes ten positives that were all caught for a
    sensitivity of 1. Here each unit gets an exponential weight, and each cell half a row more.
    Without weights or groups, that is a Dirichlet law of the four counts.
    """
    cell = 2 * ~called + ~labels
    totals = np.bincount(4 * units + cell, weights, 4 * units.max() + 4).reshape(-1, 4)
    # The added row is as heavy as those in its cell, or in its class if the cell is empty.
    alike = np.where(totals.any(axis=0), totals, np.tile(totals[:, :2] + totals[:, 2:], 2))
    added = (alike**2).sum(axis=0) / alike.sum(axis=0)
    distinct, times = np.unique(totals, axis=0, return_counts=True)
    draws = np.array([rng.gamma(times) @ distinct for _ in range(_DRAWS)])
    draws += added * rng.gamma(0.5, size=draws.shape)
    return draws.T / draws.sum(axis=1)


def auc_draws(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The AUC, and draws from a beta law with DeLong's variance.

    Each class gets half a unit more, of any rank, so that an AUC of 1 is still in doubt.
    """
    level = np.unique(scores, return_inverse=True)[1]
    shares = [weights * rows / (weights @ rows) for rows in (labels, ~labels)]
    positive, negative = (np.bincount(level, share) for share in shares)
    below, above = negative.cumsum() - negative / 2, 1 - positive.cumsum() + positive / 2
    auc = float(positive @ below)
    influence = shares[0] * (below[level] - auc) + shares[1] * (above[level] - auc)
    sizes = np.array([1 / (np.bincount(units, share) ** 2).sum() for share in shares]) + 0.5
    mean = auc + (0.5 - auc) * (0.5 / sizes).sum()
    variance = (np.bincount(units, influence) ** 2).sum()
    variance += (1 / 12 + (auc - 0.5) ** 2) * (0.5 / sizes**2).sum()
    trials = max(mean * (1 - mean) / variance - 1, 1)
    return auc, rng.beta(mean * trials, (1 - mean) * trials, _DRAWS)
