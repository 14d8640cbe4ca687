"""What a study records of each replication: its measures, and the outcomes among them."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import default_label
from karmic_sim.base.streams import globals_kept
from karmic_sim.base.validation import as_list
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.grid.labels import labelled, unused_label
from karmic_sim.measures.built_in import MEASURES, PAPER_MEASURES, MeasureBase
from karmic_sim.measures.replication import Replication
from karmic_sim.measures.user_measure import MeasurePart, UserMeasure, measure
from karmic_sim.results.variables import FACTS, RESERVED

_RULE_OUTCOMES = ("excess", "utility", "threshold")
_WITHOUT_CERTAIN_PREDICTIONS = ("calibration_slope", "calibration_intercept")


def read_recorded(
    measures: Any, outcomes: Any, trials: Callable[[], Iterable[Replication]]
) -> tuple[dict[str, MeasureBase], tuple[str, ...]]:
    """The measures, one for each variable, and the names of the outcomes.

    `trials` gives some replications, which show the names of a measure's several numbers.
    """
    declared = labelled("measures", measures, measure)
    chosen = [_outcome(item, declared) for item in as_list("outcomes", outcomes)]
    if not chosen:
        raise SpecificationError("outcomes is empty: give at least one.")
    found: dict[str, MeasureBase] = {}
    variables: dict[str, list[str]] = {}
    for label, item in declared.items():
        parts = {label: item}
        if isinstance(item, UserMeasure) and (names := _names(item, trials)):
            parts = {f"{label}_{name}": MeasurePart(item, name) for name in names}
        if repeated := parts.keys() & found.keys():
            raise SpecificationError(f"measures: two of them give the variable {min(repeated)!r}.")
        found |= parts
        variables[label] = list(parts)
    names = list(dict.fromkeys(name for label in chosen for name in variables.get(label, [label])))
    for name in names:
        if name not in (choices := dict.fromkeys([*_RULE_OUTCOMES, *found, *MEASURES])):
            raise unknown("outcome", name, choices)
        if name not in (*_RULE_OUTCOMES, *found):
            found[name] = measure(name)
    if any(measure(name) in found.values() for name in _WITHOUT_CERTAIN_PREDICTIONS):
        found.setdefault("certain_share", measure("certain_share"))
    return found, tuple(names)


def check_measures(measures: Mapping[str, MeasureBase]) -> None:
    """Refuse a label that cannot name a variable, or a target that is no variable."""
    for label, item in measures.items():
        if isinstance(target := item.goal.target, str) and target not in (*FACTS, *measures):
            raise unknown(f"target of {label}:", target, [*FACTS, *measures])
        if label in RESERVED or not re.fullmatch(r"\w[^/]*(?<! )", label) or "__" in label:
            raise SpecificationError(
                f"measures: {label!r} cannot name a variable of the results. It must not be taken, "
                "must start with a letter or digit, and must not hold '/' or '__'."
            )
        is_taken = label != default_label(item) and label in PAPER_MEASURES
        owner = measures.get(label.removesuffix("_error")) if label.endswith("_error") else None
        if is_taken or (owner is not None and owner.has_error):
            raise SpecificationError(
                f"measures: the label {label!r} belongs to a built-in measure."
            )


def _outcome(given: Any, measures: dict[str, MeasureBase]) -> str:
    """An outcome's label. A function is added to `measures`."""
    if isinstance(given, str):
        return given
    for label, item in measures.items():
        if item.declared is given:
            return label
    try:
        item = measure(given)
    except SpecificationError as error:
        raise SpecificationError(f"outcomes: {error}") from None
    measures[label := unused_label(default_label(item), measures)] = item
    return label


def _names(item: UserMeasure, trials: Callable[[], Iterable[Replication]]) -> list[str]:
    """Those of a measure's several numbers; none if it gives one."""
    if item.names or not item.may_give_several:
        return list(item.names)
    names: dict[str, Any] = {}
    with warnings.catch_warnings(), globals_kept(), keeping_separated():
        warnings.simplefilter("ignore")
        for replication in trials():
            # A replication that fails here fails in the run too, where it is recorded.
            with suppress(Exception):
                if not isinstance(numbers := item.of(replication), dict):
                    break
                names |= numbers
    return list(names)
