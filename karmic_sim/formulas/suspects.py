"""Data that R would fit in silence, though they are seldom what was meant."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas.syntax import COMPARISONS, Call, Chain, Column, Expression, Literal
from karmic_sim.formulas.values import Seconds, as_categories, kind_of, listing, present, spelled

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DRESSED_NUMBER = re.compile(r"\s*[-+−(]?[$€£]?\s?[-−]?\d[\d.,'’\s]*[%$€£)]?\s*")
"""A number with a decimal comma, marks between thousands, a currency or a percent sign."""
_CODE = re.compile(r"0\d+")
_GAP = re.compile(r"\W*|n/?a|#n/a|nan|null|none|missing", re.IGNORECASE)
_MANY = 10
"""So many different numbers are measurements. Fewer may be the names of categories."""


def check_variable(variable: Expression, values: Any, source: Mapping[str, Any]) -> None:
    """Refuse, or warn of, a variable whose values in the fitted rows look like a mistake."""
    if kind_of(values) in ("text", "factor"):
        factor = present(values)
        if isinstance(variable, Column) and kind_of(values) == "text":
            _check_numbers_as_text(variable.label, factor)
        _check_spellings(variable.label, factor)
    if any(isinstance(source[name], Seconds) for name in variable.columns) and _has_cutoff(
        variable
    ):
        _warn(f"{variable} counts dates and durations in seconds, where R may count days.")


def refuse_identifier(variable: Expression, levels: tuple[Any, ...] | None, rows: int) -> None:
    """Refuse categories of one row each, where a row is one observation."""
    if levels is not None and len(levels) == rows > 2:
        raise DataError(
            f"{variable.label!r} has a different category in every row: {listing(levels, 3)}. "
            "Convert it to numbers, or leave an identifier out."
        )


def check_varies(variable: Expression, values: Any) -> None:
    """Warn of a term that is the same in every fitted row."""
    numbers = values if kind_of(values) == "number" else as_categories(values).codes
    first = np.atleast_1d(numbers[0])
    if np.isfinite(first).all() and (np.abs(numbers - first) <= 1e-15 * np.abs(first)).all():
        shown = np.asarray(values[:1], dtype=object).ravel()
        _warn(f"{variable.label!r} is {listing(shown)} in every row used, so it explains nothing.")


def not_numbers(values: Any) -> list[Any]:
    """The distinct values that do not spell a number."""
    return [level for level in present(values).categories if not _NUMBER.fullmatch(spelled(level))]


def _check_numbers_as_text(name: str, factor: pd.Categorical) -> None:
    levels = [spelled(level) for level in factor.categories]
    numeric = np.array([bool(_NUMBER.fullmatch(v) or _DRESSED_NUMBER.fullmatch(v)) for v in levels])
    if numeric.sum() < 2 or any(map(_CODE.fullmatch, levels)):
        return
    offenders = [str(level) for level in not_numbers(factor)]
    cause = f"because of {listing(offenders, 3)}" if offenders else f"such as {levels[0]!r}"
    message = (
        f"{name!r} holds numbers as text, {cause}. Convert it, as with read_csv's na_values=, "
        f"decimal= or thousands=. If it does hold {len(levels):,} categories, put it in factor()."
    )
    if numeric.sum() >= _MANY and numeric.mean() > 0.5:
        raise DataError(message)
    if offenders and all(_GAP.fullmatch(v) or _DRESSED_NUMBER.fullmatch(v) for v in offenders):
        _warn(message)


def _check_spellings(name: str, factor: pd.Categorical) -> None:
    spellings = defaultdict(list)
    for level in factor.categories:
        spellings["".join(str(level).split()).casefold()].append(level)
    if alike := [levels for levels in spellings.values() if len(levels) > 1]:
        groups = "; ".join(listing(levels, 4) for levels in alike[:3])
        _warn(
            f"{name!r} has categories that differ only by case or spaces, and each is fitted on "
            f"its own: {groups}."
        )


def _has_cutoff(variable: Expression) -> bool:
    """Whether the variable compares or cuts something at a number that is written out."""
    nodes = list(variable.walk())
    names = {node.function for node in nodes if isinstance(node, Call)}
    names |= {node.operator for node in nodes if isinstance(node, Chain)}
    numbers = any(isinstance(node, Literal) and node.kind is float and node.value for node in nodes)
    return numbers and bool(names & {"cut", *COMPARISONS})


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
