"""What each column held in the fit, which new data must hold too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas import columns
from karmic_sim.formulas.factors import with_levels
from karmic_sim.formulas.suspects import not_numbers
from karmic_sim.formulas.values import (
    as_categories,
    by_level,
    is_missing,
    kind_of,
    listing,
    logical,
)

if TYPE_CHECKING:
    import pandas as pd

    from karmic_sim.formulas.array_frame import ArrayFrame

_IN_WORDS = {
    "number": "numeric",
    "logical": "True or False",
    "text": "text",
    "factor": "categorical",
}


@dataclass(frozen=True, eq=False)
class Schema:
    """For each column a vector of its kind with no rows, and which of them were dates."""

    empty: Mapping[str, Any]
    dates: frozenset[str] = frozenset()

    @classmethod
    def of(cls, source: Mapping[str, Any], dates: frozenset[str]) -> Schema:
        return cls({name: values[:0].copy() for name, values in source.items()}, dates)

    def read(self, data: ArrayFrame | pd.DataFrame) -> dict[str, Any]:
        """The columns in the kinds, and with the levels, that they had in the fit."""
        source, dates = columns.read_noting_dates(data, tuple(self.empty))
        for name, values in source.items():
            was, kind = self.empty[name], kind_of(self.empty[name])
            alike = (name in dates) == (name in self.dates) or is_missing(values).all()
            source[name] = _converted(name, values, was) if alike else None
            if source[name] is None:
                then = "a date or duration" if name in self.dates else _IN_WORDS[kind]
                now = "a date or duration" if name in dates else _described(values)
                raise DataError(f"{name!r} was {then} in the fit, and now it is {now}.")
        return source


def _converted(name: str, values: Any, was: Any) -> Any:
    """The values in the kind that the column had, or None if that would change their meaning."""
    before, now = kind_of(was), kind_of(values)
    if before == now != "factor":
        return values
    if before == now and values.ordered == was.ordered and values.categories.equals(was.categories):
        return values
    factor = as_categories(values).remove_unused_categories()
    levels = factor.categories.tolist()
    if before in ("number", "logical"):
        if not _all_numbers(levels) or (before == "logical" and not set(levels) <= {0, 1}):
            return None
        numbers = by_level(factor, levels)
        return numbers if before == "number" else logical(numbers == 1, np.isnan(numbers))
    if levels and now in ("number", "logical"):
        if before == "text" or not _all_numbers(was.categories.tolist()):
            return None
        factor = factor.rename_categories(
            {level: known for known in was.categories for level in levels if level == known}
        )
    if before == "text":
        return np.fromiter([*levels, None], dtype=object)[factor.codes]
    try:
        return with_levels(was.categories.tolist(), bool(was.ordered), factor)
    except ValueError as error:
        raise DataError(f"{name!r} has categories that the fit never saw: {error}.") from None


def _all_numbers(levels: list[Any]) -> bool:
    return all(isinstance(level, int | float) for level in levels)


def _described(values: Any) -> str:
    examples = not_numbers(values) or as_categories(values).remove_unused_categories().categories
    return f"{_IN_WORDS[kind_of(values)]}, with {listing(examples, 3)}"
