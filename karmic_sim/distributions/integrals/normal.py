"""The integrals of a linear model on a law with a normal index, in any dimension."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.sharing import shared
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.comparison import Comparison, Points
from karmic_sim.distributions.integrals.performance import ScoreLaw
from karmic_sim.distributions.integrals.points import GROUPS, Nodes, sobol_points
from karmic_sim.distributions.integrals.quadrature import linear_scores
from karmic_sim.metrics.base import Confusion, Metric


class NormalComparison(Comparison):
    """The true index and the model's are jointly normal, so two coordinates are enough."""

    is_exact = True

    def __init__(
        self, points: Points, predict: Callable[[Any], np.ndarray], index: LinearIndex
    ) -> None:
        super().__init__(points, predict)
        assert self.population.forms.normal_index is not None
        self._law = self.population.forms.normal_index
        self._offset, self._slope, self._noise = self._law.project(index)
        self._link = LINKS[index.link]

    def assess(self, threshold: float, bayes: BayesRule, metric: Metric) -> tuple[Confusion, float]:
        return self._confusion(threshold), 0.0

    @shared
    def _confusion(self, threshold: float) -> Confusion:
        if 0 < threshold < 1:
            offset = self._offset - float(self._link.to_index(threshold))
        else:
            offset = math.copysign(1e30, 0.5 - threshold)
        return self._law.linear_confusion(offset, self._slope, self._noise)

    def l1(self) -> float:
        return self._law.l1(self._link, self._offset, self._slope, self._noise)

    @shared
    def _scores(self) -> list[ScoreLaw]:
        line = self._offset, self._slope, self._noise
        return [linear_scores(self._law.index_law, self._link, *line)]

    @shared
    def _even(self) -> tuple[Nodes, np.ndarray]:
        along, across = special.ndtri(sobol_points(self._points.count, 2, self._points.rng())).T
        weights = np.full(self._points.count, 1 / self._points.count)
        index = self._offset + self._slope * along + self._noise * across
        return Nodes(None, self._law.eta(along), weights, GROUPS), self._link.to_probability(index)
