"""Gauss-Legendre quadrature on panels, mostly against a normal density."""

import math
from functools import cache

import numpy as np

STEP_EDGES = np.array([-8.0, -5, -3, -1.5, 0, 1.5, 3, 5, 8])
"""Edges of panels that follow the rise of the normal distribution function."""


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def gauss_panels(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on the panels between sorted edges (the last axis)."""
    nodes, weights = _legendre(order)
    widths = (edges[..., 1:] - edges[..., :-1])[..., None]
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), (widths * weights).reshape(
        shape
    )


def normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(z * z * -0.5) / math.sqrt(2 * math.pi)
