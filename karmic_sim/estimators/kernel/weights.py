"""The kernels, as functions of a distance in bandwidths. Each is 1 at 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

GAUSSIAN_REACH = 10.0
"""The weight there is 2e-22 of the peak, far below rounding."""


@dataclass(frozen=True)
class Kernel:
    """A symmetric weight function of one coordinate."""

    weight: Callable[[np.ndarray], np.ndarray]
    reach: float
    """The weight is 0 from this distance on."""
    variance: float
    """The variance of the kernel as a density."""


def _epanechnikov(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1.0 - distance * distance, 0.0)


def _tricube(distance: np.ndarray) -> np.ndarray:
    inner = np.maximum(1.0 - np.abs(distance) * distance * distance, 0.0)
    return inner * inner * inner


def _gaussian(distance: np.ndarray) -> np.ndarray:
    # The cap keeps exp from underflowing, which is slow.
    square = np.minimum(distance * distance, GAUSSIAN_REACH**2)
    return np.exp(-0.5 * square) * (square < GAUSSIAN_REACH**2)


KERNELS = {
    "epanechnikov": Kernel(_epanechnikov, reach=1.0, variance=1 / 5),
    "gaussian": Kernel(_gaussian, reach=GAUSSIAN_REACH, variance=1.0),
    "tricube": Kernel(_tricube, reach=1.0, variance=35 / 243),
}
