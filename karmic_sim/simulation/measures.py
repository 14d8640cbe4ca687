"""Measures: one more number from each replication."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import special

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.identity.user_code import reads
from karmic_sim.items import Adapter, Item, is_built_in
from karmic_sim.simulation.fitted import Fitted, Target
from karmic_sim.simulation.replication import Replication
from karmic_sim.streams import Purpose
from karmic_sim.thresholds.rules import RuleBase

_OF_A_RULE = ("threshold", "excess", "utility")


class Measure(Protocol):
    """A function of a replication, or an object that is called like one.

    It is computed once for each threshold rule if it reads the replication's `threshold`, `excess`
    or `utility`, and otherwise once for all. Where its own code does not show that it reads them,
    give it the attribute `reads_threshold = True`.

    Examples
    --------
    >>> import karmic_sim as km
    >>> def threshold_error(replication):
    ...     return abs(replication.threshold - replication.bayes_threshold)
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, threshold_rules=["oracle"],
    ...     measures=[threshold_error],
    ... )
    >>> study.run()["threshold_error"].max().item()
    0.0
    """

    def __call__(self, replication: Replication, /) -> float:
        """The number; NaN where it does not apply."""


class MeasureBase(Item, ABC):
    """What a replication asks of a measure."""

    @property
    @abstractmethod
    def long_name(self) -> str | None: ...

    @property
    def reads_threshold(self) -> bool:
        """Whether it has a value for each threshold rule."""
        return False

    @abstractmethod
    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> float: ...


def _disagreement(fitted: Fitted, target: Target) -> float:
    confusion, _ = fitted.comparison().assess(target.bayes.threshold, target.bayes, target.metric)
    return target.bayes.disagreement(confusion)


def _confusion_shift(fitted: Fitted, target: Target) -> float:
    confusion, _ = fitted.comparison().assess(target.bayes.threshold, target.bayes, target.metric)
    return math.dist(confusion, target.bayes.confusion)


def _pointwise_error(fitted: Fitted, target: Target) -> float:
    features, eta = fitted.draw.population.boundary_point(target.bayes)
    return float(abs(fitted.predict(features)[0] - eta))


def _wald_level(fitted: Fitted, target: Target) -> float:
    law = fitted.draw.population.forms.linear_rules
    index = fitted.fit.linear_index() if law else None
    if law is None or index is None or index.link != "logit" or "x1" not in index.slopes:
        return math.nan
    matrix, noise = law.information(), dict(index.slopes)
    error = np.array([index.intercept - law.intercept, noise.pop("x1") - law.separation])
    distance = error @ matrix @ error + matrix[0, 0] * sum(slope**2 for slope in noise.values())
    return float(special.chdtr(2 + len(noise), fitted.n_train * distance))


def _integral(name: str) -> Callable[[Fitted, Target], float]:
    return lambda fitted, _: getattr(fitted.comparison(), name)()


MEASURES: dict[str, tuple[str, Callable[[Fitted, Target], float]]] = {
    "l1": ("L1 error of the estimate", _integral("l1")),
    "ks": ("KS distance between the laws of the estimate and of η", _integral("ks")),
    "sup_error": ("largest error of the estimate", _integral("sup_error")),
    "confusion_gap": ("largest distance between confusion matrices", _integral("confusion_gap")),
    "confusion_shift": ("distance between confusion matrices at δ*", _confusion_shift),
    "matched_mass_ratio": ("gap at equal predicted mass, over L1", _integral("matched_mass_ratio")),
    "disagreement": ("weighted disagreement W with the Bayes rule", _disagreement),
    "pointwise_error": ("error of the estimate at a point of the Bayes boundary", _pointwise_error),
    "wald_level": ("chi-squared level of the MLE's Wald distance from the truth", _wald_level),
}


@dataclass(frozen=True)
class NamedMeasure(MeasureBase):
    revision: ClassVar[int] = 1
    name: str

    @property
    def long_name(self) -> str:
        return MEASURES[self.name][0]

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> float:
        return MEASURES[self.name][1](fitted, target)


class UserMeasure(Adapter, MeasureBase):
    """A user's measure, which is copied and seeded for each result."""

    @property
    def long_name(self) -> str | None:
        return getattr(self.declared, "long_name", None)

    @property
    def reads_threshold(self) -> bool:
        if hasattr(self.declared, "reads_threshold"):
            return bool(self.declared.reads_threshold)
        inner = inspect.unwrap(getattr(self.declared, "func", self.declared))
        code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
        return code is not None and not reads(code).names.isdisjoint(_OF_A_RULE)

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> float:
        replication = Replication(fitted.draw, lambda: fitted, fitted.n_train, target, rule)
        stream = fitted.draw.stream(Purpose.MEASURE)
        with stream.seeded():
            return float(stream.lend(self)(replication))


def measure(specification: Any) -> MeasureBase:
    """The measure for a name or a function."""
    if is_built_in(specification, MeasureBase):
        return specification
    if isinstance(specification, str):
        if specification not in MEASURES:
            raise unknown("measure", specification, MEASURES)
        return NamedMeasure(specification)
    if isinstance(specification, type) or not callable(specification):
        raise SpecificationError(
            f"a measure is a name or a function of one replication, not {specification!r}."
        )
    return UserMeasure(specification)
