"""Scrambled Sobol points, in independent groups whose spread gives the integration error."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

GROUPS = 8
DEFAULT_POINTS = 2**14
_BITS = 30
_FOCUS_WIDTH = 1e-4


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
    return (((_scrambled(count, dim) ^ shift) + 0.5) * 2.0**-_BITS).reshape(dim, count).T


def focused(uniform: np.ndarray, focus: float) -> tuple[np.ndarray, np.ndarray]:
    """Levels in (0, 1) with density ∝ 1/(|level − focus| + width), and their importance weights.

    Every scale of distance from the focus gets as many points, so one design serves all n.
    """
    below, above = np.log1p(focus / _FOCUS_WIDTH), np.log1p((1 - focus) / _FOCUS_WIDTH)
    position = uniform * (below + above) - below
    distance = _FOCUS_WIDTH * np.expm1(np.abs(position))
    levels = np.clip(focus + np.copysign(distance, position), 1e-12, 1 - 1e-12)
    return levels, (below + above) * (distance + _FOCUS_WIDTH)


@lru_cache(maxsize=8)
def _scrambled(count: int, dim: int) -> np.ndarray:
    from scipy.stats import qmc

    groups = [
        qmc.Sobol(dim, bits=_BITS, rng=group).random(count // GROUPS) for group in range(GROUPS)
    ]
    # Points in order of their first coordinate make table look-ups several times quicker.
    ordered = np.array([points[points[:, 0].argsort()] for points in groups])
    return np.ascontiguousarray((ordered.transpose(2, 0, 1) * 2**_BITS).astype(np.uint32))
