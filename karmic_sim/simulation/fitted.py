"""A fit to a draw, and how good its decisions are under the true law."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.items import Item
from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Purpose
from karmic_sim.classifiers.procedure import Procedure
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.comparison import Comparison
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.distributions.integrals.normal import NormalComparison
from karmic_sim.estimators.base import FitBase
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.builtin import NoMetric
from karmic_sim.metrics.constraints import Lagrangian
from karmic_sim.simulation.draw import Draw

_COARSE_SHARE = 0.1
_COARSE_FLOOR = 0.01


class NoScoresError(DataError):
    """A method gives only labels. A measure that needs more is NaN, which is no failure."""


@dataclass(frozen=True, eq=False)
class Target:
    """A metric, and its Bayes rule on the law. Of a constrained goal, it is the Lagrangian."""

    metric: Metric
    bayes: BayesRule

    @property
    def goal(self) -> Metric:
        """The metric as it was declared, which is what rules and methods get."""
        return self.metric.declared

    @property
    def has_metric(self) -> bool:
        return not isinstance(self.metric, NoMetric)


class Score(NamedTuple):
    """The numbers of a rule's cell, in the order in which they are stored."""

    excess: float
    utility: float
    threshold: float
    excess_error: float


class Labeller(NamedTuple):
    """The classifier that calls a row positive where the estimate in `comparison` passes `cut`."""

    comparison: Comparison
    cut: float
    threshold: float
    """As it is recorded. It is NaN for a method that does not state one."""


class Fitted(ABC):
    """One fit of a `Learner`, which serves every metric, rule and measure."""

    def __init__(
        self, draw: Draw, learner: Any, points: int, fit: Item, scores: FitBase | None
    ) -> None:
        self.draw, self.learner, self.fit = draw, learner, fit
        self.n_train = draw.scaled(learner.n_train)
        self._points, self._scores = points, scores

    @abstractmethod
    def decide(self, target: Target, rule: RuleBase) -> Labeller: ...

    def refit(self, draw: Draw) -> "Fitted":
        """The same learner's fit to other rows."""
        return self.learner.fit(draw, self._points)

    @property
    def scores(self) -> FitBase:
        """The estimate of η."""
        if self._scores is None:
            raise NoScoresError("the method's fit has no predict_proba")
        return self._scores

    @shared
    def comparison(self) -> Comparison:
        return self._compared(self.scores)

    def ranking(self) -> Comparison:
        """For a measure that reads only the order of the scores."""
        return self.comparison()

    def _compared(self, fit: FitBase) -> Comparison:
        # Not a method: the comparison keeps it, and a cycle would keep a large sample in memory.
        predict = partial(_predict, fit, self.draw)
        parts = (self.draw.points(self._points), predict)
        forms = self.draw.population.forms
        if not forms.integrates_lines or not (index := fit.linear_index()):
            return Comparison(*parts, partial(_log_odds, fit, self.draw))
        return (LinearComparison if forms.linear_rules else NormalComparison)(*parts, index)

    @shared
    def once(self, step: Callable[..., Any], target: Target, rule: RuleBase | None) -> Any:
        """What `step(self, target, rule)` gives, for several measures to share."""
        return step(self, target, rule)

    @shared
    def decision(self, target: Target, rule: RuleBase) -> Labeller:
        """`decide`, for several measures to share."""
        return self.decide(target, rule)

    def confusion(self, target: Target, rule: RuleBase) -> Confusion:
        if rule.reads_metric and not target.has_metric:
            raise SpecificationError("the study has no metric, so its rule chooses no threshold.")
        comparison, cut, _ = self.decision(target, rule)
        return comparison.assess(cut, target.bayes, target.metric)[0]

    def score(self, target: Target, rule: RuleBase) -> Score:
        if not target.has_metric:
            threshold = math.nan if rule.reads_metric else self.decide(target, rule).threshold
            return Score(math.nan, math.nan, threshold, math.nan)
        metric, bayes = target.metric, target.bayes
        comparison, cut, threshold = self.decision(target, rule)
        confusion, error = comparison.assess(cut, bayes, metric)
        utility = metric(confusion)
        excess = bayes.utility - utility
        if isinstance(metric, Lagrangian):
            utility = metric.goal.objective(confusion)
        if not math.isfinite(excess):
            raise DataError(f"the metric {metric.name!r} is not finite for the fitted rule")
        if error > _COARSE_SHARE * excess and error > _COARSE_FLOOR / self.draw.n:
            warnings.warn(
                "the integration error is over a tenth of the excess; raise integration_points",
                stacklevel=1,
            )
        return Score(excess, utility, threshold, error)


class FittedSteps(Fitted):
    """An estimate of η, whose threshold a rule chooses."""

    def __init__(self, draw: Draw, learner: Any, points: int, procedure: Procedure) -> None:
        super().__init__(draw, learner, points, procedure.fit, procedure.fit)
        self._procedure, self._rule_stream = procedure, draw.stream(Purpose.RULE)

    def decide(self, target: Target, rule: RuleBase) -> Labeller:
        threshold = self._procedure.threshold(rule, target.goal, self._rule_stream)
        return Labeller(self.comparison(), threshold, threshold)


def _log_odds(fit: FitBase, draw: Draw, X: Any) -> np.ndarray | None:
    return fit.log_odds(draw.named(X))


def _predict(fit: FitBase, draw: Draw, X: Any) -> np.ndarray:
    scores = fit.predict(draw.named(X))
    if math.isnan(scores.max()):
        raise DataError("predict must give probabilities, and gave NaN")
    return scores
