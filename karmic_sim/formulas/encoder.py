"""From columns to a model matrix, coded as R codes it, the same way for new data as for the fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.errors import DataError
from karmic_sim.formulas import columns, expressions
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.expressions import Variable
from karmic_sim.formulas.functions import Step
from karmic_sim.formulas.syntax import MAX_COLUMNS, Terms

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "Intercept"
_MAX_ENTRIES = 10**9


class PlainEncoder:
    """Numeric columns as they stand, after a column of ones if there is an intercept."""

    __slots__ = ("columns", "intercept", "plain")

    def __init__(self, plain: tuple[str, ...], intercept: bool) -> None:
        self.plain = plain
        self.intercept = intercept
        names = tuple(f"`{name}`" if name == INTERCEPT else name for name in plain)
        self.columns = (INTERCEPT, *names) if intercept else plain

    def features(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The matrix without its column of ones. It may be the table's own: do not write to it."""
        if isinstance(data, ArrayFrame):
            if data.names == self.plain:
                return data.features
            return data.features.T[columns.positions(self.plain, data.names)].T
        matrix = np.empty((len(data), len(self.plain)), order="F")
        for at, (name, values) in enumerate(columns.read(data, self.plain).items()):
            matrix[:, at] = _finite_numbers(name, values)
        matrix[columns.is_missing(matrix)] = np.nan
        return matrix

    def transform(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """One row for each row of the data, NaN where a value is missing."""
        features = self.features(data)
        if not self.intercept:
            return features
        matrix = np.empty((len(features), len(self.columns)), order="F")
        matrix[:, 0] = 1.0
        matrix[:, 1:] = features
        if not isinstance(data, ArrayFrame):
            matrix[columns.is_missing(features)] = np.nan
        return matrix

    def offset(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The sum of the offsets in each row."""
        return np.zeros(len(data))

    def categories(self, data: ArrayFrame | pd.DataFrame) -> list[np.ndarray]:
        """None of the variables is categorical."""
        return []


class Coding(NamedTuple):
    """What was learned about one variable."""

    steps: tuple[Step, ...]
    levels: tuple[Any, ...] | None
    width: int


@dataclass(frozen=True)
class TermEncoder:
    """Any terms: functions of columns, categories, and their products."""

    terms: Terms
    intercept: bool
    codings: Mapping[Variable, Coding]
    plain = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        names = [INTERCEPT] if self.intercept else []
        for term in self._coded_terms():
            parts = [self._names(variable, first) for variable, first in reversed(term)]
            names += [":".join(reversed(combination)) for combination in product(*parts)]
        return tuple(names)

    def transform(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """One row for each row of the data, NaN where a value is missing."""
        known, values = self._values(data)
        rows = int(known.sum())
        if rows == len(known):
            return self.assemble(values, rows)
        matrix = np.full((len(known), len(self.columns)), np.nan, order="F")
        if rows:
            matrix[known] = self.assemble(values, rows)
        return matrix

    def offset(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The sum of the offsets in each row."""
        return np.zeros(len(data))

    def categories(self, data: ArrayFrame | pd.DataFrame) -> list[np.ndarray]:
        """For each categorical variable, the number of each row's level, or −1."""
        known, values = self._values(data)
        found = []
        for variable, coding in self.codings.items():
            if coding.levels is not None:
                found.append(np.full(len(known), -1))
                found[-1][known] = _codes(variable, values[variable], coding.levels)
        return found

    def assemble(self, values: Mapping[Variable, Any], rows: int) -> np.ndarray:
        """The matrix, from the variables' values, of which none is missing."""
        coded = self._coded_terms()
        widths = [math.prod(self.codings[v].width - first for v, first in term) for term in coded]
        limit = min(MAX_COLUMNS, max(100, _MAX_ENTRIES // max(rows, 1)))
        if sum(widths) > limit:
            widest = ":".join(map(str, self.terms.terms[int(np.argmax(widths))]))
            raise DataError(
                f"the formula makes {sum(widths):,} columns, and the limit is {limit:,} for "
                f"{rows:,} rows. The widest term is {widest!r}, with {max(widths):,}."
            )
        blocks = {variable: self._block(variable, values[variable]) for variable in self.codings}
        matrix = np.ones((rows, self.intercept + sum(widths)), order="F")
        targets = iter(matrix.T[int(self.intercept) :])
        for term in coded:
            parts = [blocks[variable].T[first:] for variable, first in reversed(term)]
            for combination in product(*parts):
                target = next(targets)
                for part in combination:
                    target *= part
        return matrix

    def _values(self, data: ArrayFrame | pd.DataFrame) -> tuple[np.ndarray, dict[Variable, Any]]:
        known, source = complete_rows(columns.read(data, self.terms.columns), len(data))
        if not known.any():
            return known, {variable: np.empty(0) for variable in self.codings}
        values = {
            variable: settle(variable, expressions.replay(variable, source, coding.steps), known)
            for variable, coding in self.codings.items()
        }
        defined, values = complete_rows(values, int(known.sum()))
        known[known] = defined
        return known, values

    def _block(self, variable: Variable, values: Any) -> np.ndarray:
        _, levels, width = self.codings[variable]
        if levels is None:
            return _finite_numbers(variable.label, values).reshape(len(values), width)
        return (_codes(variable, values, levels) == np.arange(width)[:, None]).T

    def _coded_terms(self) -> list[list[tuple[Variable, int]]]:
        """Each term's variables, with 1 where the first level is left out as the baseline.

        It is left out when an earlier term holds the rest of the product, and so spans that level.
        """
        coded = []
        earlier: list[set[Variable]] = []
        constant_spanned = self.terms.intercept or self.intercept
        for term in self.terms.terms:
            entry = []
            for variable in term:
                rest = set(term) - {variable}
                first = 0
                if self.codings[variable].levels is not None:
                    first = any(rest <= one for one in earlier) if rest else constant_spanned
                    constant_spanned = constant_spanned or not rest
                entry.append((variable, int(first)))
            coded.append(entry)
            earlier.append(set(term))
        return coded

    def _names(self, variable: Variable, first: int) -> list[str]:
        _, levels, width = self.codings[variable]
        if levels is not None:
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in levels)
            return [f"{variable}[{'T.' * first}{level}]" for level in whole][first:]
        if width > 1:
            return [f"{variable}[{at + 1}]" for at in range(width)]
        return [f"`{variable}`" if variable.label == INTERCEPT else variable.label]


Encoder = PlainEncoder | TermEncoder


def complete_rows(data: Mapping[Any, Any], rows: int) -> tuple[np.ndarray, dict[Any, Any]]:
    """Which rows have no missing value, and the data in those rows."""
    known = np.ones(rows, dtype=bool)
    for values in data.values():
        known &= ~columns.is_missing(values)
    return known, dict(data) if known.all() else {key: data[key][known] for key in data}


def settle(variable: Variable, values: Any, known: np.ndarray) -> Any:
    """What an expression gave, as floats or categories with one entry for each known row."""
    if np.shape(values)[:1] != (np.count_nonzero(known),) or isinstance(values, list):
        raise DataError(f"{variable} does not give one value for each row.")
    if columns.is_categorical(values) or values.dtype.kind in "iuf":
        return values
    return columns.as_categories(values)


def coding_of(variable: Variable, values: Any, steps: tuple[Step, ...]) -> Coding:
    """How to code a variable that took these values. Levels that do not occur are dropped."""
    if not columns.is_categorical(values):
        return Coding(steps, None, 1 if values.ndim == 1 else values.shape[1])
    levels = tuple(values.categories[np.flatnonzero(np.bincount(values.codes))].tolist())
    if columns.is_logical(levels):
        levels = (False, True)
    elif len(levels) == len(values) > 2:
        raise DataError(
            f"{variable.label!r} has a different category in every row: "
            f"{columns.listing(levels, 3)}. Convert it to numbers, or leave an identifier out."
        )
    return Coding(steps, levels, len(levels))


def _codes(variable: Variable, values: Any, levels: tuple[Any, ...]) -> np.ndarray:
    values = columns.as_categories(values)
    number = {level: at for at, level in enumerate(levels)}
    codes = np.array([number.get(level, -1) for level in values.categories], int)[values.codes]
    if (codes < 0).any():
        raise DataError(
            f"{variable.label!r} has categories that the fit never saw: "
            f"{columns.listing(values[codes < 0].unique())}. It saw {columns.listing(levels)}."
        )
    return codes


def _finite_numbers(name: str, values: Any) -> np.ndarray:
    try:
        numbers = columns.as_numbers(values)
    except ValueError as error:
        raise DataError(f"{name!r} was numeric in the fit, so {error}.") from None
    if infinite := np.count_nonzero(np.isinf(numbers)):
        raise DataError(
            f"{name!r} is infinite in {infinite:,} of {len(numbers):,} rows. Drop them, or mark "
            "them as missing."
        )
    return numbers
