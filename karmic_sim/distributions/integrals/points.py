"""Scrambled Sobol points, in independent groups whose spread gives the integration error."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

GROUPS = 8
DEFAULT_POINTS = 2**14
_BITS = 30
_TAIL_SHARE = 0.2


class Nodes(NamedTuple):
    """Weighted points that stand for the law of X, in `groups` equal runs that each do so too."""

    features: Any
    eta: np.ndarray
    weights: np.ndarray
    groups: int


def sobol_points(count: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    """`count` points of the open unit cube, each uniform.

    Scrambling is slow, so it is done once; a random digital shift makes each call independent.
    """
    shift = rng.integers(2**_BITS, size=(dim, GROUPS, 1), dtype=np.uint32)
    points = (_scrambled(count, dim) ^ shift).view(np.int32).astype(float)
    points += 0.5
    points *= 2.0**-_BITS
    return points.reshape(dim, count).T


def standard_error(by_group: Any) -> Any:
    """The error of the mean of the groups' values, which run along the first axis."""
    deviations = np.subtract(by_group, np.add.reduce(by_group) / GROUPS)
    return np.sqrt(np.add.reduce(deviations * deviations) / (GROUPS * (GROUPS - 1)))


def focused(
    uniform: np.ndarray, focus: float, width: float, tails: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Levels in (0, 1) that crowd at `focus`, and their importance weights.

    Every scale of distance above `width` gets as many points, as the rules may differ on any. With
    `tails` some crowd at 0 and 1 too, where data is sparse and a smoother can land on either side.
    """
    knots, cumulative, weights = _design(focus, width, tails)
    step = np.minimum(cumulative.searchsorted(uniform, "right"), len(weights)) - 1
    levels = knots[step] + (uniform - cumulative[step]) * weights[step]
    return np.clip(levels, 1e-12, 1 - 1e-12), weights[step]


@lru_cache(maxsize=64)
def _design(focus: float, width: float, tails: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Knots, the distribution function at them, and one over the density between them."""
    edge = width / 100
    scales = np.geomspace(edge, 1, 400)
    knots = np.concatenate([[focus], focus - scales, focus + scales, scales, 1 - scales])
    knots = np.unique(np.clip(knots, 0, 1).round(13))
    near_focus, near_ends = (
        (curve - curve[0]) / (curve[-1] - curve[0])
        for curve in (
            np.sign(knots - focus) * np.log1p(np.abs(knots - focus) / width),
            np.log((knots + edge) / (1 - knots + edge)),
        )
    )
    cumulative = near_focus + tails * _TAIL_SHARE * (near_ends - near_focus)
    return knots, cumulative, np.diff(knots) / np.diff(cumulative)


@lru_cache(maxsize=8)
def _scrambled(count: int, dim: int) -> np.ndarray:
    from scipy.stats import qmc

    groups = [
        qmc.Sobol(dim, bits=_BITS, rng=group).random(count // GROUPS) for group in range(GROUPS)
    ]
    # Points in order of their first coordinate make table look-ups several times quicker.
    ordered = np.array([points[points[:, 0].argsort()] for points in groups])
    return np.ascontiguousarray((ordered.transpose(2, 0, 1) * 2**_BITS).astype(np.uint32))
