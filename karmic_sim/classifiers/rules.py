"""Rules that choose a threshold from the tuning sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Protocol

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.items import Adapter, Item, default_label, implements, is_built_in
from karmic_sim.base.text import Words
from karmic_sim.base.truth import Truth
from karmic_sim.base.validation import number_between
from karmic_sim.classifiers.confidence import allowed_cuts, confident_cut
from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.constraints import Constrained


class ThresholdRule(Protocol):
    """Chooses δ for the classifier η̂ > δ. Inheriting from it is optional.

    In a study an optional `bind(truth)` is called first, and returns the rule to use on that law.
    A rule that says `reads_labels = False` also gets tuning rows of a single class.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> class MatchPrevalence:
    ...     def choose(self, sample, metric):
    ...         return np.quantile(sample.scores, 1 - sample.labels.mean())
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, threshold_rules=[MatchPrevalence()],
    ... )
    >>> study.run()["threshold_rule"].values.tolist()
    ['match_prevalence']
    """

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        """The threshold, from `sample.scores`, `.labels`, `.weights`, `.features` and `.rng`."""


RuleLike = str | float | ThresholdRule


class RuleBase(Item, ABC):
    """What the two-step procedure asks of a rule."""

    kind: ClassVar[str] = "custom"
    reads_sample: ClassVar[bool] = True
    reads_metric: ClassVar[bool] = True
    needs_probabilities: ClassVar[bool] = True
    aligns_folds: ClassVar[bool] = False
    """Whether out-of-fold scores are first moved to the scale of the final model."""

    @property
    def reads_labels(self) -> bool:
        return self.reads_sample

    @abstractmethod
    def choose(self, sample: ScoredSample, metric: Metric) -> float: ...

    def bind(self, truth: Truth) -> "RuleBase":
        """The rule to use on a law with these facts."""
        return self


@dataclass(frozen=True)
class Bisection(RuleBase):
    """Halve [0, 1] towards the point where the metric's slope H changes sign.

    It follows the gradient and never compares noisy values of the metric. That makes it converge
    faster than the best empirical cut, but only for calibrated scores.
    """

    revision: ClassVar[int] = 1
    kind: ClassVar[str] = "bisection"

    def words(self, varied: Collection[str]) -> Words:
        return Words("bisection for the point at which the metric's slope changes sign")

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        if isinstance(metric, Constrained):
            free, scores = self.choose(sample, metric.objective), np.unique(sample.scores)
            at, allowed = scores.searchsorted(free, "right"), allowed_cuts(sample, metric)
            nearness = -np.abs(np.arange(len(allowed)) - at)
            return free if allowed[at] else confident_cut(sample, metric, nearness)
        size = max(sample.size, 2)
        tolerance = math.log(size) / size
        # The slope of MCC is so noisy on a handful of points that the search would stick there.
        few = size**-0.5 if metric.needs_both_predictions else 0.0
        confusion_at, direction = sample.confusion_at, metric.direction
        middle, width = 0.5, 1.0
        while width >= tolerance:
            tp, fp, fn, tn = confusion = confusion_at(middle)
            if tp + fp < few:
                step = -1
            elif fn + tn < few:
                step = 1
            elif not (step := direction(middle, confusion)):
                break
            width /= 2
            middle += step * width / 2
        return middle


@dataclass(frozen=True)
class Empirical(RuleBase):
    """The cut with the best value of the metric on the tuning sample; the lowest of a tie."""

    revision: ClassVar[int] = 1
    kind: ClassVar[str] = "empirical"
    needs_probabilities: ClassVar[bool] = False
    title = "empirical cut"

    def words(self, varied: Collection[str]) -> Words:
        return Words("the empirical cut, which is the best on the tuning rows")

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        if isinstance(metric, Constrained):
            return _best_allowed(sample, metric, sample.confusions)
        return _best(sample.thresholds, metric(sample.confusions))


@dataclass(frozen=True)
class Smooth(RuleBase):
    """The best cut once each label is replaced by a smooth estimate of P(Y=1 | score).

    It needs only a ranking, as the best empirical cut does, and has much less noise.
    """

    revision: ClassVar[int] = 2
    kind: ClassVar[str] = "smooth"
    aligns_folds: ClassVar[bool] = True
    needs_probabilities: ClassVar[bool] = False
    title = "smoothed cut"

    def words(self, varied: Collection[str]) -> Words:
        return Words(
            "the smoothed cut, which is the best once the labels are smoothed over the ranks of "
            "the scores"
        )

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        if isinstance(metric, Constrained):
            return _best_allowed(sample, metric, sample.expected_confusions)
        values = metric(sample.expected_confusions)
        if not metric.has_gradient:
            # A constraint has to hold on the rows themselves, and not only in expectation.
            values = np.minimum(values, metric(sample.confusions))
        return _best(sample.thresholds, values)


def _best_allowed(sample: ScoredSample, goal: Constrained, confusions: Confusion) -> float:
    # Each row counts a little for the other class, so that a tie goes the objective's way.
    cells = np.array(confusions)
    return confident_cut(sample, goal, goal.objective(*(cells + 1e-6 * cells[[1, 0, 3, 2]])))


def _best(thresholds: np.ndarray, values: np.ndarray) -> float:
    return float(thresholds[np.where(np.isnan(values), -np.inf, values).argmax()])


@dataclass(frozen=True)
class Oracle(RuleBase):
    """The law's own Bayes threshold δ*, which only a simulation knows."""

    revision: ClassVar[int] = 1
    kind: ClassVar[str] = "oracle"
    reads_sample: ClassVar[bool] = False
    threshold: float | None = None

    def words(self, varied: Collection[str]) -> Words:
        return Words(r"an oracle that knows the best threshold $\delta^*$")

    def bind(self, truth: Truth) -> "Oracle":
        return replace(self, threshold=truth.bayes_threshold)

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        if self.threshold is None:
            raise SpecificationError("the 'oracle' rule needs the true law: it works in a study.")
        return self.threshold


