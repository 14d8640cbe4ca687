"""Integrals that compare any estimate η̂ with the law's η."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.base.sharing import shared
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.performance import ScoreLaw, scores_at
from karmic_sim.distributions.integrals.points import Nodes, standard_error
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.distributions.law import take
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.builtin import NoMetric

Cells = tuple[int, ...]
_ROUNDED = 20.0
"""Beyond these log odds, a probability near 1 has lost half of their digits."""


class Integral(NamedTuple):
    """A number or a curve, with the standard error of its integration."""

    value: Any
    error: Any


class Points:
    """The points of one replication's integrals, which all its estimates share.

    `rng` makes a generator in its first state, so that no integral depends on the ones before it.
    `n` is the sample size, which says how near the Bayes boundary a fitted one can be.
    """

    def __init__(
        self, population: Population, rng: Callable[[], np.random.Generator], count: int, n: int
    ) -> None:
        self.population, self.rng, self.count, self._n = population, rng, count, n

    @shared
    def even(self) -> Nodes:
        return self.population.nodes(self.count, self.rng())

    @shared
    def focused(self, focus: float) -> Nodes:
        return self.population.nodes(self.count, self.rng(), focus, 8 / self._n)

    @shared
    def faces(self) -> Any:
        return self.population.faces(self.count // 4, self.rng())


class Comparison:
    """Quasi-Monte Carlo integration, which asks nothing of η̂ but its values."""

    is_exact = False
    """Whether `assess` has no error of integration."""

    def __init__(
        self,
        points: Points,
        predict: Callable[[Any], np.ndarray],
        log_odds: Callable[[Any], np.ndarray | None] = lambda features: None,
    ) -> None:
        self.population, self.predict, self._points = points.population, predict, points
        self._stated_log_odds = log_odds

    def assess(self, threshold: float, bayes: BayesRule, metric: Metric) -> tuple[Confusion, float]:
        """The matrix of the rule η̂ > threshold, and the standard error of its excess.

        Only the difference from the Bayes rule is integrated. It lives where the two disagree, so
        its error shrinks with the excess, unlike that of a test set.
        """
        nodes, called, tp, fp, moved = self._changes(threshold, bayes, metric)
        confusion = bayes.shifted(tp.sum(), fp.sum())
        # A rule that predicts one class has a known matrix, where a square root is very steep.
        if called.all() or not called.any():
            rate = bayes.positive_rate
            confusion = (rate, 1 - rate, 0.0, 0.0) if called[0] else (0.0, 0.0, rate, 1 - rate)
        if nodes.groups == 1:
            return confusion, 0.0
        by_group = metric(bayes.shifted(tp * nodes.groups, fp * nodes.groups))
        error = float(standard_error(by_group))
        if bayes.threshold_error:
            tilt = bayes.threshold_error * float(metric.karmic_constant(bayes.confusion))
            error = math.hypot(error, tilt * moved)
        return confusion, error

    def share(
        self, threshold: float, bayes: BayesRule, metric: Metric, part: Cells, rest: Cells
    ) -> Integral:
        """Some cells of that matrix over their sum with others, such as TP / (TP + FN)."""
        confusion, _ = self.assess(threshold, bayes, metric)
        counted = sum(confusion[cell] for cell in part)
        total = counted + sum(confusion[cell] for cell in rest)
        if not total > 0:
            return Integral(math.nan, math.nan)
        value = counted / total
        if self.is_exact:
            return Integral(value, 0.0)
        nodes, called, tp, fp, _ = self._changes(threshold, bayes, metric)
        if nodes.groups == 1:
            return Integral(value, 0.0)
        gradient = np.zeros(4)
        gradient[[*part]], gradient[[*rest]] = (1 - value) / total, -value / total
        by_group = gradient @ [tp, fp, -tp, -fp] * nodes.groups
        # Unlike an excess, a share also carries the error of a law that is known by a sample.
        classes = np.array([nodes.eta, 1 - nodes.eta])
        influence = gradient @ np.vstack([classes * called, classes * ~called])
        of_the_law = nodes.weights @ influence**2 / self.population.reference_rows
        return Integral(value, math.sqrt(standard_error(by_group) ** 2 + of_the_law))

    def integral(self, statistic: str, *points: Any) -> Integral:
        """A method of `ScoreLaw`, with its standard error from the spread over the groups."""
        value, *by_group = self._by_group(statistic, *points)
        if not (by_group and np.isfinite(value).any()):
            return Integral(value, value - value)  # It is NaN for an infinite value.
        return Integral(value, standard_error(by_group))

    def expect(self, function: Callable[..., Any], with_features: bool = False) -> float:
        """E function(η(X), η̂(X)). With features, X comes third, in the law's own form."""
        nodes, estimate = self._rows() if with_features else self._even()
        features = [nodes.features] if with_features else []
        values = function(nodes.eta.copy(), estimate.copy(), *features)
        return float(np.sum(nodes.weights * np.asarray(values)))

    @shared
    def l1(self) -> float:
        """E|η̂ − η|."""
        nodes, estimate = self._even()
        return float(nodes.weights @ np.abs(estimate - nodes.eta))

    @shared
    def ks(self) -> float:
        """The largest |P(η̂ > δ) − P(η > δ)| over δ."""
        return self._largest(lambda shift: shift.sum(axis=0, keepdims=True))

    @shared
    def confusion_gap(self) -> float:
        """The largest Euclidean ‖C(η̂ > δ) − C(η > δ)‖ over δ."""
        return math.sqrt(2) * self._largest(lambda shift: shift)

    @shared
    def sup_error(self) -> float:
        """The largest |η̂ − η| at the integration points and on the faces of a bounded support."""
        nodes, estimate = self._even()
        largest = np.abs(estimate - nodes.eta).max()
        faces = self._points.faces()
        if faces is not None:
            errors = self.predict(faces) - self.population.law.eta(faces)
            largest = max(largest, np.abs(errors).max())
        return float(largest)

    @shared
    def matched_mass_ratio(self) -> float:
        """The largest gap between ∫η̂ and ∫η over their top sets of equal mass, over L1."""
        nodes, estimate = self._even()
        gaps = np.cumsum((np.sort(estimate) - np.sort(nodes.eta))[::-1])
        distance = np.abs(estimate - nodes.eta).sum()
        return float(np.abs(gaps).max() / distance) if distance else 0.0

    @shared
    def _focused(self, focus: float) -> tuple[Nodes, np.ndarray]:
        nodes = self._points.focused(focus)
        return nodes, self.predict(nodes.features)

    def _even(self) -> tuple[Nodes, np.ndarray]:
        """Evenly spread points and η̂ there. They need have no features."""
        return self._rows()

    @shared
    def _rows(self) -> tuple[Nodes, np.ndarray]:
        nodes = self._points.even()
        return nodes, self.predict(nodes.features)

    @shared
    def _by_group(self, statistic: str, *points: Any) -> list[Any]:
        """The statistic on all the points, and then on each group."""
        value, *groups = (getattr(scores, statistic)(*points) for scores in self._scores())
        # A group may have no point near a risk.
        return [value, *(np.where(np.isnan(it), value, it) if points else it for it in groups)]

    @shared
    def _scores(self) -> list[ScoreLaw]:
        return scores_at(*self._log_odds())

    def _log_odds(self) -> tuple[Nodes, np.ndarray]:
        """Even points and logit η̂ there, from the fit itself if its probabilities are rounded."""
        nodes, estimate = self._even()
        log_odds = special.logit(estimate)
        if np.abs(log_odds).max() > _ROUNDED:
            stated = self._stated_log_odds(nodes.features)
            if stated is not None and np.abs(special.expit(stated) - estimate).max() < 1e-6:
                return nodes, stated
        return nodes, log_odds

    def _largest(self, view: Callable[[np.ndarray], np.ndarray]) -> float:
        """The largest length over δ of a linear view of the change in (TP, FP).

        The peak of a noisy curve is too high, which would pass for a slow decay. So each half of
        the points chooses the δ at which the other half measures.
        """
        halves = [view(shift) for shift in self._shifts()]
        largest = 0.0
        for chooser, measurer in zip(halves, reversed(halves), strict=True):
            lengths = np.linalg.norm(chooser, axis=0)
            at = lengths.argmax()
            largest += chooser[:, at] @ measurer[:, at] / (lengths[at] or 1.0)
        return float(max(largest, 0.0))

    @shared
    def _shifts(self) -> list[np.ndarray]:
        """TP and FP of η̂ > δ less those of η > δ at every δ, in two halves unless exact."""
        nodes, estimate = self._even()
        values = np.concatenate([estimate, nodes.eta])
        order = np.argsort(values)
        last_of_ties = np.append(np.diff(values[order]) > 0, True)
        rows = order % len(estimate)
        eta, mass = nodes.eta[rows], np.where(order < len(estimate), -1, 1) * nodes.weights[rows]
        first = rows < len(estimate) // 2
        parts = [mass] if nodes.groups == 1 else [mass * first, mass * ~first]
        return [
            np.cumsum([part * eta, part * (1 - eta)], axis=1)[:, last_of_ties] for part in parts
        ]

    @shared
    def _changes(self, threshold: float, bayes: BayesRule, metric: Metric) -> tuple[Any, ...]:
        """Points, a rule's calls, its TP and FP less the Bayes rule's by group, and its added mass.

        With no Bayes boundary to crowd at, or no choice of points, one prediction serves for all.
        """
        is_even = isinstance(metric, NoMetric) or self.population.forms.support is not None
        nodes, estimate = self._even() if is_even else self._focused(bayes.negative_calls)
        called = estimate > threshold
        may_differ = called != (nodes.eta > bayes.threshold)
        differ = np.flatnonzero(may_differ | (nodes.eta == bayes.threshold))
        eta = nodes.eta[differ]
        mass = (called[differ] - bayes.calls(eta)) * nodes.weights[differ]
        group = differ // (len(called) // nodes.groups)
        tp = np.bincount(group, mass * eta, nodes.groups)
        return nodes, called, tp, np.bincount(group, mass, nodes.groups) - tp, mass.sum()


