"""The second step on real data: the threshold, its uncertainty, and whether to trust it."""

from __future__ import annotations

import math
import warnings
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.classifiers.calibration import Calibration, check_calibration
from karmic_sim.classifiers.procedure import Procedure
from karmic_sim.streams import Stream
from karmic_sim.thresholds.rules import Bisection, Empirical, RuleBase
from karmic_sim.thresholds.sample import ScoredSample

if TYPE_CHECKING:
    from karmic_sim.metrics.base import Metric

RESAMPLES = 1_000
_LARGE = 50_000
_MATERIAL_LOSS = 0.01
REMEDY = (
    "Use threshold_rule='empirical', which needs only a ranking, or calibrate the model: drop "
    "class weights and resampling, add the terms that it lacks, or wrap it in scikit-learn's "
    "CalibratedClassifierCV."
)


class Tuning:
    """The held-out `scores` and `labels`, and the `threshold` that a rule chose from them."""

    def __init__(
        self, held_out: Procedure, rule: RuleBase, metric: Metric, rng: np.random.Generator
    ) -> None:
        rule_seed, self._bootstrap_seed = rng.integers(2**63, size=2).tolist()
        self._stream = Stream(partial(np.random.default_rng, rule_seed))
        sample = held_out.sample(self._stream)
        self.scores, self.labels, self._features = sample.scores, sample.labels, sample.features
        self.rule, self.metric, self.n_fitted = rule, metric, held_out.n_fitted
        self.threshold = held_out.threshold(rule, metric, self._stream)

    def sample(self, rows: Any = slice(None)) -> ScoredSample:
        """The tuning rows, or a selection of them."""
        features = self._features
        return ScoredSample(
            self.scores[rows],
            self.labels[rows],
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
        return check_calibration(self.scores, self.labels, self.n_fitted)

    @cached_property
    def bootstrap(self) -> np.ndarray:
        """For each resample with both classes, its own threshold and the metric at `threshold`."""
        rng, size = np.random.default_rng(self._bootstrap_seed), len(self.scores)
        found = []
        for _ in range(RESAMPLES if size <= _LARGE else RESAMPLES // 5):
            sample = self.sample(rng.integers(size, size=size))
            if 0 < sample.positives < size:
                utility = self.metric(sample.confusion_at(self.threshold))
                found.append((self.rule.choose(sample, self.metric), utility))
        return np.array(found, dtype=float)

    @property
    def limits(self) -> np.ndarray:
        """Lower and upper 95% limits (rows) for the threshold and the metric (columns)."""
        limits = np.quantile(self.bootstrap, [0.025, 0.975], axis=0)
        if isinstance(self.rule, Bisection):
            # Bisection returns the middle of its last interval, whose whole width is in doubt.
            size = len(self.scores)
            half_width = 2.0 ** (math.ceil(math.log2(math.log(size) / size)) - 2)
            limits[:, 0] = np.clip(limits[:, 0] + [-half_width, half_width], 0, 1)
        return limits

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
