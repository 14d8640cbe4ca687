"""From columns to a model matrix, coded as R codes it, the same way for new data as for the fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas import bases, columns, expressions
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.expressions import Variable
from karmic_sim.formulas.functions import Step
from karmic_sim.formulas.schema import Schema
from karmic_sim.formulas.terms import MAX_COLUMNS, Terms
from karmic_sim.formulas.values import as_categories, codes_in, is_missing, kind_of, listing

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "Intercept"
_MAX_ENTRIES = 10**9
_MAX_POLYNOMIAL = 20
_DEGREES = {1: ".L", 2: ".Q", 3: ".C"}


class PlainEncoder:
    """Numeric columns as they stand, after a column of ones if there is an intercept."""

    __slots__ = ("columns", "intercept", "plain", "schema")

    def __init__(
        self, plain: tuple[str, ...], intercept: bool, schema: Schema | None = None
    ) -> None:
        self.plain = plain
        self.schema = schema or Schema(dict.fromkeys(plain, np.empty(0)))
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
        for at, (name, values) in enumerate(self.schema.read(data).items()):
            matrix[:, at] = _finite_numbers(name, values)
        matrix[is_missing(matrix)] = np.nan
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
            matrix[is_missing(features)] = np.nan
        return matrix

    def offset(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """Zeros, since plain columns have no offset."""
        return np.zeros(len(data))

    def categories(self, data: ArrayFrame | pd.DataFrame) -> list[np.ndarray]:
        """No levels, since no variable is categorical."""
        return []


class Coding(NamedTuple):
    """What was learned about one variable."""

    steps: tuple[Step, ...]
    levels: tuple[Any, ...] | None
    width: int
    polynomial: bool = False
    """Whether its contrasts are orthogonal polynomials, and not indicators."""


@dataclass(frozen=True)
class TermEncoder:
    """Any terms: functions of columns, categories, and their products."""

    terms: Terms
    intercept: bool
    codings: Mapping[Variable, Coding]
    schema: Schema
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
        """The sum of the offsets in each row. If there are any, NaN where a value is missing."""
        if not self.terms.offsets:
            return np.zeros(len(data))
        known, values = self._values(data)
        total = np.full(len(known), np.nan)
        total[known] = self.sum_of_offsets(values)
        return total

    def sum_of_offsets(self, values: Mapping[Variable, Any]) -> Any:
        """The sum of the offsets, from the variables' values."""
        for offset in self.terms.offsets:
            if values[offset].ndim > 1:
                raise DataError(f"{offset} must be one number for each row.")
        return sum(_finite_numbers(offset.label, values[offset]) for offset in self.terms.offsets)

    def categories(self, data: ArrayFrame | pd.DataFrame) -> list[np.ndarray]:
        """For each categorical variable, the number of each row's level, or −1."""
        known, values = self._values(data)
        found = []
        for variable, coding in self.codings.items():
            if coding.levels is not None:
                found.append(np.full(len(known), -1))
                found[-1][known] = _codes(variable, values[variable], coding.levels)
        return found

    def baselines(self, matrix: np.ndarray) -> Iterator[tuple[Variable, Any, Any]]:
        """For each main effect with a baseline: the variable, that level, and its rows."""
        at = int(self.intercept)
        for term, width in zip(self._coded_terms(), self._widths(), strict=True):
            (variable, first), coding = term[0], self.codings[term[0][0]]
            if len(term) == 1 and first and coding.levels and not coding.polynomial:
                yield variable, coding.levels[0], ~matrix[:, at : at + width].any(axis=1)
            at += width

    def assemble(self, values: Mapping[Variable, Any], rows: int) -> np.ndarray:
        """The matrix, from the variables' values, of which none is missing."""
        coded, widths = self._coded_terms(), self._widths()
        limit = min(MAX_COLUMNS, max(100, _MAX_ENTRIES // max(rows, 1)))
        if sum(widths) > limit:
            widest = ":".join(map(str, self.terms.terms[int(np.argmax(widths))]))
            raise DataError(
                f"the formula makes {sum(widths):,} columns, and the limit is {limit:,} for "
                f"{rows:,} rows. The widest term is {widest!r}, with {max(widths):,}."
            )
        used = dict.fromkeys(entry for term in coded for entry in term)
        blocks = {(v, first): self._block(v, first, values[v]) for v, first in used}
        matrix = np.ones((rows, self.intercept + sum(widths)), order="F")
        targets = iter(matrix.T[int(self.intercept) :])
        for term in coded:
            parts = [blocks[entry] for entry in reversed(term)]
            for combination in product(*parts):
                target = next(targets)
                for part in combination:
                    target *= part
        return matrix

    def _values(self, data: ArrayFrame | pd.DataFrame) -> tuple[np.ndarray, dict[Variable, Any]]:
        source = self.schema.read(data)
        values = {
            variable: expressions.replay(variable, source, coding.steps)
            for variable, coding in self.codings.items()
        }
        return complete_rows(values, len(data))

    def _block(self, variable: Variable, first: int, values: Any) -> np.ndarray:
        """The variable's columns, one in each row of the result."""
        _, levels, width, polynomial = self.codings[variable]
        if levels is None:
            return _finite_numbers(variable.label, values).reshape(len(values), width).T
        codes = _codes(variable, values, levels)
        if polynomial and first:
            scores = np.arange(width, dtype=float)
            return bases.poly(scores, width - 1)(scores).reshape(width, -1)[codes].T
        return codes == np.arange(first, width)[:, None]

    def _widths(self) -> list[int]:
        coded = self._coded_terms()
        return [math.prod(self.codings[v].width - first for v, first in term) for term in coded]

    def _coded_terms(self) -> list[list[tuple[Variable, int]]]:
        """Each term's variables, with 1 where the first level is left out as the baseline.

        It is left out when an earlier term holds the rest of the product, and so spans that level.
        Without an intercept, the first categorical variable keeps all its levels.
        """
        coded = []
        earlier: list[set[Variable]] = []
        constant_spanned = self.terms.intercept or self.intercept
        for term in self.terms.terms:
            entry = []
            for variable in term:
                rest = set(term) - {variable}
                first = False
                if self.codings[variable].levels is not None:
                    first = constant_spanned and (not rest or any(rest <= one for one in earlier))
                    constant_spanned = True
                entry.append((variable, int(first)))
            coded.append(entry)
            earlier.append(set(term))
        return coded

    def _names(self, variable: Variable, first: int) -> list[str]:
        _, levels, width, polynomial = self.codings[variable]
        if polynomial and first:
            return [f"{variable}[{_DEGREES.get(at, f'^{at}')}]" for at in range(1, width)]
        if levels is not None:
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in levels)
            contrast = "T." if first else ""
            return [f"{variable}[{contrast}{level}]" for level in whole][first:]
        if width > 1:
            return [f"{variable}[{at + 1}]" for at in range(width)]
        return [f"`{variable}`" if variable.label == INTERCEPT else variable.label]


Encoder = PlainEncoder | TermEncoder


def complete_rows(data: Mapping[Any, Any], rows: int) -> tuple[np.ndarray, dict[Any, Any]]:
    """Which rows have no missing value, and the data in those rows."""
    known = np.ones(rows, dtype=bool)
    for values in data.values():
        known &= ~is_missing(values)
    return known, dict(data) if known.all() else {key: data[key][known] for key in data}


def coding_of(variable: Variable, values: Any, steps: tuple[Step, ...]) -> Coding:
    """How to code a variable that took these values. Levels that do not occur are dropped."""
    kind = kind_of(values)
    if kind == "number":
        return Coding(steps, None, 1 if values.ndim == 1 else values.shape[1])
    if kind == "logical":
        return Coding(steps, (False, True), 2)
    factor = as_categories(values)
    is_used = np.bincount(factor.codes.astype(int) + 1, minlength=len(factor.categories) + 1)[1:]
    levels = tuple(compress(factor.categories.tolist(), is_used))
    polynomial = bool(factor.ordered) and variable.asks_for_order and len(levels) > 1
    if polynomial and len(levels) > _MAX_POLYNOMIAL:
        raise DataError(
            f"{variable} has {len(levels):,} levels, and polynomial contrasts are accurate for "
            f"{_MAX_POLYNOMIAL}. Use factor() or poly()."
        )
    return Coding(steps, levels, len(levels), polynomial)


def _codes(variable: Variable, values: Any, levels: tuple[Any, ...]) -> np.ndarray:
    codes = codes_in(values, levels)
    if (codes < 0).any():
        unseen = as_categories(values)[codes < 0].unique()
        raise DataError(
            f"{variable.label!r} has categories that the fit never saw: {listing(unseen)}. "
            f"It saw {listing(levels)}."
        )
    return codes


def _finite_numbers(name: str, numbers: np.ndarray) -> np.ndarray:
    if infinite := np.count_nonzero(np.isinf(numbers)):
        raise DataError(
            f"{name!r} is infinite in {infinite:,} of {len(numbers):,} rows. Drop them, or mark "
            "them as missing."
        )
    return numbers
