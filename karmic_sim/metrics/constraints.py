"""The best objective among the classifiers that keep one proportion within a bound."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.text import Words, literal
from karmic_sim.base.validation import number_between
from karmic_sim.metrics.base import Confusion, Metric

_TP, _FP, _FN, _TN = range(4)
PROPORTIONS = {
    **dict.fromkeys(("sensitivity", "recall", "tpr"), ((_TP,), (_FN,))),
    **dict.fromkeys(("specificity", "tnr"), ((_TN,), (_FP,))),
    "fnr": ((_FN,), (_TP,)),
    "fpr": ((_FP,), (_TN,)),
    **dict.fromkeys(("precision", "ppv"), ((_TP,), (_FP,))),
    "npv": ((_TN,), (_FN,)),
    "positive_rate": ((_TP, _FP), (_FN, _TN)),
}
"""The cells that each proportion counts, and the other cells of its denominator."""
ROUNDING = 1e-12


@dataclass(frozen=True)
class Constrained(Metric):
    """See `constrained`. Its value is the objective where the constraint is met, and else 0."""

    revision: ClassVar[int] = 1
    has_gradient: ClassVar[bool] = False
    objective: Metric
    proportion: str
    relation: str
    """Either ">=" or "<="."""
    bound: float
    confidence: float = 0.9

    def __post_init__(self) -> None:
        bound = number_between(f"the bound on {self.proportion}", self.bound, 0, 1)
        confidence = number_between("confidence", self.confidence, -np.inf)
        if not 0.5 <= confidence < 1:
            raise SpecificationError(
                f"confidence must be at least 0.5 and below 1, not {confidence:g}."
            )
        vars(self).update(bound=bound, confidence=confidence)

    @property
    def constraint(self) -> str:
        return f"{self.proportion} {self.relation} {self.bound:.12g}"

    @property
    def name(self) -> str:
        name = self.objective.name
        return f"{name if name.isidentifier() else f'({name})'} * ({self.constraint})"

    @property
    def title(self) -> str:
        constraint = self.constraint.replace(">=", "≥").replace("<=", "≤").replace("_", " ")
        return f"{self.objective.title} at {constraint}"

    def parameters(self) -> dict[str, Any]:
        return {"bound": self.bound, "confidence": self.confidence}

    def words(self, varied: Collection[str]) -> Words:
        bound = "the bound" if "bound" in varied else f"{self.bound:.12g}"
        confidence = "each" if "confidence" in varied else f"{100 * self.confidence:g}%"
        side = "least" if self.relation == ">=" else "most"
        return Words(
            f"the best {literal(self.objective.title)} with the {literal(self.proportion)} at "
            f"{side} {bound}, held with {confidence} confidence"
        )

    @property
    def cells(self) -> tuple[tuple[int, ...], ...]:
        """The cells that count for the constraint, and those that count against it."""
        cells = PROPORTIONS[self.proportion]
        return cells if self.relation == ">=" else cells[::-1]

    @property
    def least(self) -> float:
        """The share of its trials that must count for it."""
        return self.bound if self.relation == ">=" else 1 - self.bound

    def trials(self, confusion: Confusion) -> list[Any]:
        """The mass for the constraint, and that against it."""
        return [sum(np.asarray(confusion[cell]) for cell in side) for side in self.cells]

    def slack(self, confusion: Confusion) -> Any:
        """How far the proportion is on the right side of its bound; NaN if it is 0/0."""
        good, bad = self.trials(confusion)
        with np.errstate(all="ignore"):
            return np.where(good + bad > ROUNDING, good / (good + bad) - self.least, np.nan)[()]

    def coefficients(self, confusion: Confusion) -> np.ndarray:
        """The constraint as a linear g(C) ≥ 0. For a rate within one class, g is the slack."""
        (good, bad), weights = self.cells, np.zeros(4)
        weights[[*good]], weights[[*bad]] = 1 - self.least, -self.least
        in_one_class = {*good, *bad} in ({_TP, _FN}, {_FP, _TN})
        return weights / sum(self.trials(confusion)) if in_one_class else weights

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return self.objective(tp, fp, fn, tn) * (self.slack((tp, fp, fn, tn)) >= -ROUNDING)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        raise SpecificationError(f"the goal {self.name!r} has no gradient. Its .objective has.")


@dataclass(frozen=True)
class Lagrangian(Metric):
    """The objective plus λg, on one law. Its free maximum is at the goal's Bayes rule."""

    goal: Constrained
    prices: tuple[float, ...]
    """λ times the coefficients of g."""

    @property
    def declared(self) -> Constrained:
        return self.goal

    @property
    def name(self) -> str:
        return self.goal.name

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        charges = zip(self.prices, (tp, fp, fn, tn), strict=True)
        return self.goal.objective(tp, fp, fn, tn) + sum(price * cell for price, cell in charges)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        own = self.goal.objective.partials(tp, fp, fn, tn)
        d_tp, d_fp, d_fn, d_tn = map(np.add, own, self.prices)
        return d_tp, d_fp, d_fn, d_tn


def objective_of(metric: Metric) -> Metric:
    return metric.objective if isinstance(metric, Constrained) else metric
