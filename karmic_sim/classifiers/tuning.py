"""The second step on real data: the threshold, its uncertainty, and whether to trust it."""

from __future__ import annotations

import math
import warnings
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.items import default_label
from karmic_sim.base.positive_class import is_symmetric
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.calibration import Calibration, check_calibration
from karmic_sim.classifiers.procedure import CrossFitted, Procedure
from karmic_sim.classifiers.rules import (
    Bisection,
    Empirical,
    Fixed,
    Oracle,
    RuleBase,
    UserRule,
    threshold_rule,
)
from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.estimators.scikit import only_ranks

if TYPE_CHECKING:
    from karmic_sim.metrics.base import Metric

RESAMPLES = 1_000
_LARGE = 50_000
_MATERIAL_LOSS = 0.01
REMEDY = (
    "Use threshold_rule='empirical' or 'smooth', which need only a ranking, or calibrate the "
    "model: drop class weights and resampling, add the terms that it lacks, or wrap it in "
    "scikit-learn's CalibratedClassifierCV."
)


def checked_rule(specification: Any, metric: Metric, model: Any) -> RuleBase:
    """The threshold rule for real data, unless it cannot work with this metric or model."""
    rule = threshold_rule("smooth" if specification is None else specification)
    if isinstance(rule, Oracle):
        raise SpecificationError("the 'oracle' rule needs the true law, so it is for studies only.")
    if isinstance(rule, Bisection) and not metric.has_gradient:
        metric.gradient((0.25, 0.25, 0.25, 0.25))  # It raises the error, which gives the remedy.
    if rule.needs_probabilities and only_ranks(model):
        raise SpecificationError(
            f"{type(model).__name__} has no predict_proba, and the rule {default_label(rule)} needs"
            " probabilities. Use threshold_rule='smooth' or 'empirical', which need only a ranking."
        )
    return rule


def favours_a_class(rule: RuleBase, metric: Metric) -> bool:
    """Whether the classifier or its metric depends on which class is the positive one."""
    return (isinstance(rule, Fixed) and rule.threshold != 0.5) or not is_symmetric(metric)


