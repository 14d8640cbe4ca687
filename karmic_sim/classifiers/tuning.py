"""The second step on real data: the threshold, its uncertainty, and whether to trust it."""

import math
import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, SeparationWarning, SpecificationError
from karmic_sim.base.items import default_label
from karmic_sim.base.positive_class import is_symmetric
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.calibration import Calibration, check_calibration
from karmic_sim.classifiers.confidence import Guarantee, design_effect
from karmic_sim.classifiers.limits import Estimate, auc_draws, confusion_draws, with_limits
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
from karmic_sim.estimators.scores import only_ranks
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.constraints import PROPORTIONS, Constrained, objective_of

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
    if isinstance(rule, Bisection) and not objective_of(metric).has_gradient:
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
        self.groups = None
        if groups is not None:
            self.groups = np.unique(groups[procedure.tuning], return_inverse=True)[1]
        with warnings.catch_warnings():
            # A fold's model lends only its scores, and the user's own fit is not separated.
            warnings.simplefilter("ignore", SeparationWarning)
            sample = procedure.sample(rule, self._stream)
            if isinstance(metric, Constrained) and not (groups is sample.weights is None):
                sample.design_effect *= design_effect(sample, metric, self.groups)
            self._design_effect = sample.design_effect
            self.threshold = procedure.threshold(rule, metric, self._stream)
        self.scores, self.labels, self.weights = sample.scores, sample.labels, sample.weights
        # Only a user's rule reads the features, and a saved classifier should not carry the data.
        self._features = sample.features if isinstance(rule, UserRule) else None
        self.rule, self.metric, self.probabilities = rule, metric, probabilities
        self.n_fitted = procedure.n_fitted
        self.n_folds = len(procedure.folds) if isinstance(procedure, CrossFitted) else 0
        if self.guarantee:
            is_hopeless = math.isnan(self.guarantee.plain_cut[0])
        else:
            is_hopeless = not metric.has_gradient and len(np.unique(metric(sample.confusions))) == 1
        if is_hopeless:
            raise DataError(f"on the tuning rows, no cut meets the constraint of {metric.name!r}.")
        if diagnosis := self.diagnosis():
            warnings.warn(diagnosis, stacklevel=3)  # At whoever called `fit`.

    def sample(self, rows: Any = slice(None)) -> ScoredSample:
        """The tuning rows, or a selection of them."""
        features = self._features
        sample = ScoredSample(
            self.scores[rows],
            self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            features=None if features is None else lambda: features.iloc[rows].copy(),
            stream=self._stream,
        )
        sample.design_effect = self._design_effect
        return sample

    @property
    def guarantee(self) -> Guarantee | None:
        if isinstance(self.metric, Constrained):
            return Guarantee(self.sample(), self.metric, self.threshold)
        return None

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
    def estimates(self) -> dict[str, Estimate]:
        """The metric and the usual rates at `threshold`, and the AUC, on the tuning rows."""
        rng = np.random.default_rng(self._bootstrap_seed)
        units = np.arange(len(self.scores)) if self.groups is None else self.groups
        weights = np.ones(len(units)) if self.weights is None else self.weights
        called, observed = self.scores > self.threshold, self.sample().confusion_at(self.threshold)
        shares = confusion_draws(called, self.labels, weights, units, rng)
        objective = objective_of(self.metric)
        drawn = np.array(objective(*shares))
        # A function with an `if` may be −inf where its constraint is missed: it then has no limits.
        drawn[np.isneginf(drawn)] = np.nan
        found = {self.metric.name: (objective(observed), drawn)}
        for name in ("sensitivity", "specificity", "ppv", "npv"):
            [part], [rest] = PROPORTIONS[name]
            total = observed[part] + observed[rest]
            rate = observed[part] / total if total > 0 else math.nan
            found.setdefault(name, (rate, shares[part] / (shares[part] + shares[rest])))
        found["auc"] = auc_draws(self.scores, self.labels, weights, units, rng)
        return {name: self._estimate(*pair) for name, pair in found.items()}

    def _resampled(self, rng: np.random.Generator) -> np.ndarray:
        size = len(self.scores)
        if self.groups is None:
            return rng.integers(size, size=size)
        count = self.groups.max() + 1
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        return np.repeat(np.arange(size), times_drawn[self.groups])

    @cached_property
    def threshold_estimate(self) -> Estimate:
        found = self._estimate(self.threshold, self.bootstrap)
        if not isinstance(self.rule, Bisection):
            return found
        # Bisection returns the middle of its last interval, whose whole width is in doubt.
        size = len(self.scores)
        half = 2.0 ** (math.ceil(math.log2(math.log(size) / size)) - 2)
        return found._replace(low=max(found.low - half, 0.0), high=min(found.high + half, 1.0))

    def _estimate(self, value: float, draws: np.ndarray) -> Estimate:
        units = len(self.scores) if self.groups is None else max(self.groups.max() + 1, 2)
        return with_limits(value, draws, units)

    def diagnosis(self) -> str | None:
        """A constraint's lack of confidence, or a loss of over 1% from miscalibration."""
        if guarantee := self.guarantee:
            return guarantee.shortfall()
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
