"""The built-in measures. Each is one entry of `MEASURES`, with its words."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.sharing import shared
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.comparison import Comparison, Points
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.distributions.integrals.normal import NormalComparison
from karmic_sim.distributions.integrals.points import DEFAULT_POINTS
from karmic_sim.distributions.integrals.population import Population, population_of
from karmic_sim.measures import cutpoint
from karmic_sim.measures.base import MeasureBase
from karmic_sim.metrics.constraints import PROPORTIONS, Constrained
from karmic_sim.results.variables import Variable
from karmic_sim.simulation.fitted import Fitted, Target

_TWENTIETHS = tuple(step / 20 for step in range(1, 20))
_integral = partial(Variable, error=True, is_integral=True)


class _Definition(NamedTuple):
    variable: Variable
    compute: Callable[..., tuple[Any, ...]]
    """A function of the fit, the target and any rule. A curve's takes its points too."""
    reads: Literal["ranking", "risks", "calls"] | None = None
    """What a standard measure reads of the predictions. A sample can estimate such a measure."""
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


@shared
def _of_the_truth(population: Population, name: str, *points: tuple[float, ...]) -> np.ndarray:
    """A measure of η itself, on enough points that it has less error than a fit's."""
    if population.changes:
        population = population_of(population.law)
    where = Points(population, partial(np.random.default_rng, 0), 4 * DEFAULT_POINTS, 1)
    forms, eta = population.forms, population.law.eta
    truth = Comparison(where, eta)
    if forms.integrates_lines and forms.linear_index:
        kind = LinearComparison if forms.linear_rules else NormalComparison
        truth = kind(where, eta, forms.linear_index)
    return np.asarray(truth.integral(name, *points).value)


def _distance(
    name: str, words: str, sentence: str, of: Callable[..., float] | None = None, **options: Any
) -> _Definition:
    """A number that is better when lower. By default it is the comparison's method of that name."""

    def compute(fitted: Fitted, target: Target, rule: None) -> tuple[float, ...]:
        return (of(fitted, target) if of else getattr(fitted.comparison(), name)(),)

    usual = Variable(name, words, sentence, better="lower", positive=True, is_integral=True)
    return _Definition(replace(usual, **options), compute)


def _of_scores(
    name: str, words: str, sentence: str, reads: Any = "risks", version: int = 1, **aim: Any
) -> _Definition:
    """The method of that name of `integrals.performance.ScoreLaw`."""

    def compute(fitted: Fitted, target: Target, rule: None, *points: Any) -> tuple[Any, ...]:
        comparison = fitted.ranking() if reads == "ranking" else fitted.comparison()
        return comparison.integral(name, *points)

    return _Definition(_integral(name, words, sentence, **aim), compute, reads, version)


def _of_calls(name: str, words: str, sentence: str) -> _Definition:
    """The proportion of that name, of a rule's confusion matrix."""

    def compute(fitted: Fitted, target: Target, rule: RuleBase) -> tuple[float, ...]:
        comparison, cut, _ = fitted.decision(target, rule)
        return comparison.share(cut, target.bayes, target.metric, *PROPORTIONS[name])

    variable = _integral(name, words, sentence, per_rule=True, better="higher")
    return _Definition(variable, compute, "calls")


def _slack(fitted: Fitted, target: Target, rule: RuleBase) -> tuple[float, ...]:
    if not isinstance(goal := target.goal, Constrained):
        return math.nan, math.nan
    comparison, cut, _ = fitted.decision(target, rule)
    share, error = comparison.share(cut, target.bayes, target.metric, *goal.cells)
    # A rule that calls no row positive has no precision. That is no slack, and so a miss.
    return (0.0, 0.0) if math.isnan(share) else (share - goal.least, error)


