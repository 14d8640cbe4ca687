"""What each column held in the fit, which new data must hold too."""

from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas.factors import with_levels
from karmic_sim.formulas.suspects import not_numbers
from karmic_sim.formulas.values import (
    Seconds,
    by_level,
    is_missing,
    kind_of,
    listing,
    logical,
    present,
)

_IN_WORDS = {
    "number": "numeric",
    "logical": "True or False",
    "text": "text",
    "factor": "categorical",
}


def as_in_the_fit(name: str, values: Any, was: Any) -> Any:
    """A column in the kind, and with the levels, of the vector that it `was`."""
    alike = isinstance(values, Seconds) == isinstance(was, Seconds) or is_missing(values).all()
    if alike and (converted := _converted(name, values, was)) is not None:
        return converted
    now = _in_words(values)
    if not isinstance(values, Seconds):
        now += f", with {listing(not_numbers(values) or present(values).categories, 3)}"
    raise DataError(f"{name!r} was {_in_words(was)} in the fit, and now it is {now}.")


def _converted(name: str, values: Any, was: Any) -> Any:
    """The values in the kind that the column had, or None if that would change their meaning."""
    before, now = kind_of(was), kind_of(values)
    if before == now != "factor":
        return values
    if before == now and values.ordered == was.ordered and values.categories.equals(was.categories):
        return values
    factor = present(values)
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


def _in_words(values: Any) -> str:
    return "a date or duration" if isinstance(values, Seconds) else _IN_WORDS[kind_of(values)]
