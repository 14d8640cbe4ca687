"""What a replication asks of a measure."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from karmic_sim.base.items import Item, default_label
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.results.variables import Variable
from karmic_sim.simulation.fitted import Fitted, Target


class MeasureBase(Item, ABC):
    """A number, or a curve, that is computed from a fit."""

    @property
    @abstractmethod
    def variable(self) -> Variable:
        """The recorded variable, which a study renames to the measure's label."""

    def check(self, columns: tuple[str, ...]) -> None:
        """Refuse a law with these features, if the measure has no meaning there."""

    def in_cell(self, labels: dict[str, Any]) -> "MeasureBase":
        """The measure for a cell with these labels: a copy, if it wraps one that reads them."""
        inner = {name: it for name, it in vars(self).items() if isinstance(it, MeasureBase)}
        placed = {name: it.in_cell(labels) for name, it in inner.items()}
        return self if placed == inner else replace(self, **placed)  # type: ignore[type-var]

    def references(self, population: Population, positive_rate: float) -> dict[str, Any]:
        """A curve's reference lines on a law, by their keys in `REFERENCES`."""
        return {}

    def best(self, population: Population) -> float:
        """A value that no model can better on a law, if one is known."""
        return math.nan

    @abstractmethod
    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[Any, ...]:
        """The number, and then any standard error of its integration. A curve gives arrays."""


@dataclass(frozen=True)
class CurvePoint(MeasureBase):
    """One point of a curve, with a cell of its own. The curve is computed once for them all."""

    revision: ClassVar[int] = 1
    curve: MeasureBase
    position: int

    @property
    def name(self) -> str:
        return default_label(self.curve)

    @property
    def variable(self) -> Variable:
        return self.curve.variable

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[Any, ...]:
        whole = fitted.once(self.curve.compute, target, rule)
        return tuple(float(values[self.position]) for values in whole)
