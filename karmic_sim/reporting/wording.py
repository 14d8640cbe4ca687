"""Numbers, labels and sets of cells, in words."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from karmic_sim.reporting.display import shown
from karmic_sim.reporting.markup import literal, superscript
from karmic_sim.results.variables import NO_METRIC

Labels = dict[str, Any]

ABSENT = "–"
_DIMENSIONS = {"alpha": "α", "threshold_rule": "rule", "distribution": "law", "n": "$n$"}
_SELF_EVIDENT = (
    "study",
    "case",
    "distribution",
    "estimator",
    "threshold_rule",
    "metric",
    "contender",
)
_UNSAID = (("alpha", 1), ("metric", NO_METRIC))
_MOST_PHRASES = 3


class Sentence(NamedTuple):
    """A bold lead and what follows it, both `markup`."""

    lead: str
    text: str
    anchor: str = ""
    tone: str = ""


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent and 0 < int(exponent) < 6:
        mantissa, exponent = f"{float(f'{mantissa}e{exponent}'):,.0f}", ""
    return mantissa.replace("-", "−") + _power(int(exponent or 0))


def with_typeset_numbers(text: str) -> str:
    """Plain text as `markup`, in which -5e-06 has become −5×10⁻⁶."""
    text = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", literal(text))
    return re.sub(r"\b([\d.]+)e([-+]\d+)\b", lambda it: it[1] + _power(int(it[2])), text)


def with_limits(value: float, low: float, high: float) -> tuple[str, str]:
    """An estimate and its interval, to the place of the second digit of its half width."""
    if not high - low > 2e-4 or math.isinf(high - low):
        limits = f"[{number(low, 4)}, {number(high, 4)}]" if math.isinf(high - low) else ABSENT
        return number(value, 4), limits
    places = min(places_of((high - low) / 2), 4)
    return fixed(value, places), f"[{fixed(low, places)}, {fixed(high, places)}]"


def places_of(error: float) -> int:
    """The decimal places that show two digits of it."""
    return 1 - int(f"{error:.1e}".partition("e")[2])


def fixed(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−")


def _power(exponent: int) -> str:
    return f"×10{superscript(exponent)}" if exponent else ""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def capitalized(text: str) -> str:
    """To start a sentence. A Greek letter stays the symbol that it is."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def dimension_name(dim: str) -> str:
    return _DIMENSIONS.get(dim) or shown("dimension", dim)


def label(value: Any, dim: str = "") -> str:
    if isinstance(value, str):
        return shown(dim, value)
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}"
    return "" if value is None else f"{value:,}" if type(value) is int else literal(value)


def setting(dim: str, *values: Any) -> str:
    """Such as "F1", or "α = 0.5 or 1"."""
    labels = listed((label(value, dim) for value in values), "or")
    return labels if dim in _SELF_EVIDENT else f"{dimension_name(dim)}\u00a0=\u00a0{labels}"


def cell_name(labels: Labels, dims: Iterable[str] | None = None) -> str:
    return ", ".join(
        setting(d, labels[d]) for d in (labels if dims is None else dims) if d in labels
    )


def levels(cells: Iterable[Labels]) -> dict[str, list[Any]]:
    """The labels of each dimension, in the order in which they first appear."""
    found: dict[str, dict[Any, None]] = {}
    for cell in cells:
        for dim, value in cell.items():
            found.setdefault(dim, {})[value] = None
    return {dim: list(values) for dim, values in found.items()}


def varying(cells: Iterable[Labels]) -> list[str]:
    return [dim for dim, values in levels(cells).items() if len(values) > 1]


def where(chosen: Sequence[Labels], others: Sequence[Labels], *, exactly: bool = False) -> str:
    """A few conditions, each met by none of the `others`, that cover the `chosen` cells.

    If that takes too many, it gives what the chosen cells have in common, or with `exactly`
    nothing.
    """
    dims = varying([*chosen, *others])
    if not others or not dims:
        return ""
    left = {tuple(map(cell.get, dims)): None for cell in chosen}
    outside = {tuple(map(cell.get, dims)) for cell in others} - left.keys()
    conditions: list[dict[str, list[Any]]] = []
    deepest = len(dims) if len(left) + len(outside) < 5_000 else 2
    for depth in range(1, deepest + 1):
        for axes in combinations(range(len(dims)), depth) if left else ():
            barred = {tuple(cell[at] for at in axes) for cell in outside}
            keys = {cell: tuple(cell[at] for at in axes) for cell in left}
            pure = {key: None for key in keys.values() if key not in barred and None not in key}
            conditions += _merged([[[v] for v in key] for key in pure], [dims[at] for at in axes])
            left = {cell: None for cell, key in keys.items() if key not in pure}
    phrases = [
        ", ".join(setting(dim, *values) for dim, values in condition.items())
        for condition in conditions[:_MOST_PHRASES]
    ]
    if phrases and not left and len(conditions) <= _MOST_PHRASES:
        return "; also ".join(phrases)
    if exactly:
        return ""
    own, every = levels(chosen), levels([*chosen, *others])
    narrowed = [dim for dim in own if len(own[dim]) < len(every[dim]) and dim != "n"]
    hull = [
        f"{dimension_name(dim)} {listed((label(value, dim) for value in own[dim]), 'or')}"
        for dim in narrowed
        if all(dim in cell for cell in chosen)
    ]
    return (
        f"only with {' and '.join(hull)}"
        if hull
        else "; ".join([*phrases, "and others"] * bool(phrases))
    )


def _merged(boxes: list[list[list[Any]]], dims: list[str]) -> list[dict[str, list[Any]]]:
    """Conditions that differ on one dimension alone are joined."""
    for at in reversed(range(len(dims))):
        joined: dict[str, list[list[Any]]] = {}
        for box in boxes:
            first = joined.setdefault(repr(box[:at] + box[at + 1 :]), box)
            if first is not box:
                first[at] += box[at]
        boxes = list(joined.values())
    return [dict(zip(dims, box, strict=True)) for box in boxes]


def left_out(count: int) -> str:
    """The sentence that ends a caption. The count itself stands once, with the failures."""
    return " Replications that have no value are left out." if count else ""


def throughout(cells: Sequence[Labels]) -> str:
    """The sentence of a caption that gives the labels which all its cells share."""
    shared = [
        f"the {dimension_name(dim)} is {label(at[0], dim)}"
        if dim in _SELF_EVIDENT
        else setting(dim, at[0])
        for dim, at in levels(cells).items()
        if len(at) == 1 and dim != "case" and (dim, at[0]) not in _UNSAID
    ]
    return f" Throughout, {listed(shared)}." if shared else ""
