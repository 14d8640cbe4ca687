"""Checks of what a user declares, most of which return the plain Python value."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral, Real
from typing import Any

from karmic_sim.base.errors import SpecificationError

MAX_CELLS = 1_000_000
"""The most cells of a study, which keeps its plan within memory."""


def whole_number(name: str, value: object, *, least: int, most: int | None = None) -> int:
    """An integer in a range. A float such as 1e4 counts when it is whole."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (isinstance(value, Integral) or float(value).is_integer())
    ):
        raise SpecificationError(f"{name} must be a whole number, not {value!r}.")
    number = int(value) if isinstance(value, Integral) else int(float(value))
    if number < least:
        raise SpecificationError(f"{name} must be at least {least}, not {number}.")
    if most is not None and number > most:
        raise SpecificationError(f"{name} must be at most {most:,}, not {number:,}.")
    return number


def number_between(name: str, value: object, low: float, high: float = math.inf) -> float:
    """A finite number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise SpecificationError(f"{name} must be a number, not {value!r}.")
    if not low < float(value) < high:
        limits = (
            f"finite and greater than {low:g}"
            if high == math.inf
            else f"strictly between {low:g} and {high:g}"
        )
        raise SpecificationError(f"{name} must be {limits}, not {value}.")
    return float(value)


def rounded(value: Any) -> Any:
    """A number as plain Python, with 0.1 + 0.2 made 0.3; anything else unchanged."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(f"{float(value):.12g}")


def one_line(name: str, value: object) -> str:
    """Printable text that is not blank."""
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise SpecificationError(f"{name} must be one line of text, not {value!r}.")
    return value


def read_heading(declared: Any) -> None:
    """Check the name and the title of a study or a suite, and make any absent text empty."""
    one_line("name", declared.name)
    one_line("title", declared.title or declared.name)
    for text in ("title", "description"):  # A file without a docstring has None as __doc__.
        object.__setattr__(declared, text, getattr(declared, text) or "")


def as_list(field: str, given: Any) -> list[Any]:
    """The items of a list, or a lone item as a list of one."""
    lone = (
        isinstance(given, str)
        or not isinstance(given, Iterable)
        or hasattr(given, "fit")
        or hasattr(given, "columns")
    )
    if isinstance(given, set | frozenset):
        raise SpecificationError(f"{field}: give a list, since a set has no order.")
    return [given] if lone or getattr(given, "ndim", 1) == 0 else list(given)


def as_axis(field: str, given: Any) -> list[Any]:
    """`as_list` for a dimension of a grid. One that is too long, or endless, is not expanded."""
    is_lazy = isinstance(given, range | Iterator)
    values = as_list(field, islice(given, MAX_CELLS + 1) if is_lazy else given)
    if len(values) > MAX_CELLS:
        raise SpecificationError(f"{field} has over {MAX_CELLS:,} values: the grid is too large.")
    return values