@dataclass(frozen=True)
class Fixed(RuleBase):
    """One threshold, whatever the data."""

    revision: ClassVar[int] = 1
    kind: ClassVar[str] = "fixed"
    reads_metric: ClassVar[bool] = False
    reads_sample: ClassVar[bool] = False
    threshold: float

    def __post_init__(self) -> None:
        checked = number_between("a fixed threshold", self.threshold, 0, 1)
        object.__setattr__(self, "threshold", checked)

    @property
    def name(self) -> str:
        return f"fixed_{self.threshold:.12g}"

    @property
    def title(self) -> str:
        return f"cut at {self.threshold:.12g}"

    def words(self, varied: Collection[str]) -> Words:
        return Words("a fixed cut" if "threshold" in varied else f"a {self.title}")

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        return self.threshold


class UserRule(Adapter, RuleBase):
    """A user's rule, which gets a sample of its own to change."""

    @property
    def reads_labels(self) -> bool:
        return bool(getattr(self.declared, "reads_labels", True))

    def choose(self, sample: ScoredSample, metric: Metric) -> float:
        with sample.stream.seeded():
            threshold = float(sample.stream.lend(self).choose(sample.private_copy(), metric))
        if math.isnan(threshold):
            raise DataError(f"the threshold rule {default_label(self)} returned NaN.")
        return threshold

    def bind(self, truth: Truth) -> RuleBase:
        if not hasattr(self.declared, "bind"):
            return self
        own = self.private_copy()
        bound = own.bind(truth)
        return threshold_rule(own if bound is None else bound)


RULES: dict[str, RuleBase] = {
    rule.kind: rule for rule in (Bisection(), Oracle(), Empirical(), Smooth())
}


def threshold_rule(specification: Any) -> RuleBase:
    """The rule for a name, a number, or an object with `choose(sample, metric)`."""
    if is_built_in(specification, RuleBase):
        return specification
    if isinstance(specification, Real):
        return Fixed(specification)  # type: ignore[arg-type]
    if isinstance(specification, str):
        if specification in RULES:
            return RULES[specification]
        try:
            number = float(specification.removeprefix("fixed_"))
        except ValueError:
            raise unknown("threshold rule", specification, [*RULES, "a number"]) from None
        return Fixed(number)
    if isinstance(specification, type):
        raise SpecificationError(f"give an instance of the rule: {specification.__name__}().")
    if not implements(specification, "choose"):
        raise SpecificationError(
            "a threshold rule is a name, a number, or an object with choose(sample, metric), "
            f"not {specification!r}."
        )
    return UserRule(specification)
