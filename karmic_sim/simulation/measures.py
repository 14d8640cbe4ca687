"""Measures: one more number from each replication."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import special

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.hooks import offered, offered_by_package
from karmic_sim.simulation.replication import Replication


class Measure(Protocol):
    """A function of a replication, or an object that is called like one.

    It is computed once for each threshold rule if it reads the replication's `threshold`, `excess`
    or `utility`, and otherwise once for all. Where its own code does not show that it reads them,
    give it the attribute `reads_threshold = True`.
    """

    def __call__(self, replication: Replication) -> float:
        """The number; NaN where it does not apply."""


def _disagreement(replication: Replication) -> float:
    bayes = replication._target.bayes
    comparison = replication._fitted.comparison
    confusion, _ = comparison.assess(bayes.threshold, bayes, replication.metric)
    return bayes.disagreement(confusion)


def _pointwise_error(replication: Replication) -> float:
    features, eta = replication._draw.population.boundary_point(replication._target.bayes)
    return float(abs(replication._fitted.predict(features)[0] - eta))


def _wald_level(replication: Replication) -> float:
    information = offered_by_package(replication.law, "information")
    index = replication._fitted.linear_index() if information else None
    if index is None or index.link != "logit" or "x1" not in index.slopes:
        return math.nan
    truth, matrix = offered(replication.law, "linear_index")(), information()
    noise = dict(index.slopes)
    error = np.array([index.intercept - truth.intercept, noise.pop("x1") - truth.slopes["x1"]])
    distance = error @ matrix @ error + matrix[0, 0] * sum(slope**2 for slope in noise.values())
    return float(special.chdtr(2 + len(noise), replication.n_train * distance))


def _integral(name: str) -> Callable[[Replication], float]:
    return lambda replication: getattr(replication._fitted.comparison, name)


MEASURES: dict[str, tuple[str, Callable[[Replication], float]]] = {
    "l1": ("L1 error of the estimate", _integral("l1")),
    "ks": ("KS distance between the laws of the estimate and of η", _integral("ks")),
    "sup_error": ("largest error of the estimate", _integral("sup_error")),
    "confusion_gap": ("largest distance between confusion matrices", _integral("confusion_gap")),
    "matched_mass_ratio": ("gap at equal predicted mass, over L1", _integral("matched_mass_ratio")),
    "disagreement": ("weighted disagreement W with the Bayes rule", _disagreement),
    "pointwise_error": ("error of the estimate at a point of the Bayes boundary", _pointwise_error),
    "wald_level": ("chi-squared level of the MLE's Wald distance from the truth", _wald_level),
}


@dataclass(frozen=True)
class NamedMeasure:
    revision: ClassVar[int] = 1
    reads_threshold: ClassVar[bool] = False
    name: str

    @property
    def long_name(self) -> str:
        return MEASURES[self.name][0]

    def __call__(self, replication: Replication) -> float:
        return MEASURES[self.name][1](replication)


def measure(specification: Any) -> Measure:
    """The measure for a name or a function."""
    if isinstance(specification, str):
        if specification not in MEASURES:
            raise unknown("measure", specification, MEASURES)
        return NamedMeasure(specification)
    if isinstance(specification, type) or not callable(specification):
        raise SpecificationError(
            f"a measure is a name or a function of one replication, not {specification!r}."
        )
    return specification


def reads_threshold(item: Any) -> bool:
    """Whether the measure has a value for each threshold rule."""
    if hasattr(item, "reads_threshold"):
        return bool(item.reads_threshold)
    item = inspect.unwrap(getattr(item, "func", item))
    code = getattr(item, "__code__", None) or getattr(type(item).__call__, "__code__", None)
    return code is not None and _names_threshold(code)


def _names_threshold(code: CodeType) -> bool:
    return not {"threshold", "excess", "utility"}.isdisjoint(code.co_names) or any(
        _names_threshold(inner) for inner in code.co_consts if isinstance(inner, CodeType)
    )
