"""Closed forms of a law whose η is a link of a linear function of normal features."""

import math
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.links import LINKS, LinearIndex, Link, expit
from karmic_sim.distributions.integrals.panels import STEP_EDGES, gauss_panels, normal_density
from karmic_sim.distributions.integrals.quadrature import LINK_EDGES, ORDER, IndexLaw
from karmic_sim.distributions.law import ClosedForms, StatedFacts
from karmic_sim.metrics.base import Confusion

_REACH = 10.0
_NORMAL_EDGES = np.linspace(-_REACH, _REACH, 21)
_INDEX_EDGES = np.array([-36.0, -24, -16, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 16, 36])
_COARSE_EDGES = np.array([-9.0, -6, -4, -2, 0, 2, 4, 6, 9])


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
        """The density of η(X)."""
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
        z, weights = self._quadrature((noise * STEP_EDGES - offset) / (slope or 1e-100))
        index = (offset + slope * z) / (noise or 1e-100)
        shares = self._shares(z, weights * special.ndtr(index), weights * special.ndtr(-index))
        return tuple(map(float, shares))  # type: ignore[return-value]

    def index_law(self, alignment: float) -> IndexLaw:
        """The law of a standard normal whose correlation with Z is `alignment`."""
        along, across = self.spread * alignment, self.spread * math.sqrt(1 - alignment**2)
        # The mean of η over the rest of Z is a trapezoid sum, which is exact to rounding when its
        # step is small beside the link's distance from a singularity.
        is_logit = self._index.link == "logit"
        step = 0.7 / math.hypot(1, across if is_logit else 2 * across)
        rest = step * np.arange(-math.ceil(7.5 / step), math.ceil(7.5 / step) + 1)
        weights, shifts = step * normal_density(rest), self.centre + across * rest
        to_probability, scale = expit if is_logit else self._link.to_probability, 1.0
        if across > 100:  # That would take too many steps, so the sum is over the link's own noise.
            noise, weights = gauss_panels(LINK_EDGES, ORDER)
            weights, shifts = weights * np.exp(self._log_slope(noise)), self.centre - noise
            to_probability, scale = special.ndtr, across

        def densities(z: np.ndarray) -> np.ndarray:
            index = np.add.outer(along * z / scale, shifts / scale)
            eta = np.minimum(to_probability(index) @ weights, 1.0)
            return np.array([eta, 1 - eta]) * normal_density(z)

        turns = (LINK_EDGES * math.hypot(1, across) - self.centre) / (along or 1e-100)
        return IndexLaw(densities, np.concatenate([_COARSE_EDGES, turns[np.abs(turns) < 9]]))

    def l1(self, link: Link, offset: float, slope: float, noise: float) -> float:
        """E|η̂ − η| for the estimate link⁻¹(offset + slope·Z + noise·V).

        It is the integral over δ of the chance that just one of η̂ and η is above δ, and Owen's T
        function gives that chance. The variable of integration is logit δ.
        """
        spread = math.hypot(slope, noise) or 1e-100
        alignment, rest = slope / spread, (noise / spread + 1e-50 if slope else 1.0)

        def boundaries(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            true, fitted = (
                log_odds if it is LINKS["logit"] else it.to_index(expit(log_odds))
                for it in (self._link, link)
            )
            return (true - self.centre) / self.spread + 1e-100, (fitted - offset) / spread + 1e-100

        own = self._link.to_log_odds(self.centre + self.spread * STEP_EDGES[::2] * 0.75)
        fitted = link.to_log_odds(offset + spread * STEP_EDGES[::2] * 0.75)
        edges = np.concatenate([LINK_EDGES, own, fitted])
        edges = np.sort(edges[np.abs(edges) <= 36])
        # Where the two boundaries cross, the chance has a kink, which the noise rounds off.
        grid = gauss_panels(edges, 2 * ORDER)[0]
        first, second = boundaries(grid)
        gap = math.copysign(1, slope) * first - second
        for at in np.flatnonzero(gap[:-1] * gap[1:] < 0):
            run = (grid[at + 1] - grid[at]) / (gap[at + 1] - gap[at])
            turns = grid[at] + run * (rest * STEP_EDGES[::2] - gap[at])
            edges = np.concatenate([edges, turns[np.abs(turns) < 36]])
        log_odds, weights = gauss_panels(np.sort(edges), ORDER)
        first, second = boundaries(log_odds)
        halves = special.owens_t(first, (second / first - alignment) / rest)
        halves += special.owens_t(second, (first / second - alignment) / rest)
        return float(weights @ ((halves + (first * second < 0) / 2) / (1 + np.cosh(log_odds))))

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
        z, weights = gauss_panels(np.sort(np.clip(edges, -_REACH, _REACH)), ORDER)
        return z, weights * normal_density(z)

    def _shares(self, z: np.ndarray, called: np.ndarray, passed: np.ndarray) -> Confusion:
        eta = self.eta(z)
        tp, fp, fn, tn = ((side * p).sum(-1) for side in (called, passed) for p in (eta, 1 - eta))
        return tp, fp, fn, tn

    def _log_slope(self, index: Any) -> Any:
        return {
            "logit": lambda: -np.logaddexp(0, index) - np.logaddexp(0, -index),
            "probit": lambda: -(index**2 + math.log(2 * math.pi)) / 2,
            "cloglog": lambda: index - np.exp(index),
        }[self._index.link]()

    def _density_at(self, z: Any) -> Any:
        log_slope = self._log_slope(self.centre + self.spread * z)
        with np.errstate(over="ignore"):
            return np.exp(-z * z / 2 - log_slope) / (self.spread * math.sqrt(2 * math.pi))

    def _largest_density(self) -> float:
        if self._index.link == "probit":
            return float(self._density_at(self.centre * self.spread / (1 - self.spread**2)))
        return float(self._density_at(np.linspace(-self.spread, self.spread, 20_001)).max())
