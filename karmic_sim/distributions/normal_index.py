"""Closed forms of a law whose η is a link of a linear function of normal features."""

import math
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.links import LINKS, LinearIndex, Link
from karmic_sim.distributions.law import ClosedForms, StatedFacts
from karmic_sim.distributions.tilted import gauss_panels
from karmic_sim.metrics.base import Confusion

_REACH = 10.0
_NORMAL_EDGES = np.linspace(-_REACH, _REACH, 21)
_INDEX_EDGES = np.array([-36.0, -24, -16, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 16, 36])
_STEP_EDGES = np.array([-8.0, -5, -3, -1.5, 0, 1.5, 3, 5, 8])
_ORDER = 10


class NormalIndex:
    """X = mean + root·W for standard normal W, and the link of η is centre + spread·Z.

    Z is the standard normal coordinate of W along which η rises.
    """

    def __init__(
        self, columns: tuple[str, ...], mean: np.ndarray, root: np.ndarray, index: LinearIndex
    ) -> None:
        self._columns, self._mean, self._root, self._index = columns, mean, root, index
        self.centre, along = self._standardised(index)
        self.spread = float(np.linalg.norm(along))
        self._direction = along / self.spread

    @property
    def _link(self) -> Link:
        # Not kept: pickle may look for SciPy's functions in a user's module that imports them.
        return LINKS[self._index.link]

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(
            self.confusion, self.density, self.from_uniform, self._index, normal_index=self
        )

    def facts(self) -> StatedFacts:
        # Near 0 or 1 the density of η is unbounded if the link's tail is lighter than the index's.
        link = self._index.link
        bounded = link == "logit" or (link == "probit" and self.spread < 1)
        return StatedFacts(
            margin_exponent=1.0,
            smoothness=math.inf,
            density_bound=self._largest_density() if bounded else math.nan,
            positive_density=True,
            integrable_characteristic=True if link == "logit" else math.nan,
            strong_density=False,
        )

    def eta(self, z: Any) -> Any:
        return self._link.to_probability(self.centre + self.spread * z)

    def confusion(self, threshold: Any) -> Confusion:
        boundary = np.asarray(self._boundary(threshold))[..., None]
        z, weights = self._quadrature(boundary)
        return self._shares(z, weights * (z > boundary), weights * (z <= boundary))

    def density(self, threshold: Any) -> Any:
        """That of η(X)."""
        return self._density_at(self._boundary(threshold))

    def from_uniform(self, points: np.ndarray) -> np.ndarray:
        """By the reflection that takes the first axis to the direction of Z."""
        normal = special.ndtri(points)
        sign = 1.0 if self._direction[0] >= 0 else -1.0
        mirror = sign * self._direction
        mirror[0] += 1
        normal[:, 0] *= -sign
        normal -= np.outer(normal @ mirror, mirror / mirror[0])
        return self._mean + normal @ self._root.T

    def project(self, index: LinearIndex) -> tuple[float, float, float]:
        """An index as offset + slope·Z + noise·V, with V standard normal and independent of Z."""
        offset, along = self._standardised(index)
        slope = float(along @ self._direction)
        return offset, slope, float(np.linalg.norm(along - slope * self._direction))

    def linear_confusion(self, offset: float, slope: float, noise: float) -> Confusion:
        """The matrix of the rule offset + slope·Z + noise·V > 0."""
        z, weights = self._quadrature((noise * _STEP_EDGES - offset) / (slope or 1e-100))
        index = (offset + slope * z) / (noise or 1e-100)
        shares = self._shares(z, weights * special.ndtr(index), weights * special.ndtr(-index))
        return tuple(map(float, shares))  # type: ignore[return-value]

    def _standardised(self, index: LinearIndex) -> tuple[float, np.ndarray]:
        slopes = np.array([index.slopes.get(column, 0.0) for column in self._columns])
        return float(index.intercept + slopes @ self._mean), slopes @ self._root

    def _boundary(self, threshold: Any) -> Any:
        return (self._link.to_index(threshold) - self.centre) / self.spread

    def _quadrature(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights for Z, on panels that also end at `breaks` (the last axis)."""
        fixed = np.append(_NORMAL_EDGES, (_INDEX_EDGES - self.centre) / self.spread)
        edges = np.concatenate(
            [np.broadcast_to(fixed, (*breaks.shape[:-1], len(fixed))), breaks], -1
        )
        z, weights = gauss_panels(np.sort(np.clip(edges, -_REACH, _REACH)), _ORDER)
        return z, weights * _normal_density(z)

    def _shares(self, z: np.ndarray, called: np.ndarray, passed: np.ndarray) -> Confusion:
        eta = self.eta(z)
        tp, fp, fn, tn = ((side * p).sum(-1) for side in (called, passed) for p in (eta, 1 - eta))
        return tp, fp, fn, tn

    def _density_at(self, z: Any) -> Any:
        index = self.centre + self.spread * z
        log_slope = {
            "logit": lambda: -np.logaddexp(0, index) - np.logaddexp(0, -index),
            "probit": lambda: -(index**2 + math.log(2 * math.pi)) / 2,
            "cloglog": lambda: index - np.exp(index),
        }[self._index.link]()
        with np.errstate(over="ignore"):
            return np.exp(-z * z / 2 - log_slope) / (self.spread * math.sqrt(2 * math.pi))

    def _largest_density(self) -> float:
        if self._index.link == "probit":
            return float(self._density_at(self.centre * self.spread / (1 - self.spread**2)))
        return float(self._density_at(np.linspace(-self.spread, self.spread, 20_001)).max())


def _normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
