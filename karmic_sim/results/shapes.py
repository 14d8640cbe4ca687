"""What a user's measure gives, if not one number. A run finds out, and its results record it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from karmic_sim.base.errors import SpecificationError


class Shape(NamedTuple):
    """The names of several numbers, or else the axis and the points of a curve."""

    names: tuple[str, ...] = ()
    axis: str = ""
    points: tuple[float, ...] = ()

    def covers(self, other: "Shape") -> bool:
        return self[1:] == other[1:] and {*other.names} <= {*self.names}

    def __str__(self) -> str:
        if not self.axis:
            return "named numbers"
        shown = [f"{point:.12g}" for point in self.points]
        if len(shown) > 5:
            shown[3:-1] = ["…"]
        return f"{len(self.points)} points of {self.axis!r} ({', '.join(shown)})"


Found = Iterable[tuple[str, Shape]]
"""Measures' labels, each with a shape that it has given."""


class NewShapes(Exception):
    """Measures have given numbers that have no cells yet, so the study must be planned again."""

    def __init__(self, found: Found) -> None:
        self.found = set(found)


def joined(found: Found) -> dict[str, Shape]:
    """By label, a shape that has a place for all that the measure has given."""
    shapes: dict[str, Shape] = {}
    # Sorted, so that the order of the names does not depend on which batch ended first.
    for label, shape in sorted(found, key=lambda pair: (-len(pair[1].names), pair)):
        known = shapes.get(label, shape)
        if known[1:] != shape[1:]:
            raise SpecificationError(
                f"the index of the measure {label!r} changes between replications: it gave "
                f"{known}, and also {shape}. A curve needs fixed points: interpolate or reindex it."
            )
        shapes[label] = known._replace(names=tuple(dict.fromkeys(known.names + shape.names)))
    return shapes


def updated(earlier: Mapping[str, Shape], found: Found) -> dict[str, Shape]:
    """Earlier shapes, with what a run has found. Names add up, and a curve is replaced."""
    now = joined(found)
    kept = [(label, it) for label, it in earlier.items() if now.get(label, it)[1:] == it[1:]]
    return joined([*kept, *now.items()])


def recorded_shapes(attrs: Mapping[Any, Any]) -> list[tuple[str, str, Shape]]:
    """The label, the key and the shape of each such measure, from the attributes of results."""
    return [
        (label, key, Shape(tuple(names), axis, tuple(points)))
        for label, key, (names, axis, points) in json.loads(attrs.get("shapes", "[]"))
    ]
