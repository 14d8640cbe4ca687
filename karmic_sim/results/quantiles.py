"""Quantiles over seeds, with their limits. Seeds lie along the last axis, and NaN is no value."""

from functools import lru_cache

import numpy as np
from scipy import special

RESAMPLES = 400


def quantile(values: np.ndarray, level: float) -> np.ndarray:
    """As NumPy's, but it takes infinite values too."""
    used = (~np.isnan(values)).sum(axis=-1)
    return _at_rank(np.sort(values), 1 + level * (used - 1.0), used)


def quantile_limits(values: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """The 95% limits of Hutson (1999), and a standard error from them.

    The limits are order statistics of fractional rank, and assume no law. One that lies beyond the
    sample is infinite. The standard error then uses the sample's end.
    """
    ordered, used = np.sort(values), (~np.isnan(values)).sum(axis=-1)
    ranks = np.array([_ranks(count, level) for count in used.ravel().tolist()]).reshape(-1, 2)
    least, most = (column.reshape(used.shape) for column in ranks.T)
    low, high = _at_rank(ordered, least, used), _at_rank(ordered, most, used)
    with np.errstate(invalid="ignore"):
        error = np.where(used > 1, (high - low) / (2 * special.ndtri(0.975)), np.nan)
    low, high = np.where(least < 1, -np.inf, low), np.where(most > used, np.inf, high)
    return np.where(used > 1, low, np.nan), np.where(used > 1, high, np.nan), error


def resampled_quantiles(values: np.ndarray, level: float) -> np.ndarray:
    """By row, the quantile in each bootstrap resample.

    Rows with values at equal seeds are paired.
    """
    found = np.full((len(values), RESAMPLES), np.nan)
    for row, own in enumerate(values):
        if len(own := own[~np.isnan(own)]):
            order = np.argsort(own)
            below = np.cumsum(_times_drawn(len(own))[:, order], axis=1, dtype=np.int32)
            rank = level * (len(own) - 1)
            ends = [own[order][(below <= at).sum(axis=1)] for at in (int(rank), np.ceil(rank))]
            found[row] = _between(ends[0], ends[1], rank % 1)
    return found


@lru_cache(maxsize=4)
def _times_drawn(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    return np.array([times.astype(np.uint8) for times in draws])


@lru_cache(maxsize=4096)
def _ranks(count: int, level: float) -> tuple[float, float]:
    """The ranks whose order statistics lie below the quantile with chance 97.5% and 2.5%."""
    ranks = np.linspace(0, count + 1, 4001)[1:-1]
    above = 1 - special.betainc(ranks, count + 1 - ranks, level)
    low, high = np.interp([0.025, 0.975], above, ranks)
    return float(low), float(high)


def _at_rank(ordered: np.ndarray, rank: np.ndarray, used: np.ndarray) -> np.ndarray:
    at = np.clip(rank - 1, 0, np.maximum(used - 1, 0))[..., None]
    below, above = (
        np.take_along_axis(ordered, end(at).astype(int), -1) for end in (np.floor, np.ceil)
    )
    return _between(below, above, at % 1)[..., 0]


def _between(below: np.ndarray, above: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(below), below, below + share * (above - below))
