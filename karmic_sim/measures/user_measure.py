"""A user's measure, which gives one number or several named ones."""

import copy
import dis
import inspect
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Protocol

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.items import Adapter, default_label, is_built_in
from karmic_sim.base.streams import Purpose
from karmic_sim.base.validation import as_list
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.identity.user_code import reads
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.built_in import MEASURES, NamedMeasure
from karmic_sim.measures.replication import Replication
from karmic_sim.results.variables import Variable
from karmic_sim.simulation.fitted import Fitted, Target

_OF_A_RULE = ("threshold", "excess", "utility", "confusion")
_OF_A_METRIC = ("metric", "excess", "utility", "bayes_threshold", "bayes_utility")
_OF_THE_LAW = ("excess", "utility", "confusion", "expect", "bayes_utility")
_MAPPING_NAMES = ("dict", "to_dict", "_asdict", "Series", "params")
_MAPPING_OPERATIONS = ("BUILD_MAP", "BUILD_CONST_KEY_MAP")


class Measure(Protocol):
    """A function of a replication, or an object that is called like one.

    It is computed once for each threshold rule if it reads the replication's `threshold`, `excess`,
    `utility` or `confusion`, and otherwise once for all. Where its own code does not show that it
    reads them, give it the attribute `reads_threshold = True`.

    It may return a dict, a Series or a named tuple, whose numbers become the variables
    `<label>_<name>`. The study tries it once to find the names, unless it has the attribute
    `names`. It may have `better = "lower"` or `"higher"`, or a `target`; a `long_name`; and
    `positive = True` to be compared by ratios and drawn on a log axis.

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

    def __call__(self, replication: Replication, /) -> Any:
        """The number, or the named numbers; NaN where one does not apply."""


class UserMeasure(Adapter, MeasureBase):
    """A user's measure, which is copied and seeded for each result."""

    labels: dict[str, Any] | None = None

    @property
    def variable(self) -> Variable:
        return self.variable_of(None)

    def variable_of(self, part: str | None) -> Variable:
        """For one of several numbers, `better`, `target` and `positive` may be dicts by name."""
        stated = (getattr(self.declared, it, None) for it in ("better", "target", "positive"))
        better, target, positive = (it.get(part) if isinstance(it, dict) else it for it in stated)
        name = default_label(self)
        if better not in (None, "lower", "higher"):
            raise SpecificationError(f"{name}.better must be 'lower' or 'higher', not {better!r}.")
        if target is not None and (better or not isinstance(target, Real | str)):
            raise SpecificationError(
                f"{name}.target must be a number or a variable's name, and excludes `better`."
            )
        words = str(getattr(self.declared, "long_name", None) or "")
        return Variable(
            name,
            f"{words}: {part}" if words and part else words,
            per_rule=self._reads("reads_threshold", _OF_A_RULE),
            better=better,
            target=float(target) if isinstance(target, Real) else target,
            positive=positive is True,
        )

    @property
    def reads_metric(self) -> bool:
        return self._reads("reads_metric", _OF_A_METRIC)

    @property
    def is_integral(self) -> bool:
        return self._reads("is_integral", _OF_THE_LAW)

    def in_cell(self, labels: dict[str, Any]) -> "UserMeasure":
        if not self._reads("reads_cell", ("cell",)):
            return self
        own = copy.copy(self)
        own.labels = labels
        return own

    def _reads(self, attribute: str, names: tuple[str, ...]) -> bool:
        """What that attribute states, or else whether its own code has one of these names."""
        if hasattr(self.declared, attribute):
            return bool(getattr(self.declared, attribute))
        return self._code is not None and not reads(self._code).names.isdisjoint(names)

    @property
    def names(self) -> list[str]:
        """Those of its several numbers, if it states them."""
        return [str(name) for name in as_list("names", getattr(self.declared, "names", ()))]

    @property
    def may_give_several(self) -> bool:
        """Whether its own code makes a dict, a Series or a named tuple."""
        if self._code is None:
            return False
        names, namespace = reads(self._code).names, getattr(self._function, "__globals__", {})
        return (
            any(step.opname in _MAPPING_OPERATIONS for step in dis.get_instructions(self._code))
            or not names.isdisjoint(_MAPPING_NAMES)
            or any(hasattr(namespace.get(name), "_asdict") for name in self._code.co_names)
        )

    def of(self, replication: Replication) -> float | dict[str, float]:
        found = self.private_copy()(replication)
        found = found._asdict() if hasattr(found, "_asdict") else found
        if hasattr(found, "items") and (isinstance(found, dict) or len(found) > 1 or self.names):
            return {str(name): float(value) for name, value in found.items()}
        return float(found)

    def numbers(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> Any:
        replication = Replication(
            fitted.draw, lambda: fitted, fitted.n_train, target, rule, self.labels
        )
        with fitted.draw.stream(Purpose.MEASURE).seeded():
            return self.of(replication)

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        if isinstance(found := self.numbers(fitted, target, rule), dict):
            raise DataError(f"it gives several numbers: set its attribute names = {list(found)}")
        return (found,)

    @property
    def _function(self) -> Any:
        inner = inspect.unwrap(getattr(self.declared, "func", self.declared))
        return inner if hasattr(inner, "__code__") else type(inner).__call__

    @property
    def _code(self) -> Any:
        return getattr(self._function, "__code__", None)


@dataclass(frozen=True)
class MeasurePart(MeasureBase):
    """One of a measure's several numbers. The measure is called once for them all."""

    whole: UserMeasure
    part: str

    @property
    def name(self) -> str:
        return f"{default_label(self.whole)}_{self.part}"

    @property
    def variable(self) -> Variable:
        return self.whole.variable_of(self.part)

    @property
    def reads_metric(self) -> bool:
        return self.whole.reads_metric

    @property
    def is_integral(self) -> bool:
        return self.whole.is_integral

    def in_cell(self, labels: dict[str, Any]) -> MeasureBase:
        whole = self.whole.in_cell(labels)
        return self if whole is self.whole else replace(self, whole=whole)

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        found = fitted.once(self.whole.numbers, target, rule)
        if isinstance(found, dict):
            return (found.get(self.part, math.nan),)
        if not math.isnan(found):
            raise DataError("it gives one number here, and several named ones elsewhere")
        return (found,)


def measure(specification: Any) -> MeasureBase:
    """The measure for a name or a function."""
    if is_built_in(specification, MeasureBase):
        return specification
    if isinstance(specification, str):
        if specification not in MEASURES:
            raise unknown("measure", specification, MEASURES)
        return NamedMeasure(specification, MEASURES[specification].version)
    if isinstance(specification, type) or not callable(specification):
        raise SpecificationError(
            f"a measure is a name or a function of one replication, not {specification!r}."
        )
    return UserMeasure(specification)
