"""Integrals that compare any estimate η̂ with the law's η."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.points import Nodes
from karmic_sim.distributions.population import Population
from karmic_sim.distributions.rows import eta_at
from karmic_sim.metrics.base import Confusion, Metric


class Comparison:
    """Quasi-Monte Carlo integration, which asks nothing of η̂ but its values.

    `rng` makes a generator in its first state, so that no integral depends on the ones before it.
    """

    def __init__(
        self,
        population: Population,
        predict: Callable[[Any], np.ndarray],
        rng: Callable[[], np.random.Generator],
        points: int,
    ) -> None:
        self.population = population
        self.predict = predict
        self._rng = rng
        self._points = points
        self._focused: dict[float, tuple[Nodes, np.ndarray]] = {}

    def assess(self, threshold: float, bayes: BayesRule, metric: Metric) -> tuple[Confusion, float]:
        """The matrix of the rule η̂ > threshold, and the standard error of its excess.

        Only the difference from the Bayes rule is integrated. It lives where the two disagree, so
        its error shrinks with the excess, unlike that of a test set.
        """
        if bayes.threshold not in self._focused:
            nodes = self.population.nodes(self._points, self._rng(), bayes)
            self._focused[bayes.threshold] = nodes, self.predict(nodes.features)
        nodes, estimate = self._focused[bayes.threshold]
        called = estimate > threshold
        differ = np.flatnonzero(called != (nodes.eta > bayes.threshold))
        mass = np.where(called[differ], 1.0, -1.0) * nodes.weights[differ]
        group = differ // (len(called) // nodes.groups)
        tp = np.bincount(group, mass * nodes.eta[differ], nodes.groups)
        fp = np.bincount(group, mass, nodes.groups) - tp
        confusion = bayes.shifted(tp.sum(), fp.sum())
        # A rule that predicts one class has a known matrix, where a square root is very steep.
        if called.all() or not called.any():
            rate = bayes.positive_rate
            confusion = (rate, 1 - rate, 0.0, 0.0) if called[0] else (0.0, 0.0, rate, 1 - rate)
        if nodes.groups == 1:
            return confusion, 0.0
        by_group = metric(bayes.shifted(tp * nodes.groups, fp * nodes.groups))
        error = float(np.std(by_group, ddof=1)) / math.sqrt(nodes.groups)
        if bayes.threshold_error:
            tilt = bayes.threshold_error * float(metric.karmic_constant(bayes.confusion))
            error = math.hypot(error, tilt * mass.sum())
        return confusion, error

    def expect(self, function: Callable[[np.ndarray, np.ndarray], Any]) -> float:
        """E function(η(X), η̂(X))."""
        nodes, estimate = self._even
        return float(np.sum(nodes.weights * function(nodes.eta, estimate)))

    @cached_property
    def l1(self) -> float:
        """E|η̂ − η|."""
        return self.expect(lambda eta, estimate: np.abs(estimate - eta))

    @cached_property
    def ks(self) -> float:
        """The largest |P(η̂ > δ) − P(η > δ)| over δ."""
        tp, fp = self._shifts
        return float(np.abs(tp + fp).max())

    @cached_property
    def confusion_gap(self) -> float:
        """The largest Euclidean ‖C(η̂ > δ) − C(η > δ)‖ over δ."""
        return math.sqrt(2) * float(np.hypot(*self._shifts).max())

    @cached_property
    def sup_error(self) -> float:
        """The largest |η̂ − η| at the integration points and on the faces of a bounded support."""
        nodes, estimate = self._even
        largest = np.abs(estimate - nodes.eta).max()
        faces = self.population.faces(self._points // 4, self._rng())
        if faces is not None:
            errors = self.predict(faces) - eta_at(self.population.law, faces)
            largest = max(largest, np.abs(errors).max())
        return float(largest)

    @cached_property
    def matched_mass_ratio(self) -> float:
        """The largest gap between ∫η̂ and ∫η over their top sets of equal mass, over L1."""
        nodes, estimate = self._even
        gaps = np.cumsum((np.sort(estimate) - np.sort(nodes.eta))[::-1])
        distance = np.abs(estimate - nodes.eta).sum()
        return float(np.abs(gaps).max() / distance) if distance else 0.0

    @cached_property
    def _even(self) -> tuple[Nodes, np.ndarray]:
        nodes = self.population.nodes(self._points, self._rng())
        return nodes, self.predict(nodes.features)

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """TP and FP of η̂ > δ less those of η > δ, at every δ where either changes."""
        nodes, estimate = self._even
        values = np.concatenate([estimate, nodes.eta])
        order = np.argsort(values)
        last_of_ties = np.append(np.diff(values[order]) > 0, True)
        mass = np.concatenate([-nodes.weights, nodes.weights])[order]
        tp = np.cumsum(mass * np.tile(nodes.eta, 2)[order])[last_of_ties]
        return tp, np.cumsum(mass)[last_of_ties] - tp