class PartComparison(Comparison):
    """The integrals of a comparison on one group of its points, and so one part of the reference.

    `focus` is the whole's, whose points and predictions are used again.
    """

    def __init__(self, whole: Comparison, part: int, focus: float) -> None:
        super().__init__(whole._points, whole.predict)
        self._whole, self._part, self._focus = whole, part, focus

    def _focused(self, focus: float) -> tuple[Nodes, np.ndarray]:
        return self._own(*self._whole._focused(self._focus))

    def _even(self) -> tuple[Nodes, np.ndarray]:
        return self._own(*self._whole._even())

    def _rows(self) -> tuple[Nodes, np.ndarray]:
        nodes, estimate = self._even()
        rows = slice(self._part * len(estimate), (self._part + 1) * len(estimate))
        return nodes._replace(features=take(self._whole._rows()[0].features, rows)), estimate

    def integral(self, statistic: str, *points: Any) -> Integral:
        value = self._whole._by_group(statistic, *points)[1 + self._part]
        return Integral(value, np.zeros_like(value))

    def _own(self, nodes: Nodes, values: np.ndarray) -> tuple[Nodes, np.ndarray]:
        eta, weights, values = (
            array.reshape(nodes.groups, -1)[self._part]
            for array in (nodes.eta, nodes.weights, values)
        )
        return Nodes(None, eta, weights * nodes.groups, 1), values
