"""An estimator's fit to a draw, and how good its rules are under the true law."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from karmic_sim.classifiers.procedure import HeldOut
from karmic_sim.classifiers.splits import leading_split
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.comparison import Comparison
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.errors import DataError
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.metrics.base import Metric
from karmic_sim.sharing import shared
from karmic_sim.simulation.draw import Draw
from karmic_sim.streams import Purpose
from karmic_sim.thresholds.rules import RuleBase

_COARSE_SHARE = 0.1
_COARSE_FLOOR = 0.01


@dataclass(frozen=True)
class Target:
    """A metric, and its Bayes rule on the law."""

    metric: Metric
    bayes: BayesRule


class Score(NamedTuple):
    """The numbers of a rule's cell, in the order in which they are stored."""

    excess: float
    utility: float
    threshold: float
    excess_error: float


class Fitted:
    """One fit, which serves every metric, rule and measure."""

    def __init__(self, draw: Draw, estimator: EstimatorBase, n_train: int, points: int) -> None:
        self.draw, self.n_train, self._points = draw, n_train, points
        split = leading_split(n_train)
        self._held_out = HeldOut(estimator, draw, split, draw.stream(Purpose.ESTIMATOR))
        self._rule_stream = draw.stream(Purpose.RULE)
        self.fit = self._held_out.fit
        # Not a method: the comparison keeps it, and a cycle would keep a large sample in memory.
        self.predict = partial(_predict, self.fit, draw)

    @shared
    def comparison(self) -> Comparison:
        population, stream = self.draw.population, self.draw.stream(Purpose.INTEGRATION)
        parts = (population, self.predict, stream.generator, self._points, self.draw.n)
        index = self.fit.linear_index() if population.forms.linear_rules else None
        return LinearComparison(*parts, index) if index else Comparison(*parts)

    def score(self, target: Target, rule: RuleBase) -> Score:
        metric, bayes = target.metric, target.bayes
        threshold = self._held_out.threshold(rule, metric, self._rule_stream)
        confusion, error = self.comparison().assess(threshold, bayes, metric)
        utility = metric(confusion)
        excess = bayes.utility - utility
        if not math.isfinite(excess):
            raise DataError(f"the metric {metric.name!r} is not finite for the fitted rule")
        if error > _COARSE_SHARE * excess and error > _COARSE_FLOOR / self.draw.n:
            warnings.warn(
                "the integration error is over a tenth of the excess; raise integration_points",
                stacklevel=1,
            )
        return Score(excess, utility, threshold, error)


def _predict(fit: FitBase, draw: Draw, X: Any) -> np.ndarray:
    scores = fit.predict(draw.named(X))
    if math.isnan(scores.max()):
        raise DataError("predict must give probabilities, and gave NaN")
    return scores
