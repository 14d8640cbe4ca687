"""`vary`: parameters of a study's items, or the split, as dimensions of the grid."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import Item, as_text
from karmic_sim.base.validation import as_list, rounded
from karmic_sim.grid.labels import ItemT
from karmic_sim.grid.parameters import spellings
from karmic_sim.identity.fingerprint import fingerprint

Owners = Mapping[str, Sequence[Sequence[Item]]]
"""By kind, a study's items, each at every size at which it may differ."""


@dataclass(frozen=True)
class Varied:
    """A varied parameter, which is one dimension of the grid."""

    name: str
    kinds: tuple[str, ...]
    """The kinds of item that are changed, such as "estimator" and "metric"; or "split"."""
    parameter: str
    values: tuple[Any, ...]

    @property
    def owner(self) -> str:
        """The dimension of the changed items, or "split"."""
        return _dimension(self.kinds[0])

    @property
    def coordinates(self) -> list[Any]:
        """The values if all are numbers, and else their text, which netCDF can hold."""
        numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in self.values)
        if numeric and len(set(self.values)) == len(self.values):
            return list(self.values)
        texts = [as_text(value) for value in self.values]
        # To scikit-learn, 1 may be one column and 1.0 all of them.
        counts = Counter(texts)
        return [
            str(value) if isinstance(value, float) and counts[text] > 1 else text
            for value, text in zip(self.values, texts, strict=True)
        ]


def read_vary(given: Any, owners: Owners, reserved: Collection[str]) -> tuple[Varied, ...]:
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
        if any(_changes_with_n(it, parameter) for kind in kinds for it in owners.get(kind, ())):
            raise SpecificationError(
                f"vary: {name!r} would overwrite what a by_n sets from n. List a by_n for each "
                "value instead."
            )
        found.append(varied)
    return tuple(found)


def variants(
    item: ItemT,
    kind: str,
    vary: Collection[Varied],
    rebuilt: Callable[[dict[str, Any]], ItemT] | None = None,
) -> Iterator[tuple[dict[str, int], ItemT]]:
    """Each position on the varied parameters of the item's dimension, and the item there."""
    dimensions = [varied for varied in vary if varied.owner == _dimension(kind)]
    spelled = [kind in each.kinds and _spelling(item, each.parameter) for each in dimensions]
    for position in product(*(range(len(varied.values)) for varied in dimensions)):
        chosen = list(zip(spelled, dimensions, position, strict=True))
        changes = {name: varied.values[at] for name, varied, at in chosen if name}
        at = {varied.name: at for _, varied, at in chosen}
        yield at, (rebuilt or item.with_parameters)(changes) if changes else item


def _dimension(kind: str) -> str:
    return "estimator" if kind == "method" else kind


def _reached(name: Any, owners: Owners) -> tuple[tuple[str, ...], str]:
    """The kinds of item that a name in `vary` changes, and their parameter."""
    items = {kind: [it for sized in own for it in sized] for kind, own in owners.items()}
    prefix, _, rest = str(name).partition(".")
    prefix, parameter = (prefix, rest) if prefix in owners and rest else ("", str(name))
    kinds = [
        kind
        for kind, own in items.items()
        if prefix in ("", kind, _dimension(kind)) and any(_spelling(it, parameter) for it in own)
    ]
    if name == "split":
        if not owners["estimator"]:
            raise SpecificationError(
                "vary: split is for estimators, and there are none. For a TwoStep's, write "
                "'method.split'."
            )
        kinds = [kind for kind in kinds if kind != "method"] + ["split"]
    if not kinds:
        known = {key for own in items.values() for item in own for key in item.parameters()}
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
    known = spellings(item.parameters())
    meant = known.get(parameter) or known.get(parameter.replace(".", "__"), [])
    if len(meant) > 1:
        raise SpecificationError(f"vary: {parameter!r} is ambiguous. Write one of {meant}.")
    return meant[0] if meant else None


def _changes_with_n(by_size: Sequence[Item], parameter: str) -> bool:
    names = ((item, _spelling(item, parameter)) for item in by_size)
    return len({fingerprint(item.parameters()[name]) for item, name in names if name}) > 1
