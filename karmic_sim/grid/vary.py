"""`vary`: parameters of a study's items, or the split, as dimensions of the grid."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import Item, as_text
from karmic_sim.base.validation import as_list
from karmic_sim.grid.labels import ItemT


@dataclass(frozen=True)
class Varied:
    """One dimension."""

    name: str
    kinds: tuple[str, ...]
    """What it changes: "distribution", "estimator", "method", "threshold_rule" or "split"."""
    parameter: str
    values: tuple[Any, ...]

    @property
    def owner(self) -> str:
        """The dimension of those items, or "split"."""
        return _dimension(self.kinds[0])

    @property
    def coordinates(self) -> list[Any]:
        """The values if all are numbers, and else their text, which netCDF can hold."""
        numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in self.values)
        return list(self.values) if numeric else [as_text(value) for value in self.values]


def rounded(value: Any) -> Any:
    """A number as plain Python, with 0.1 + 0.2 made 0.3; anything else unchanged."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(f"{float(value):.12g}")


def read_vary(
    given: Any, owners: Mapping[str, Collection[Item]], reserved: Collection[str]
) -> tuple[Varied, ...]:
    """The dimensions of a `vary` dict, given the study's items of each kind."""
    if not isinstance(given, Mapping):
        raise SpecificationError(f"vary must be a dict of parameter → values, not {given!r}.")
    found: list[Varied] = []
    for name, values in given.items():
        kinds, parameter = _reached(name, owners)
        if name in reserved:
            raise SpecificationError(
                f"vary: the results already have a {name!r}. Write '{kinds[0]}.{name}'."
            )
        varied = Varied(name, kinds, parameter, tuple(map(rounded, as_list("vary", values))))
        if not varied.values:
            raise SpecificationError(f"vary: the list for {name!r} is empty.")
        if len(set(varied.coordinates)) < len(varied.values):
            raise SpecificationError(f"vary: a value of {name!r} is repeated.")
        if any(other.parameter == parameter and {*other.kinds} & {*kinds} for other in found):
            raise SpecificationError(f"vary: the parameter {parameter!r} is given twice.")
        found.append(varied)
    return tuple(found)


def variants(
    item: ItemT, kind: str, vary: Collection[Varied]
) -> Iterator[tuple[dict[str, int], ItemT]]:
    """Each position on the varied parameters of the item's dimension, and the item there."""
    dimensions = [varied for varied in vary if varied.owner == _dimension(kind)]
    spelled = [kind in each.kinds and _spelling(item, each.parameter) for each in dimensions]
    for position in product(*(range(len(varied.values)) for varied in dimensions)):
        chosen = list(zip(spelled, dimensions, position, strict=True))
        changes = {name: varied.values[at] for name, varied, at in chosen if name}
        at = {varied.name: at for _, varied, at in chosen}
        yield at, item.with_parameters(changes) if changes else item


def _dimension(kind: str) -> str:
    return "estimator" if kind == "method" else kind


def _reached(name: Any, owners: Mapping[str, Collection[Item]]) -> tuple[tuple[str, ...], str]:
    """The kinds of item that a name in `vary` changes, and their parameter."""
    prefix, _, rest = str(name).partition(".")
    prefix, parameter = (prefix, rest) if prefix in owners and rest else ("", str(name))
    kinds = [
        kind
        for kind, items in owners.items()
        if prefix in ("", kind, _dimension(kind)) and any(_spelling(it, parameter) for it in items)
    ]
    if name == "split":
        if not owners["estimator"]:
            raise SpecificationError(
                "vary: split is for estimators, and there are none. For a TwoStep's, write "
                "'method.split'."
            )
        kinds = [kind for kind in kinds if kind != "method"] + ["split"]
    if not kinds:
        known = {key for items in owners.values() for item in items for key in item.parameters()}
        raise unknown("parameter in vary:", name, sorted(known | {"split"}))
    if "threshold_rule" in kinds and {*kinds} - {"threshold_rule", "method"}:
        kinds.remove("threshold_rule")
        warnings.warn(
            f"vary: {name!r} is a parameter of both the {kinds[0]} and a threshold rule, and only "
            f"the {kinds[0]}'s is varied. Write '{kinds[0]}.{name}' or 'threshold_rule.{name}'.",
            stacklevel=1,
        )
    if _dimension(kinds[0]) != _dimension(kinds[-1]):
        raise SpecificationError(
            f"vary: {name!r} is ambiguous, being a parameter of both the {kinds[0]} and the "
            f"{kinds[-1]}. Write '{kinds[0]}.{name}', for example."
        )
    return tuple(kinds), parameter


def _spelling(item: Item, parameter: str) -> str | None:
    """The item's name for a parameter. In a pipeline, `C` and `step.C` stand for `step__C`."""
    own = item.parameters()
    if not any(name.rpartition("__")[2] == parameter for name in own):
        parameter = parameter.replace(".", "__")
    if parameter in own:
        return parameter
    nested = [name for name in own if name.endswith(f"__{parameter}")]
    if len(nested) > 1:
        raise SpecificationError(f"vary: {parameter!r} is ambiguous. Write one of {nested}.")
    return nested[0] if nested else None
