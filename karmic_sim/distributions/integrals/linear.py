"""The integrals of a linear model on a Gaussian law, by closed forms and quadrature."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.sharing import shared
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.comparison import Comparison, Points
from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.distributions.integrals.performance import ScoreLaw, scores_at
from karmic_sim.distributions.integrals.points import GROUPS, Nodes, sobol_points
from karmic_sim.distributions.integrals.quadrature import linear_scores
from karmic_sim.distributions.normal_index import NormalIndex
from karmic_sim.metrics.base import Confusion, Metric

_FAR = 1e6
_NORMAL_EDGES = np.array([-7.0, -3.5, -1.5, 0.0, 1.5, 3.5, 7.0])


class LinearComparison(Comparison):
    """The model's index is intercept + slope·x₁ + noise·Z, with Z standard normal."""

    is_exact = True

    def __init__(
        self, points: Points, predict: Callable[[Any], np.ndarray], index: LinearIndex
    ) -> None:
        super().__init__(points, predict)
        assert self.population.forms.linear_rules is not None
        self._law = self.population.forms.linear_rules
        others = dict(index.slopes)
        self._slope = float(others.pop("x1", 0.0))
        self._noise = math.hypot(*others.values())
        self._intercept = float(index.intercept)
        self._link = LINKS[index.link]

    def assess(self, threshold: float, bayes: BayesRule, metric: Metric) -> tuple[Confusion, float]:
        if 0 < threshold < 1:
            offset = self._intercept - float(self._link.to_index(threshold))
        else:
            offset = math.copysign(1e30, 0.5 - threshold)
        return self._law.linear_confusion(offset, self._slope, self._noise, bayes), 0.0

    @shared
    def _scores(self) -> list[ScoreLaw]:
        if self._law.first.alpha != 1:  # The index is not normal within a class.
            return scores_at(*self._log_odds())
        line = self._intercept, self._slope, self._noise
        return [linear_scores(self._law.index_law, self._link, *line)]

    def _log_odds(self) -> tuple[Nodes, np.ndarray]:
        """Points of x₁ and Z, which stand for any number of features."""
        uniform = sobol_points(self._points.count, 2, self._points.rng())
        first, noise = self._law.first.quantile(uniform[:, 0]), special.ndtri(uniform[:, 1])
        weights = np.full(self._points.count, 1 / self._points.count)
        index = self._intercept + self._slope * first + self._noise * noise
        nodes = Nodes(None, self._law.eta(first[:, None]), weights, GROUPS)
        return nodes, self._link.to_log_odds(index)

    @shared
    def l1(self) -> float:
        if self._law.first.alpha != 1:
            return self._tilted_l1()
        half, prior = self._law.separation / 2, self._law.prior
        return prior * self._l1_in_class(half) + (1 - prior) * self._l1_in_class(-half)

    def _l1_in_class(self, mean: float) -> float:
        """Within a class, the true index and the model's are jointly normal."""
        law = NormalIndex(("x1",), np.array([mean]), np.eye(1), self._law.linear_index())
        return law.l1(self._link, self._intercept + self._slope * mean, self._slope, self._noise)

    def _tilted_l1(self) -> float:
        # Panels end where η̂ crosses η: along x₁ at Z = 0, and along Z at each x₁.
        grid = np.linspace(-1, 1, 201) * (self._law.separation / 2 + 6)
        gap = self._intercept + self._slope * grid - self._cutoff(grid)
        at = np.flatnonzero(gap[:-1] * gap[1:] < 0)
        crossings = grid[at] - gap[at] * (grid[at + 1] - grid[at]) / (gap[at + 1] - gap[at])
        steep = self._law.boundary(special.expit(np.arange(-6.0, 7, 2)))
        first, positive, negative = self._law.first.quadrature(np.append(crossings, steep), 5)
        centre = self._intercept + self._slope * first
        eta = self._law.eta(first[:, None])
        if not self._noise:
            return float(
                np.sum((positive + negative) * abs(self._link.to_probability(centre) - eta))
            )
        kink = np.clip((self._cutoff(first) - centre) / self._noise, -7, 7)
        edges = np.sort(np.column_stack([np.tile(_NORMAL_EDGES, (len(first), 1)), kink]))
        z, weights = gauss_panels(edges, 6)
        errors = np.abs(self._link.to_probability(centre[:, None] + self._noise * z) - eta[:, None])
        inner = (weights * np.exp(-z * z / 2) * errors).sum(axis=1) / math.sqrt(2 * math.pi)
        return float(np.sum((positive + negative) * inner))

    @shared
    def ks(self) -> float:
        return self._supremum(lambda tp, fp: np.abs(tp + fp))

    @shared
    def confusion_gap(self) -> float:
        return math.sqrt(2) * self._supremum(np.hypot)

    def _cutoff(self, boundary: np.ndarray) -> np.ndarray:
        """The model's index at which η̂ equals the η of x₁ = boundary."""
        logit = self._law.separation * boundary + self._law.intercept
        if self._link is LINKS["logit"]:
            return logit
        return np.clip(self._link.to_index(special.expit(logit)), -_FAR, _FAR)

    def _supremum(self, size: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
        """The largest `size` of the change in (TP, FP) over δ, by zooming on the top two peaks."""

        def evaluate(boundary: np.ndarray) -> np.ndarray:
            offset = self._intercept - self._cutoff(boundary)
            return size(*self._law.linear_shift(offset, self._slope, self._noise, boundary))

        boundaries = self._candidates()
        values = evaluate(boundaries)
        for _ in range(3):
            inner = values[1:-1]
            peaks = 1 + np.flatnonzero((inner >= values[:-2]) & (inner >= values[2:]))
            peaks = peaks[np.argsort(values[peaks])[-2:]]
            peaks = peaks[values[peaks] > 0.7 * values.max()]
            if not len(peaks):
                break
            here, beside = boundaries[peaks], boundaries[[peaks - 1, peaks + 1]]
            new = np.ravel([(2 * here + beside) / 3, (here + 2 * beside) / 3])
            boundaries, order = np.unique(np.append(boundaries, new), return_index=True)
            values = np.append(values, evaluate(new))[order]
        return float(values.max())

    def _candidates(self) -> np.ndarray:
        law = self._law

        def boundary_of(index: Any) -> Any:
            return law.boundary(np.clip(self._link.to_probability(index), 1e-15, 1 - 1e-15))

        reach = law.separation / 2 + 4
        found: list[Any] = [np.linspace(-reach, reach, 2 * math.ceil(2 * reach) - 1)]
        spread = math.hypot(self._slope, self._noise)
        if spread < 0.5 * law.separation:  # η̂ varies little, so its law is steep where it sits.
            found.append(boundary_of(self._intercept + max(spread, 1e-9) * np.arange(-4.0, 5)))
        if law.first.alpha != 1:
            # Both laws are singular near the pivot, on the scale of the error.
            pivot = law.first.pivot
            image = boundary_of(self._intercept + self._slope * pivot)
            scale = abs(image - pivot) + self._noise / law.separation
            found += [[image], pivot + scale * np.array([-2, -0.8, -0.25, 0, 0.25, 0.8, 2])]
        return np.unique(np.concatenate(found))
