"""What users' own claims share, and the claim of a rate."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.items import default_label
from karmic_sim.base.text import capitalized, number
from karmic_sim.base.validation import as_list, number_between, one_line
from karmic_sim.claims.base import Claim, Text
from karmic_sim.claims.decisions import MIN_N
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.claims.paper.assumptions import Assumption
from karmic_sim.claims.paper.rates import Rate
from karmic_sim.claims.view import CellView, find_rule
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import rule_keys
from karmic_sim.results.names import dimension_name, outcome_name, setting, shown
from karmic_sim.results.outcome import Outcome, as_outcome
from karmic_sim.results.variables import RULE_VARIABLES, Variable


@dataclass(frozen=True, kw_only=True)
class OwnClaim(Claim):
    """A user's claim about one outcome."""

    outcome_field: ClassVar[str] = "outcome"
    suffix: ClassVar[str]
    """Follows the variable's name in the claim's default name."""

    name: str | None = None
    _plan: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.name is not None:
            one_line("a claim's name", self.name)

    @property
    def subject(self) -> Outcome:
        return as_outcome(getattr(self, self.outcome_field))

    @property
    def id(self) -> str:  # type: ignore[override]
        variable = self.subject.variable
        name = variable if isinstance(variable, str) else default_label(variable)
        return self.name or f"{name}_{self.suffix}"

    @property
    def watched(self) -> list[Outcome]:
        return [self.subject]

    @property
    def reads_metric(self) -> bool:
        return self.subject.variable in RULE_VARIABLES

    def on(self, plan: Plan) -> Self:
        bound = replace(self, _plan=plan)
        with blamed(f"claims: {self.id!r}"):
            bound.check()
        return bound

    def assumed(self, case: str) -> list[Assumption]:
        return []

    def check(self) -> None:
        """Refuse a study on which the claim cannot be judged."""

    @property
    def declared_variable(self) -> Variable:
        return self._plan.variables[self.subject.variable]

    @property
    def dims(self) -> dict[str, list[Any]]:
        """The dimensions of its outcome, with their labels."""
        known, names = self._plan.variables, (self.subject.variable, *self.subject.others)
        per_rule = any(known[name].per_rule for name in names if name in known)
        grid = {
            d: at for d, at in self._plan.coordinates.items() if per_rule or d != "threshold_rule"
        }
        return grid | {axis: list(at) for axis, at in self.declared_variable.axes.items()}

    @property
    def quantity(self) -> str:
        return outcome_name(self.subject, self.subject.about(self.declared_variable))

    @property
    def scope(self) -> str:
        """The cells to which it is confined, in words; empty if it is about them all."""
        return ""

    def says(self, gist: str) -> Text:
        gist += f" with {self.scope}" if self.scope else ""
        return Text(shown("claim", self.id), capitalized(gist), gist, "this study", is_own=True)


@dataclass(frozen=True)
class RateClaim(OwnClaim, Rate):
    """The summary of `measure` is at most of order n^exponent·(log n)^log_power.

    Parameters
    ----------
    measure
        "excess", the name of a measure, a function of one replication, or an `Outcome`.
    exponent
        Negative for a decay. Or a function whose arguments name parameters of the cell, such as
        `lambda alpha: -(1 + alpha) / 2`; it may return None where nothing is predicted. A lone
        argument of another name gets them all, by key or by attribute.
    along
        The dimension that takes the place of n: any that has positive numbers.
    name
        By default the measure's, followed by "_rate".
    rules
        The threshold rules to judge; by default all those of the study.
    log_power
        The power of log n in the rate.
    tolerance, min_n
        As for `claim`. Along another dimension, `min_n` is its least value, and 0 by default.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, claims=[km.RateClaim("l1", -0.5)],
    ... )
    >>> study.judge(study.run())[["claim", "predicted"]].values.tolist()
    [['l1_rate', -0.5]]
    """

    outcome_field = "measure"
    suffix = "rate"

    measure: Any
    exponent: float | Callable[..., float | None]
    _: KW_ONLY
    along: str = "n"  # type: ignore[misc]
    rules: Any = None
    log_power: float = 0.0
    min_n: Any = None

    def __post_init__(self) -> None:
        if self.min_n is None:
            object.__setattr__(self, "min_n", MIN_N if self.along == "n" else 0)
        OwnClaim.__post_init__(self)
        Rate.__post_init__(self)
        number_between("log_power", self.log_power, -100, 100)
        if not callable(self.exponent):
            number_between("the exponent of a RateClaim", self.exponent, -100, 100)
            if self.subject == Outcome("excess") and self.along == "n" and self.exponent > 0:
                raise SpecificationError(
                    f"the exponent {self.exponent:g} claims only that the excess grows no faster "
                    f"than that. For a decay write {-self.exponent:g}."
                )

    @property
    def variable(self) -> Outcome:  # type: ignore[override]
        return self.subject

    @property
    def y_label(self) -> str:  # type: ignore[override]
        return self.quantity

    @property
    def text(self) -> Text:  # type: ignore[override]
        size = dimension_name(self.along)
        power = "shown as predicted" if callable(self.exponent) else number(self.exponent, 6)
        factor = f", times log {size} to the power {self.log_power:g}" if self.log_power else ""
        return self.says(
            f"the {self.quantity} is at most of order {size} to the power {power}{factor}"
        )

    @property
    def needed_rules(self) -> tuple[Any, ...]:
        return () if self.rules is None else tuple(as_list("rules", self.rules))

    @property
    def _rule_labels(self) -> list[str]:
        labels, keys = self._plan.coordinates["threshold_rule"], rule_keys(self._plan.design)
        return [labels[at] for it in self.needed_rules for at in find_rule(it, labels, keys)]

    @property
    def scope(self) -> str:
        return setting("threshold_rule", *self._rule_labels) if self._rule_labels else ""

    def check(self) -> None:
        if self.along not in self.dims:
            raise unknown("dimension in along:", self.along, self.dims)
        least = 1 if self.log_power else 0
        for value in self.dims[self.along]:
            if isinstance(value, str) or not value > least:
                raise SpecificationError(
                    f"a rate along {self.along} needs numbers above {least}, and it has {value!r}."
                )
        if callable(self.exponent):
            dims = [dim for dim in self.dims if dim != self.along and dim in self._plan.coordinates]
            cells = {tuple(point[dim] for dim in dims) for point in self._plan.points()}
            rules = self._rule_labels
            for cell in (dict(zip(dims, own, strict=True)) for own in cells):
                if not rules or cell.get("threshold_rule", rules[0]) in rules:
                    self._exponent(cell)

    def series(self, cell: CellView) -> LogMeans:
        values = cell.replications(self.subject).values
        if self.subject.truth is not None and np.nansum(values) < 0:
            return cell.series(self.subject, values=-values)  # A bias shrinks from either side.
        return cell.series(self.subject)

    def bound(self, cell: CellView) -> tuple[float, float]:
        return self._exponent(cell.labels), self.log_power

    def _exponent(self, labels: dict[str, Any]) -> float:
        exponent: Any = self.exponent
        if callable(exponent):
            exponent = self._plan.parameters(labels).given_to(exponent)
        if exponent is not None and not isinstance(exponent, Real):
            raise SpecificationError(f"the exponent gave {exponent!r}, not a number.")
        return math.nan if exponent is None else float(exponent)
