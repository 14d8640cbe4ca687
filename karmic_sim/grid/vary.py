"""`vary`: parameters of laws and estimators, or the split, as dimensions of the grid."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.grid.labels import ItemT
from karmic_sim.items import Item, as_text
from karmic_sim.validation import as_list


@dataclass(frozen=True)
class Varied:
    """One dimension. `owner` is "distribution", "estimator" or "split"."""

    name: str
    owner: str
    parameter: str
    values: tuple[Any, ...]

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
    """The dimensions of a `vary` dict, given the study's distributions and estimators."""
    if not isinstance(given, Mapping):
        raise SpecificationError(f"vary must be a dict of parameter → values, not {given!r}.")
    found: list[Varied] = []
    for name, values in given.items():
        owner, parameter = _owner(name, owners)
        if name in reserved:
            raise SpecificationError(
                f"vary: the results already have a {name!r}. Write '{owner}.{name}'."
            )
        varied = Varied(name, owner, parameter, tuple(map(rounded, as_list("vary", values))))
        if not varied.values:
            raise SpecificationError(f"vary: the list for {name!r} is empty.")
        if len(set(varied.coordinates)) < len(varied.values):
            raise SpecificationError(f"vary: a value of {name!r} is repeated.")
        if any((other.owner, other.parameter) == (owner, parameter) for other in found):
            raise SpecificationError(f"vary: the parameter {parameter!r} is given twice.")
        found.append(varied)
    return tuple(found)


def variants(
    item: ItemT, dimensions: Collection[Varied]
) -> Iterator[tuple[tuple[int, ...], ItemT]]:
    """Each position on the dimensions, with the item as it is there."""
    spelled = [_spelling(item, varied.parameter) for varied in dimensions]
    for position in product(*(range(len(varied.values)) for varied in dimensions)):
        chosen = zip(spelled, dimensions, position, strict=True)
        changes = {name: varied.values[at] for name, varied, at in chosen if name}
        yield position, item.with_parameters(changes) if changes else item


def _owner(name: Any, owners: Mapping[str, Collection[Item]]) -> tuple[str, str]:
    prefix, _, parameter = str(name).rpartition(".")
    having = [
        owner
        for owner, items in owners.items()
        if prefix in ("", owner) and any(_spelling(item, parameter) for item in items)
    ] + (["split"] if name == "split" else [])
    if len(having) > 1:
        raise SpecificationError(
            f"vary: {name!r} is ambiguous, being a parameter of both the {having[0]} and the "
            f"{having[1]}. Write '{having[0]}.{name}', for example."
        )
    if not having:
        known = {key for items in owners.values() for item in items for key in item.parameters()}
        raise unknown("parameter in vary:", name, sorted(known | {"split"}))
    return having[0], parameter


def _spelling(item: Item, parameter: str) -> str | None:
    """The item's name for a parameter; in a pipeline, `C` stands for `step__C`."""
    own = item.parameters()
    if parameter in own:
        return parameter
    nested = [name for name in own if name.endswith(f"__{parameter}")]
    if len(nested) > 1:
        raise SpecificationError(f"vary: {parameter!r} is ambiguous. Write one of {nested}.")
    return nested[0] if nested else None