_OF_THE_PAPER = [
    _distance("l1", "L1 error", r"The L1 error is $\mathbb{E}\,|\hat\eta(X) - \eta(X)|$."),
    _distance(
        "ks",
        "KS distance",
        "The KS distance is the largest gap between the distribution functions of "
        r"$\hat\eta(X)$ and $\eta(X)$.",
    ),
    _distance(
        "sup_error",
        "largest error of the estimate",
        r"The largest error is that of $|\hat\eta - \eta|$ over the features.",
        is_integral=False,
    ),
    _distance(
        "confusion_gap",
        "largest distance between confusion matrices",
        r"The largest distance between the confusion matrices of $\hat\eta$ and $\eta$ is taken "
        "over all thresholds.",
    ),
    _distance(
        "matched_mass_ratio",
        "gap at equal predicted mass, over L1",
        r"The gap at equal predicted mass compares the integrals of $\hat\eta$ and $\eta$ over "
        "equally likely upper sets.",
        better=None,
        positive=False,
    ),
    _distance(
        "disagreement",
        "weighted disagreement W with the Bayes rule",
        r"The disagreement $W$ is the mean of $|\eta - \delta^*|$ times the indicator that "
        r"$\hat\eta$ and $\eta$ lie on different sides of $\delta^*$.",
        _disagreement,
        reads_metric=True,
    ),
    _distance(
        "pointwise_error",
        "error of the estimate at a point of the Bayes boundary",
        r"The error at a point is $|\hat\eta - \eta|$ at one fixed place where $\eta = \delta^*$.",
        _pointwise_error,
        is_integral=False,
        reads_metric=True,
    ),
    _distance(
        "wald_level",
        "chi-squared level of the MLE's Wald distance from the truth",
        r"The Wald level is the $\chi^2$ distribution function at the Wald distance of the fitted "
        "coefficients from the true ones.",
        _wald_level,
        better=None,
        positive=False,
        is_integral=False,
    ),
]
_OTHERS = [
    _distance(
        "confusion_shift",
        "distance between confusion matrices at δ*",
        r"The distance between the confusion matrices is also taken at $\delta^*$.",
        _confusion_shift,
        reads_metric=True,
    ),
    _of_scores(
        "auc",
        "AUC",
        "The AUC is the chance that a positive case scores above a negative one.",
        reads="ranking",
        better="higher",
    ),
    _of_scores(
        "brier",
        "Brier score",
        "The Brier score is the mean squared error of the predicted probability.",
        better="lower",
    ),
    _of_scores(
        "log_loss",
        "log loss",
        "The log loss is the mean negative log-likelihood of a new label.",
        version=2,
        better="lower",
    ),
    _of_scores(
        "calibration_slope",
        "calibration slope",
        "The calibration slope is that of a logistic regression of the label on the predicted "
        "logit; below 1, the predictions are too extreme.",
        version=2,
        target=1.0,
        summary="median",  # It is a ratio, whose mean need not exist.
    ),
    _of_scores(
        "calibration_intercept",
        "calibration intercept",
        "The calibration intercept is the shift that the predicted logits need; below 0, the "
        "predicted risks are too high.",
        version=2,
        target=0.0,
    ),
    _of_scores(
        "certain_share",
        "share of predictions of exactly 0 or 1",
        "A prediction of exactly 0 or 1 has no logit, so the calibration slope and intercept leave "
        "it out.",
    ),
    _of_calls(
        "sensitivity",
        "sensitivity",
        "Sensitivity is the share of positive cases that are called positive.",
    ),
    _of_calls(
        "specificity",
        "specificity",
        "Specificity is the share of negative cases that are called negative.",
    ),
    _Definition(
        _integral(
            "slack",
            "slack",
            "The slack is how far the constraint is met under the law. At 0 or less it is missed. "
            "For such a goal the utility is the objective, and the excess is the Lagrangian's.",
            per_rule=True,
            allowed="allowed_misses",
            reads_metric=True,
        ),
        _slack,
    ),
    _of_calls(
        "ppv",
        "positive predictive value",
        "The positive predictive value is the share of positive calls that are right.",
    ),
    _of_calls(
        "npv",
        "negative predictive value",
        "The negative predictive value is the share of negative calls that are right.",
    ),
    _of_scores(
        "average_precision",
        "average precision",
        "The average precision is the mean, over positive cases, of the precision of the rule "
        "that calls positive all who score at least as high.",
        reads="ranking",
        better="higher",
    ),
    _of_scores(
        "calibration_curve",
        "calibration curve",
        "The calibration curve is the chance of a positive among cases with a given predicted "
        "risk. A fit that almost never predicts near a risk has no value there.",
        axes={"risk": _TWENTIETHS},
        target="risk",
        diagonal="perfect calibration",
    ),
    _of_scores(
        "net_benefit",
        "net benefit",
        "The net benefit at a risk $r$ is TP − FP·$r/(1 - r)$, where cases with a predicted risk "
        "above $r$ are treated.",
        axes={"risk": _TWENTIETHS},
        better="higher",
    ),
    _of_scores(
        "roc_curve",
        "true positive rate",
        "The ROC curve is the true positive rate at the cut that has a given false positive rate.",
        reads="ranking",
        axes={"false_positive_rate": (0.01, 0.02, *_TWENTIETHS)},
        diagonal="chance",
        better="higher",
    ),
    _Definition(cutpoint.FITTED, cutpoint.cutpoint),
    _Definition(cutpoint.BAYES, cutpoint.bayes_cutpoint),
]
MEASURES = {each.variable.name: each for each in (*_OF_THE_PAPER, *_OTHERS)}
PAPER_MEASURES = [each.variable.name for each in _OF_THE_PAPER]
"""No other measure may take one of these names as its label."""


@dataclass(frozen=True)
class NamedMeasure(MeasureBase):
    revision: ClassVar[int] = 1
    name: str
    version: int = 1
    points: tuple[float, ...] = ()
    """For a curve, the points in place of its usual ones."""

    @property
    def variable(self) -> Variable:
        variable = MEASURES[self.name].variable
        axes = {axis: self.points or usual for axis, usual in variable.axes.items()}
        return replace(variable, axes=axes)

    def check(self, columns: tuple[str, ...]) -> None:
        if len(columns) > 1 and self.name in (cutpoint.FITTED.name, cutpoint.BAYES.name):
            raise SpecificationError(
                f"{self.name} is a value of a law's one feature, and this law has {len(columns)}."
            )

    def references(self, population: Population, positive_rate: float) -> dict[str, Any]:
        found = {}
        for points in self.variable.axes.values():
            found["true"] = _of_the_truth(population, self.name, points)
            if self.name == "net_benefit":
                found["all"] = (positive_rate - np.array(points)) / (1 - np.array(points))
        return found

    def best(self, population: Population) -> float:
        variable, reads = self.variable, MEASURES[self.name].reads
        # Where a score of the predictions is better one way, η itself has the best.
        if reads in ("ranking", "risks") and variable.better and not variable.axes:
            return float(_of_the_truth(population, self.name))
        return 0.0 if variable.positive else math.nan

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[Any, ...]:
        definition = MEASURES[self.name]
        points = (self.points or usual for usual in definition.variable.axes.values())
        return definition.compute(fitted, target, rule, *points)
