"""The law of x₁ in the Gaussian models: two normals, times |x₁ − pivot|^(α−1)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from karmic_sim.distributions.integrals.panels import gauss_panels

_ORDER = 10
# Panels shrink by thirds towards the pivot, so that each is far from the singularity for its size.
_GRADED = 3.0 ** -np.arange(18)
_CORE = float(_GRADED[-1])
_BUCKETS = 2**13


class _Steps(NamedTuple):
    """Steps above the density, and two tables that spare most draws a search or an exp."""

    left: np.ndarray
    width: np.ndarray
    ceiling: np.ndarray
    surely_kept: np.ndarray
    """The share of the ceiling that is below the density all over the step."""
    cumulative: np.ndarray
    guide: np.ndarray
    """The first step of each of the equal buckets of `cumulative`."""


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

    def between(self, breaks: np.ndarray) -> tuple[np.ndarray, ...]:
        """Quadrature for integrands that vanish outside their breaks, with one in each row.

        It gives only the panels that are needed: whose each is, and then its nodes and masses.
        """
        edges, moving = self._edges(breaks)
        left, right = edges[:, :-1], edges[:, 1:]
        is_needed = (left >= moving.min(axis=1)[:, None]) & (right <= moving.max(axis=1)[:, None])
        is_core = (left < 0) & (right > 0)
        owners, panels = np.nonzero(is_needed | is_core)
        offsets, weights = self._panels(edges[owners[:, None], panels[:, None] + (0, 1)], _ORDER)
        cores = is_core[owners, panels]
        offsets[cores, :2], weights[cores, :2] = self._atoms
        nodes = self.pivot + offsets
        weights /= self._total
        positive, negative = self._by_class(nodes)
        return owners, nodes, weights * positive, weights * negative

    def density(self, x: Any) -> Any:
        return self.smooth_density(x) * np.abs(x - self.pivot) ** (self.alpha - 1)

    def smooth_density(self, x: Any) -> Any:
        """The density at x without its factor |x − pivot|^(α−1)."""
        return sum(self._by_class(x)) / self._total

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Exact draws, by rejection under steps that are flat in s = ±|x − pivot|^α."""
        steps = self._envelope
        drawn = np.empty(0)
        while len(drawn) < n:
            pick, place, accept = rng.random((3, int(1.05 * (n - len(drawn))) + 16))
            step = steps.guide.take((pick * _BUCKETS).astype(np.intp))
            later = np.flatnonzero(steps.cumulative.take(step) < pick)
            step[later] = steps.cumulative.searchsorted(pick[later])
            x = self._from_flat(steps.left.take(step) + place * steps.width.take(step))
            kept = accept < steps.surely_kept.take(step)
            unsure = np.flatnonzero(~kept)
            heights = accept[unsure] * steps.ceiling[step[unsure]]
            kept[unsure] = heights < sum(self._by_class(x[unsure]))
            drawn = np.append(drawn, x[kept])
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
        panels, shape = self._panels(self._edges(breaks)[0], order), (*breaks.shape[:-1], 2)
        offsets, weights = (
            np.concatenate([part, np.broadcast_to(atoms, shape)], axis=-1)
            for part, atoms in zip(panels, self._atoms, strict=True)
        )
        nodes = self.pivot + offsets
        positive, negative = self._by_class(nodes)
        return nodes, weights * positive, weights * negative

    def _edges(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of all the panels, and the breaks among them, as offsets from the pivot."""
        fixed = self._fixed_edges
        moving = np.minimum(np.maximum(breaks - self.pivot, fixed[0]), fixed[-1])
        moving[np.abs(moving) < _CORE] = _CORE
        edges = np.empty((*moving.shape[:-1], len(fixed) + moving.shape[-1]))
        edges[..., : len(fixed)], edges[..., len(fixed) :] = fixed, moving
        edges.sort()
        return edges, moving

    def _panels(self, edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Offsets, and weights that hold the tilt. Those of the singular core are 0."""
        offsets, weights = gauss_panels(edges, order)
        distance = np.maximum(np.abs(offsets), _CORE / 2)
        return offsets, np.where(distance < _CORE, 0.0, weights * distance ** (self.alpha - 1))

    @cached_property
    def _atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The core is two atoms, each with the mean and the mass of its side."""
        offsets = np.array([-1.0, 1.0]) * _CORE * self.alpha / (self.alpha + 1)
        return offsets, np.full(2, _CORE**self.alpha / self.alpha)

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
    def _envelope(self) -> _Steps:
        offsets = self._grid(600)
        low, high, half = self.pivot + offsets[:-1], self.pivot + offsets[1:], self.separation / 2
        ceilings = (
            self._by_class(np.clip(half, low, high))[0]
            + self._by_class(np.clip(-half, low, high))[1]
        )
        edges = self._to_flat(offsets)
        cumulative = np.cumsum(ceilings * np.diff(edges))
        cumulative /= cumulative[-1]
        floors = np.minimum(self._by_class(low), self._by_class(high)).sum(axis=0)
        guide = cumulative.searchsorted(np.arange(_BUCKETS) / _BUCKETS)
        return _Steps(edges[:-1], np.diff(edges), ceilings, floors / ceilings, cumulative, guide)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        graded = np.geomspace(1e-7, 0.01, 30)
        knots = self._to_flat(np.union1d(self._grid(8000), np.concatenate([-graded, graded])))
        flat, weights = gauss_panels(knots, 4)
        masses = (weights * sum(self._by_class(self._from_flat(flat)))).reshape(-1, 4).sum(axis=1)
        return np.append(0.0, masses.cumsum() / masses.sum()), knots
