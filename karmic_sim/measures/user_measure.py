"""A user's measure, which gives one number, several named ones or a curve."""

import copy
import inspect
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Protocol

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.items import Adapter, default_label, is_built_in
from karmic_sim.base.streams import Purpose
from karmic_sim.base.validation import as_list, rounded
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.identity.user_code import reads
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.built_in import MEASURES, NamedMeasure
from karmic_sim.measures.replication import Replication
from karmic_sim.results.shapes import NewShapes, Shape
from karmic_sim.results.variables import Variable
from karmic_sim.simulation.fitted import Fitted, Target

_OF_A_RULE = ("threshold", "excess", "utility", "confusion")
_OF_A_METRIC = ("metric", "excess", "utility", "bayes_threshold", "bayes_utility")
_OF_THE_LAW = ("excess", "utility", "confusion", "expect", "bayes_utility")


class Measure(Protocol):
    """A function of a replication, or an object that is called like one.

    It is computed once for each threshold rule if it reads the replication's `threshold`, `excess`,
    `utility` or `confusion`, and otherwise once for all. Where its own code does not show that it
    reads them, give it the attribute `reads_threshold = True`.

    It may return a dict, a Series or a named tuple, whose numbers become the variables
    `<label>_<name>`. The attribute `names` keeps only those that it lists. A Series with a named
    numeric index is a curve: one variable, with that dimension. A measure may have
    `better = "lower"` or `"higher"`, or a `target`; a `long_name`; and `positive = True` to be
    compared by ratios and drawn on a log axis.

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
        """The number, the named numbers or the curve; NaN where one does not apply."""


class _Given(NamedTuple):
    """What one call of a measure returned."""

    shape: Shape
    numbers: dict[Any, float]
    """By name, or by point of the curve."""
    alone: float | None = None
    """The number, if it can pass for a plain one."""


class UserMeasure(Adapter, MeasureBase):
    """A user's measure, which is copied and seeded for each result.

    A study plans cells for its `shape`. If it gives more, the run stops and is planned again.
    """

    def __init__(self, declared: Any, label: str = "", shape: Shape | None = None) -> None:
        super().__init__(declared)
        self._stated = tuple(map(str, as_list("names", getattr(declared, "names", ()))))
        self.label, self.shape = label, Shape(self._stated) if self._stated else shape or Shape()
        self._cell: dict[str, Any] | None = None
        self._in_cells: dict[str, UserMeasure] = {}

    def by_variable(self) -> dict[str, MeasureBase]:
        if self.shape.axis:
            return {self.label: UserCurve(self, self.shape.axis, self.shape.points)}
        parts = {f"{self.label}_{name}": MeasurePart(self, name) for name in self.shape.names}
        return {**parts} or {self.label: self}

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
            reads_metric=self._reads("reads_metric", _OF_A_METRIC),
            is_integral=self._reads("is_integral", _OF_THE_LAW),
        )

    def in_cell(self, labels: dict[str, Any]) -> "UserMeasure":
        if not self._reads("reads_cell", ("cell",)):
            return self
        # One copy a cell, so that its several numbers come from one call.
        own = copy.copy(self)
        own._cell, own._in_cells = labels, {}
        return self._in_cells.setdefault(fingerprint(labels), own)

    def _reads(self, attribute: str, names: tuple[str, ...]) -> bool:
        """What the attribute states, or else whether the measure's code has one of these names."""
        if hasattr(self.declared, attribute):
            return bool(getattr(self.declared, attribute))
        inner = inspect.unwrap(getattr(self.declared, "func", self.declared))
        function = inner if hasattr(inner, "__code__") else type(inner).__call__
        code = getattr(function, "__code__", None)
        return code is not None and not reads(code).names.isdisjoint(names)

    def of(self, replication: Replication) -> _Given:
        """Call the measure, and raise `NewShapes` if some of its numbers have no cell."""
        given = _read(self.private_copy()(replication), may_be_curve=not self._stated)
        is_plain = given.alone is not None and self.shape == Shape()
        if given.numbers and not (is_plain or self._stated or self.shape.covers(given.shape)):
            raise NewShapes([(self.label, given.shape)])
        return given

    def given(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> _Given:
        replication = Replication(
            fitted.draw, lambda: fitted, fitted.n_train, target, rule, self._cell
        )
        with fitted.draw.stream(Purpose.MEASURE).seeded():
            return self.of(replication)

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        number = self.given(fitted, target, rule).alone
        return (math.nan if number is None else number,)

    def numbers(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> dict[Any, float]:
        """The measure's several numbers, from one call for all their cells."""
        given = fitted.once(self.given, target, rule)
        if not (given.numbers or given.alone is None or math.isnan(given.alone)):
            raise DataError("it gives one number here, and several elsewhere")
        return given.numbers


def _read(found: Any, may_be_curve: bool) -> _Given:
    found = found._asdict() if hasattr(found, "_asdict") else found
    if not hasattr(found, "items"):
        return _Given(Shape(), {}, float(found))
    index = getattr(found, "index", None)
    is_curve = may_be_curve and index is not None and index.name and index.dtype.kind in "iuf"
    name_of: Any = _point if is_curve else str
    numbers = {name_of(name): float(value) for name, value in found.items()}
    if len(numbers) < len(found):
        raise DataError("it gives two numbers under one name, or at one point")
    if index is not None and is_curve:
        return _Given(Shape((), str(index.name), tuple(sorted(numbers))), numbers)
    is_alone = index is not None and len(numbers) == 1
    return _Given(Shape(tuple(numbers)), numbers, sum(numbers.values()) if is_alone else None)


def _point(point: Any) -> float:
    """Rounded, so that `sel` finds 0.3 where `linspace` made 0.30000000000000004."""
    if not math.isfinite(point):
        raise DataError(f"the points of a curve must be finite, and one is {point}")
    return rounded(point)


@dataclass(frozen=True)
class MeasurePart(MeasureBase):
    whole: UserMeasure
    part: str

    @property
    def name(self) -> str:
        return f"{default_label(self.whole)}_{self.part}"

    @property
    def variable(self) -> Variable:
        return self.whole.variable_of(self.part)

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        return (self.whole.numbers(fitted, target, rule).get(self.part, math.nan),)


@dataclass(frozen=True)
class UserCurve(MeasureBase):
    whole: UserMeasure
    axis: str
    points: tuple[float, ...]

    @property
    def name(self) -> str:
        return default_label(self.whole)

    @property
    def variable(self) -> Variable:
        return replace(self.whole.variable, axes={self.axis: self.points})

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[Any, ...]:
        numbers = self.whole.numbers(fitted, target, rule)
        return ([numbers.get(point, math.nan) for point in self.points],)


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
