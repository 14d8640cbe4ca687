"""The built-in measures, each of which is one more number from a replication."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.base.items import Item
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals import performance
from karmic_sim.results.variables import HIGHER, LOWER, Goal
from karmic_sim.simulation.fitted import Fitted, Target

_TP, _FP, _FN, _TN = range(4)


class MeasureBase(Item, ABC):
    """What a replication asks of a measure."""

    @property
    @abstractmethod
    def long_name(self) -> str | None: ...

    @property
    def reads_threshold(self) -> bool:
        """Whether it has a value for each threshold rule."""
        return False

    @property
    def reads_metric(self) -> bool:
        """Whether it reads the metric or its Bayes rule, other than through a chosen threshold."""
        return False

    @property
    def has_error(self) -> bool:
        return False

    @property
    def is_integral(self) -> bool:
        """Whether it rests on integrals over the law, and so on any reference sample."""
        return False

    @property
    @abstractmethod
    def goal(self) -> Goal: ...

    @abstractmethod
    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        """The number, and then the standard error of its integration if it `has_error`."""


class _Definition(NamedTuple):
    long_name: str
    compute: Callable[[Fitted, Target, RuleBase | None], tuple[float, ...]]
    goal: Goal
    has_error: bool = False
    reads_threshold: bool = False
    is_integral: bool = True
    version: int = 1
    """Raised when this measure's numbers change, so that stores compute it again."""


def _disagreement(fitted: Fitted, target: Target) -> float:
    confusion, _ = fitted.comparison().assess(target.bayes.threshold, target.bayes, target.metric)
    return target.bayes.disagreement(confusion)


def _confusion_shift(fitted: Fitted, target: Target) -> float:
    confusion, _ = fitted.comparison().assess(target.bayes.threshold, target.bayes, target.metric)
    return math.dist(confusion, target.bayes.confusion)


def _pointwise_error(fitted: Fitted, target: Target) -> float:
    features, eta = fitted.draw.population.boundary_point(target.bayes)
    return float(abs(fitted.comparison().predict(features)[0] - eta))


def _wald_level(fitted: Fitted, target: Target) -> float:
    law = fitted.draw.population.forms.linear_rules
    index = fitted.scores.linear_index() if law else None
    if law is None or index is None or index.link != "logit" or "x1" not in index.slopes:
        return math.nan
    matrix, noise = law.information(), dict(index.slopes)
    error = np.array([index.intercept - law.intercept, noise.pop("x1") - law.separation])
    distance = error @ matrix @ error + matrix[0, 0] * sum(slope**2 for slope in noise.values())
    return float(special.chdtr(2 + len(noise), fitted.n_train * distance))


def _integral(name: str) -> Callable[[Fitted, Target], float]:
    return lambda fitted, _: getattr(fitted.comparison(), name)()


def _plain(
    long_name: str,
    of: Callable[[Fitted, Target], float],
    goal: Goal = LOWER,
    is_integral: bool = True,
) -> _Definition:
    return _Definition(
        long_name, lambda fitted, target, _: (of(fitted, target),), goal, is_integral=is_integral
    )


def _of_scores(
    long_name: str, statistic: performance.Statistic, goal: Goal, version: int = 1
) -> _Definition:
    def compute(fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        return fitted.comparison().integral(statistic)

    return _Definition(long_name, compute, goal, has_error=True, version=version)


def _of_labels(long_name: str, part: int, rest: int) -> _Definition:
    def compute(fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        assert rule is not None
        comparison, cut, _ = fitted.decision(target, rule)
        return comparison.share(cut, target.bayes, target.metric, part, rest)

    return _Definition(long_name, compute, HIGHER, has_error=True, reads_threshold=True)


PAPER_MEASURES = {
    "l1": _plain("L1 error of the estimate", _integral("l1")),
    "ks": _plain("KS distance between the laws of the estimate and of η", _integral("ks")),
    "sup_error": _plain("largest error of the estimate", _integral("sup_error"), is_integral=False),
    "confusion_gap": _plain(
        "largest distance between confusion matrices", _integral("confusion_gap")
    ),
    "matched_mass_ratio": _plain(
        "gap at equal predicted mass, over L1", _integral("matched_mass_ratio"), Goal()
    ),
    "disagreement": _plain("weighted disagreement W with the Bayes rule", _disagreement),
    "pointwise_error": _plain(
        "error of the estimate at a point of the Bayes boundary",
        _pointwise_error,
        is_integral=False,
    ),
    "wald_level": _plain(
        "chi-squared level of the MLE's Wald distance from the truth",
        _wald_level,
        Goal(),
        is_integral=False,
    ),
}
"""Those whose names no other measure may take as its label."""

MEASURES = PAPER_MEASURES | {
    "confusion_shift": _plain("distance between confusion matrices at δ*", _confusion_shift),
    "auc": _of_scores("AUC", performance.auc, HIGHER),
    "brier": _of_scores("Brier score", performance.brier, LOWER),
    "log_loss": _of_scores("log loss", performance.log_loss, LOWER, version=2),
    "calibration_slope": _of_scores(
        "calibration slope", performance.calibration_slope, Goal(target=1.0), version=2
    ),
    "calibration_intercept": _of_scores(
        "calibration intercept", performance.calibration_intercept, Goal(target=0.0), version=2
    ),
    "certain_share": _of_scores(
        "share of predictions of exactly 0 or 1", performance.certain_share, Goal()
    ),
    "sensitivity": _of_labels("sensitivity", _TP, _FN),
    "specificity": _of_labels("specificity", _TN, _FP),
    "ppv": _of_labels("positive predictive value", _TP, _FP),
    "npv": _of_labels("negative predictive value", _TN, _FN),
}


@dataclass(frozen=True)
class NamedMeasure(MeasureBase):
    revision: ClassVar[int] = 1
    name: str
    version: int = 1

    @property
    def long_name(self) -> str:
        return MEASURES[self.name].long_name

    @property
    def reads_threshold(self) -> bool:
        return MEASURES[self.name].reads_threshold

    @property
    def reads_metric(self) -> bool:
        return self.name in ("disagreement", "pointwise_error", "confusion_shift")

    @property
    def has_error(self) -> bool:
        return MEASURES[self.name].has_error

    @property
    def is_integral(self) -> bool:
        return MEASURES[self.name].is_integral

    @property
    def goal(self) -> Goal:
        return MEASURES[self.name].goal

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        return MEASURES[self.name].compute(fitted, target, rule)
