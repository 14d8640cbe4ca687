"""The law of x₁ in the Gaussian models: two normals, times |x₁ − pivot|^(α−1)."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

_ORDER = 10
# Panels shrink by thirds towards the pivot, so that each is far from the singularity for its size.
_GRADED = 3.0 ** -np.arange(18)
_CORE = float(_GRADED[-1])


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def gauss_panels(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on the panels between sorted edges (the last axis)."""
    nodes, weights = _legendre(order)
    widths = np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), (widths * weights).reshape(
        shape
    )


@dataclass(frozen=True)
class TiltedMixture:
    """Quadrature, quantiles and exact draws for that density."""

    separation: float
    prior: float
    alpha: float = 1.0
    pivot: float = 0.0

    def quadrature(
        self, breaks: np.ndarray, order: int = _ORDER
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes x₁, and their masses with Y=1 and with Y=0, along the last axis.

        `breaks` (the last axis again) are where the integrand has a step or turns sharply.
        """
        nodes, positive, negative = self._unscaled(breaks, order)
        return nodes, positive / self._total, negative / self._total

    def smooth_density(self, x: Any) -> Any:
        """The density at x without its factor |x − pivot|^(α−1)."""
        return sum(self._by_class(x)) / self._total

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Exact draws, by rejection under steps that are flat in s = ±|x − pivot|^α."""
        edges, ceilings, cumulative = self._envelope
        drawn = np.empty(0)
        while len(drawn) < n:
            pick, place, accept = rng.random((3, int(1.05 * (n - len(drawn))) + 16))
            step = cumulative.searchsorted(pick)
            left = edges[step]
            x = self._from_flat(left + place * (edges[step + 1] - left))
            drawn = np.append(drawn, x[accept * ceilings[step] < sum(self._by_class(x))])
        return drawn[:n]

    def quantile(self, level: np.ndarray) -> np.ndarray:
        """The inverse distribution function, exact at 8,000 knots and linear in s between."""
        levels, knots = self._table
        offset = self._from_flat(np.interp(level, levels, knots)) - self.pivot
        # For small α much of the mass is within rounding of the pivot; it keeps its side.
        side = np.where(level > np.interp(0.0, knots, levels), 1.0, -1.0)
        return self.pivot + side * np.maximum(np.abs(offset), 1e-12)

    def _by_class(self, x: Any) -> tuple[Any, Any]:
        half = self.separation / 2
        return (
            self.prior * np.exp(-0.5 * (x - half) ** 2),
            (1 - self.prior) * np.exp(-0.5 * (x + half) ** 2),
        )

    def _unscaled(self, breaks: np.ndarray, order: int) -> tuple[np.ndarray, ...]:
        fixed = self._fixed_edges
        moving = np.clip(breaks - self.pivot, fixed[0], fixed[-1])
        moving = np.where(np.abs(moving) < _CORE, _CORE, moving)
        leading = moving.shape[:-1]
        edges = np.concatenate([np.broadcast_to(fixed, (*leading, len(fixed))), moving], axis=-1)
        edges.sort()
        offsets, weights = gauss_panels(edges, order)
        distance = np.maximum(np.abs(offsets), _CORE / 2)
        weights = np.where(distance < _CORE, 0.0, weights * distance ** (self.alpha - 1))
        # The singular core is two atoms, each with the mass and the mean of its side.
        atoms = np.array([-1.0, 1.0]) * _CORE * self.alpha / (self.alpha + 1)
        offsets = np.concatenate([offsets, np.broadcast_to(atoms, (*leading, 2))], axis=-1)
        mass = np.full((*leading, 2), _CORE**self.alpha / self.alpha)
        weights = np.concatenate([weights, mass], axis=-1)
        nodes = self.pivot + offsets
        positive, negative = self._by_class(nodes)
        return nodes, weights * positive, weights * negative

    @property
    def _reach(self) -> float:
        return self.separation / 2 + 8.5 + math.sqrt(self.alpha)

    def _grid(self, count: int) -> np.ndarray:
        """Evenly spaced offsets from the pivot that cover the law, with 0 among them."""
        return np.union1d(np.linspace(-self._reach, self._reach, count) - self.pivot, 0.0)

    @cached_property
    def _fixed_edges(self) -> np.ndarray:
        even = self._grid(math.ceil(2 * self._reach) + 1)
        graded = _GRADED if self.alpha != 1 else _GRADED[-1:]
        return np.union1d(even[np.abs(even) > _CORE], np.concatenate([-graded, graded]))

    @cached_property
    def _total(self) -> float:
        _, positive, negative = self._unscaled(np.empty(0), _ORDER)
        return float(positive.sum() + negative.sum())

    def _to_flat(self, offset: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(offset) ** self.alpha, offset)

    def _from_flat(self, flat: np.ndarray) -> np.ndarray:
        return self.pivot + np.copysign(np.abs(flat) ** (1 / self.alpha), flat)

    @cached_property
    def _envelope(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets = self._grid(600)
        low, high, half = self.pivot + offsets[:-1], self.pivot + offsets[1:], self.separation / 2
        ceilings = (
            self._by_class(np.clip(half, low, high))[0]
            + self._by_class(np.clip(-half, low, high))[1]
        )
        edges = self._to_flat(offsets)
        cumulative = np.cumsum(ceilings * np.diff(edges))
        return edges, ceilings, cumulative / cumulative[-1]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        graded = np.geomspace(1e-7, 0.01, 30)
        knots = self._to_flat(np.union1d(self._grid(8000), np.concatenate([-graded, graded])))
        flat, weights = gauss_panels(knots, 4)
        masses = (weights * sum(self._by_class(self._from_flat(flat)))).reshape(-1, 4).sum(axis=1)
        return np.append(0.0, masses.cumsum() / masses.sum()), knots