class Tuning:
    """The held-out `scores` and `labels`, and the `threshold` that a rule chose from them.

    `groups` has a number for each of the procedure's rows; the bootstrap keeps a group whole.
    """

    def __init__(
        self,
        procedure: Procedure,
        rule: RuleBase,
        metric: Metric,
        rng: np.random.Generator,
        *,
        groups: np.ndarray | None = None,
        probabilities: bool = True,
    ) -> None:
        rule_seed, self._bootstrap_seed = rng.integers(2**63, size=2).tolist()
        self._stream = Stream(partial(np.random.default_rng, rule_seed))
        sample = procedure.sample(rule, self._stream)
        self.scores, self.labels, self.weights = sample.scores, sample.labels, sample.weights
        # Only a user's rule reads the features, and a saved classifier should not carry the data.
        self._features = sample.features if isinstance(rule, UserRule) else None
        self.groups = None
        if groups is not None:
            self.groups = np.unique(groups[procedure.tuning], return_inverse=True)[1]
        self.rule, self.metric, self.probabilities = rule, metric, probabilities
        self.n_fitted = procedure.n_fitted
        self.n_folds = len(procedure.folds) if isinstance(procedure, CrossFitted) else 0
        self.threshold = procedure.threshold(rule, metric, self._stream)
        if not metric.has_gradient and len(np.unique(metric(sample.cuts[1]))) == 1:
            raise DataError(
                f"{metric.name!r} is the same at every threshold: on the tuning rows, no cut "
                "meets its constraint."
            )

    def sample(self, rows: Any = slice(None)) -> ScoredSample:
        """The tuning rows, or a selection of them."""
        features = self._features
        return ScoredSample(
            self.scores[rows],
            self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            features=None if features is None else lambda: features.iloc[rows].copy(),
            stream=self._stream,
        )

    def utility(self, threshold: float) -> float:
        """The metric on the tuning rows."""
        return float(self.metric(self.sample().confusion_at(threshold)))

    @cached_property
    def best_cut(self) -> float:
        """The threshold at which that is largest."""
        return Empirical().choose(self.sample(), self.metric)

    @cached_property
    def calibration(self) -> Calibration:
        # Of a prefit model's own rows nothing is known, so they are taken to be as many as these.
        n_fitted = self.n_fitted or len(self.scores)
        return check_calibration(self.scores, self.labels, n_fitted, self.weights)

    @cached_property
    def bootstrap(self) -> np.ndarray:
        """The threshold of each resample that has both classes."""
        rng, size = np.random.default_rng(self._bootstrap_seed), len(self.scores)
        found = []
        quick = size <= _LARGE and self.metric.has_gradient
        for _ in range(RESAMPLES if quick else RESAMPLES // 5):
            sample = self.sample(self._resampled(rng))
            if 0 < sample.positives < sample.size:
                found.append(self.rule.choose(sample, self.metric))
        return np.array(found or [np.nan])

    @cached_property
    def utilities(self) -> np.ndarray:
        """Draws of the metric at `threshold`, from Jeffreys's posterior for the four shares.

        A resample never fills an empty cell, so it takes ten positives that were all caught for a
        sensitivity of 1. Here each row or group gets an exponential weight, and each cell half a
        row more. Without weights or groups, that is a Dirichlet law of the four counts.
        """
        rng, size = np.random.default_rng(self._bootstrap_seed), len(self.scores)
        unit = np.arange(size) if self.groups is None else self.groups
        cell = 2 * (self.scores <= self.threshold) + ~self.labels
        totals = np.bincount(4 * unit + cell, self.weights, 4 * unit.max() + 4).reshape(-1, 4)
        # The added row is as heavy as those in its cell, or in its class if the cell is empty.
        alike = np.where(totals.any(axis=0), totals, np.tile(totals[:, :2] + totals[:, 2:], 2))
        added = (alike**2).sum(axis=0) / alike.sum(axis=0)
        distinct, times = np.unique(totals, axis=0, return_counts=True)
        draws = np.array([rng.gamma(times) @ distinct for _ in range(RESAMPLES)])
        draws += added * rng.gamma(0.5, size=draws.shape)
        values = self.metric(*draws.T / draws.sum(axis=1))
        # A constrained goal may be −inf where it is missed, and then the metric has no limits.
        return np.where(np.isneginf(values), np.nan, values)

    def _resampled(self, rng: np.random.Generator) -> np.ndarray:
        size = len(self.scores)
        if self.groups is None:
            return rng.integers(size, size=size)
        count = self.groups.max() + 1
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        return np.repeat(np.arange(size), times_drawn[self.groups])

    @property
    def threshold_limits(self) -> np.ndarray:
        limits = self._limits(self.bootstrap, self.threshold)
        if isinstance(self.rule, Bisection):
            # Bisection returns the middle of its last interval, whose whole width is in doubt.
            size = len(self.scores)
            half_width = 2.0 ** (math.ceil(math.log2(math.log(size) / size)) - 2)
            limits = np.clip(limits + np.array([-half_width, half_width]), 0, 1)
        return limits

    @property
    def utility_limits(self) -> np.ndarray:
        return self._limits(self.utilities, self.utility(self.threshold))

    def _limits(self, draws: np.ndarray, estimate: float) -> np.ndarray:
        """The middle 95% of the draws, widened as Student's t is for few rows or groups."""
        units = len(self.scores) if self.groups is None else max(self.groups.max() + 1, 2)
        tail = special.ndtr(special.stdtrit(units - 1, 0.025) * math.sqrt(units / (units - 1)))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return np.array([np.minimum(low, estimate), np.maximum(high, estimate)])

    def diagnosis(self) -> str | None:
        """The loss from miscalibration, and the remedy, if that is over 1% of the metric."""
        if not (isinstance(self.rule, Bisection) and self.calibration.rejected):
            return None
        reached, best = self.utility(self.threshold), self.utility(self.best_cut)
        if best - reached <= _MATERIAL_LOSS * abs(best):
            return None
        return (
            f"The scores are not calibrated, and bisection needs them to be: {self.calibration}. "
            f"On the tuning rows {self.metric.name} is {reached:.3g} at the chosen threshold "
            f"{self.threshold:.3g}, and {best:.3g} at {self.best_cut:.3g}. {REMEDY}"
        )

    def warn_if_misled(self) -> None:
        """Give the diagnosis, if there is one, as a warning to whoever called `fit`."""
        if diagnosis := self.diagnosis():
            warnings.warn(diagnosis, stacklevel=3)
