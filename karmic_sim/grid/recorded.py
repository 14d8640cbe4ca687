"""What a study records of each replication: its measures, and the outcomes among them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import default_label
from karmic_sim.base.names import unused_label
from karmic_sim.base.validation import as_list, number_between
from karmic_sim.grid.labels import labelled
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.built_in import MEASURES, PAPER_MEASURES, NamedMeasure
from karmic_sim.measures.user_measure import UserMeasure, measure
from karmic_sim.results.outcome import Outcome, as_outcome
from karmic_sim.results.shapes import Shape
from karmic_sim.results.variables import FACTS, RESERVED, RULE_VARIABLES

_WITHOUT_CERTAIN_PREDICTIONS = ("calibration_slope", "calibration_intercept")


class Recorded:
    """A study's `measures`, one for each variable, which grow by what its outcomes and claims read.

    `shapes` has, by label, what users' measures are known to give. Any other counts as one number.
    """

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.measures: dict[str, MeasureBase] = {}
        self.own: dict[str, UserMeasure] = {}
        """Users' measures, by label."""
        self._declared: dict[str, tuple[MeasureBase, list[str]]] = {}
        self._shapes = shapes

    def add(self, measures: Any) -> None:
        for label, item in labelled("measures", measures, measure).items():
            self._add(label, item)

    def outcomes(self, given: Any) -> tuple[Outcome, ...]:
        """A study's outcomes. A measure of several numbers gives one for each."""
        listed = as_list("outcomes", given)
        if not listed:
            raise SpecificationError("outcomes is empty: give at least one.")
        for item in listed:  # First, since one outcome's truth may be another's function.
            self._variables(as_outcome(item).variable)
        return tuple(dict.fromkeys(each for item in listed for each in self.read(item)))

    def read(self, given: Any) -> list[Outcome]:
        """What an outcome stands for, by its variables' names. All that it reads is recorded."""
        outcome = as_outcome(given)
        is_new = isinstance(outcome.variable, str) and outcome.variable not in self.measures
        names = self._variables(outcome.variable, record=True)
        for name in outcome.others:
            if name not in self.measures and name not in FACTS | RULE_VARIABLES:
                self._built_in("variable", name, FACTS)
        for name in names:
            self._set_points(name, outcome.at, is_new)
        return [replace(outcome, variable=name) for name in names]

    def complete(self, of_claims: Iterable[str]) -> dict[str, MeasureBase]:
        """The measures, with the built-in ones that they and the paper's claims need."""
        for name in of_claims:
            if self.measures.setdefault(name, measure(name)) != measure(name):
                raise SpecificationError(
                    f"measures: a claim reads the built-in {name!r}. Give yours another label."
                )
        for item in list(self.measures.values()):
            if (target := item.variable.target) in MEASURES and target not in self.measures:
                self._add(str(target), measure(target))
        if any(measure(it) in self.measures.values() for it in _WITHOUT_CERTAIN_PREDICTIONS):
            self.measures.setdefault("certain_share", measure("certain_share"))
        _check_names(self.measures)
        return self.measures

    def _variables(self, given: Any, record: bool = False) -> list[str]:
        if isinstance(given, str):
            if given in self._declared:
                return self._declared[given][1]
            if record and given not in self.measures and given not in RULE_VARIABLES:
                self._built_in("outcome", given)
            return [given]
        for item, names in self._declared.values():
            if item.declared is given:
                return names
        try:
            item = measure(given)
        except SpecificationError as error:
            raise SpecificationError(f"outcomes: {error}") from None
        return self._add(unused_label(default_label(item), self._declared), item)

    def _built_in(self, what: str, name: str, others: Iterable[str] = ()) -> None:
        if name not in MEASURES:
            choices = ["excess", "utility", "threshold", *self.measures, *MEASURES, *others]
            raise unknown(what, name, dict.fromkeys(choices))
        self._add(name, measure(name))

    def _add(self, label: str, item: MeasureBase) -> list[str]:
        parts = {label: item}
        if isinstance(item, UserMeasure):
            self.own[label] = UserMeasure(item.declared, label, self._shapes.get(label))
            parts = self.own[label].by_variable()
        if parts.keys() & RESERVED or not re.fullmatch(r"\w[^/]*(?<! )", label) or "__" in label:
            raise SpecificationError(
                f"measures: {label!r} cannot name a variable of the results. It must not be taken, "
                "must start with a letter or digit, and must not hold '/' or '__'."
            )
        if repeated := parts.keys() & self.measures.keys():
            raise SpecificationError(f"measures: two of them give the variable {min(repeated)!r}.")
        self.measures |= parts
        self._declared[label] = item, list(parts)
        return list(parts)

    def _set_points(self, name: str, at: Any, is_new: bool) -> None:
        """A built-in curve is computed at all the points that its outcomes ask for."""
        item = self.measures.get(name)
        if not isinstance(item, NamedMeasure) or not item.variable.axes:
            if at is not None and not (item and item.variable.axes):
                raise SpecificationError(f"at is for a curve, and {name!r} is one number.")
            for axis, points in item.variable.axes.items() if item else ():
                for point in set(at or ()) - set(points):
                    raise unknown(f"{axis} of {name}:", point, map(str, points))
            return
        [(axis, points)], [usual] = (
            item.variable.axes.items(),
            MEASURES[item.name].variable.axes.values(),
        )
        wanted = [number_between(f"each {axis} in at", point, 0, 1) for point in at or usual]
        points = tuple(sorted({*wanted, *(() if is_new else points)}))
        self.measures[name] = replace(item, points=() if points == usual else points)


def _check_names(measures: Mapping[str, MeasureBase]) -> None:
    """Refuse a name that is taken, or a target that is no variable."""
    for label, item in measures.items():
        target, axes = item.variable.target, item.variable.axes
        is_known = any(target in names for names in (FACTS, RULE_VARIABLES, measures, axes))
        if isinstance(target, str) and not is_known:
            raise unknown(f"target of {label}:", target, [*FACTS, *measures])
        for axis in (it for it in axes if it in RESERVED or it in measures):
            raise SpecificationError(
                f"measures: the index of {label!r} is named {axis!r}, which the results already "
                "have. Give it another name."
            )
        is_taken = label != default_label(item) and label in PAPER_MEASURES
        owner = measures.get(label.removesuffix("_error")) if label.endswith("_error") else None
        if is_taken or (owner is not None and owner.variable.error):
            raise SpecificationError(
                f"measures: the label {label!r} belongs to a built-in measure."
            )
