"""From columns to a model matrix, coded as R codes it, the same way for new data as for the fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas import bases, columns
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.expressions import Learned, count_undefined, evaluate
from karmic_sim.formulas.schema import as_in_the_fit
from karmic_sim.formulas.syntax import Call, Expression
from karmic_sim.formulas.terms import MAX_COLUMNS, Terms
from karmic_sim.formulas.values import as_categories, codes_in, is_missing, kind_of, listing

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "Intercept"
_MAX_ENTRIES = 10**9
_MAX_POLYNOMIAL = 20
_DEGREES = {1: ".L", 2: ".Q", 3: ".C"}


class Coding(NamedTuple):
    """How one variable becomes columns."""

    levels: tuple[Any, ...] | None = None
    width: int = 1
    polynomial: bool = False
    """Whether the contrasts are orthogonal polynomials, and not indicators."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """The terms of a formula, with all that the fitted data decided about them."""

    terms: Terms
    intercept: bool
    codings: Mapping[Expression, Coding]
    learned: Learned
    schema: Mapping[str, Any]
    """For each column, a vector of its kind with no rows."""

    @cached_property
    def plain(self) -> tuple[str, ...] | None:
        """The columns, if every term is a numeric one as it stands. Those have a quicker path."""
        is_numeric = all(coding.levels is None for coding in self.codings.values())
        return self.terms.columns if self.terms.plain and is_numeric else None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        names = [INTERCEPT] if self.intercept else []
        for term in self._coded_terms:
            parts = [self._names(variable, first) for variable, first in reversed(term)]
            names += [":".join(reversed(combination)) for combination in product(*parts)]
        return tuple(names)

    def features(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The `plain` columns. They may be the data's own: do not write to them."""
        if isinstance(data, ArrayFrame):
            if data.names == self.plain:
                return data.features
            return data.features.T[columns.positions(self.terms.columns, data.names)].T
        matrix = np.empty((len(data), len(self.schema)), order="F")
        for at, (name, values) in enumerate(self._read(data).items()):
            matrix[:, at] = _finite_numbers(name, values)
        matrix[is_missing(matrix)] = np.nan
        return matrix

    def transform(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """One row for each row of the data, NaN where a value is missing."""
        if self.plain is not None and not self.intercept:
            return self.features(data)
        if self.plain is not None and isinstance(data, ArrayFrame):
            matrix = np.empty((len(data), len(self.columns)), order="F")
            matrix[:, 0], matrix[:, 1:] = 1.0, self.features(data)
            return matrix
        known, values = complete_rows(self._evaluate(self._read(data)), len(data))
        if known.all():
            return self.assemble(values | self.level_numbers(values), len(known))
        matrix = np.full((len(known), len(self.columns)), np.nan, order="F")
        if known.any():
            matrix[known] = self.assemble(values | self.level_numbers(values), int(known.sum()))
        return matrix

    def offset(self, data: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The sum of the offsets in each row. If there are any, NaN where a value is missing."""
        if not self.terms.offsets:
            return np.zeros(len(data))
        known, values = complete_rows(self._evaluate(self._read(data)), len(data))
        total = np.full(len(known), np.nan)
        total[known] = self.sum_of_offsets(values)
        return total

    def sum_of_offsets(self, values: Mapping[Expression, Any]) -> Any:
        """The sum of the offsets, from the variables' values."""
        for offset in self.terms.offsets:
            if values[offset].ndim > 1:
                raise DataError(f"{offset} must be one number for each row.")
        return sum(_finite_numbers(offset.label, values[offset]) for offset in self.terms.offsets)

    def undefined(self, data: ArrayFrame | pd.DataFrame) -> dict[Expression, int]:
        """For each variable, in how many rows it has no value though its columns have."""
        source = self._read(data)
        return {
            v: count_undefined(v, values, source) for v, values in self._evaluate(source).items()
        }

    def level_numbers(self, values: Mapping[Expression, Any]) -> dict[Expression, np.ndarray]:
        """For each categorical variable, the position of each row's value among its levels."""
        return {
            variable: _codes(variable, values[variable], coding.levels)
            for variable, coding in self.codings.items()
            if coding.levels is not None
        }

    def assemble(self, values: Mapping[Expression, Any], rows: int) -> np.ndarray:
        """The matrix, from the variables' numbers or `level_numbers`, of which none is missing."""
        coded = self._coded_terms
        widths = [math.prod(self.codings[v].width - first for v, first in term) for term in coded]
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

    def _read(self, data: ArrayFrame | pd.DataFrame) -> dict[str, Any]:
        source = columns.read(data, self.terms.columns)
        return {name: as_in_the_fit(name, source[name], was) for name, was in self.schema.items()}

    def _evaluate(self, source: Mapping[str, Any]) -> dict[Expression, Any]:
        return {variable: evaluate(variable, source, self.learned) for variable in self.codings}

    def _block(self, variable: Expression, first: int, numbers: np.ndarray) -> np.ndarray:
        """The variable's columns, one in each row of the result."""
        levels, width, polynomial = self.codings[variable]
        if levels is None:
            return _finite_numbers(variable.label, numbers).reshape(len(numbers), width).T
        if polynomial and first:
            scores = np.arange(width, dtype=float)
            return bases.poly(scores, width - 1)(scores)[numbers].T
        return numbers == np.arange(first, width)[:, None]

    @cached_property
    def _coded_terms(self) -> list[list[tuple[Expression, int]]]:
        """Each term's variables, with 1 where the first level is left out as the baseline.

        It is left out when an earlier term holds the rest of the product, and so spans that level.
        Without an intercept, the first categorical variable keeps all its levels.
        """
        coded = []
        earlier: list[set[Expression]] = []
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

    def _names(self, variable: Expression, first: int) -> list[str]:
        levels, width, polynomial = self.codings[variable]
        if polynomial and first:
            return [f"{variable}[{_DEGREES.get(at, f'^{at}')}]" for at in range(1, width)]
        if levels is not None:
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in levels)
            contrast = "T." if first else ""
            return [f"{variable}[{contrast}{level}]" for level in whole][first:]
        if width > 1:
            return [f"{variable}[{at + 1}]" for at in range(width)]
        return [f"`{variable}`" if variable.label == INTERCEPT else variable.label]


def complete_rows(data: Mapping[Any, Any], rows: int) -> tuple[np.ndarray, dict[Any, Any]]:
    """Which rows have no missing value, and the data in those rows."""
    known = np.ones(rows, dtype=bool)
    for values in data.values():
        known &= ~is_missing(values)
    return known, dict(data) if known.all() else {key: data[key][known] for key in data}


def coding_of(variable: Expression, values: Any) -> Coding:
    """How to code a variable that took these values. Levels that do not occur are dropped."""
    kind = kind_of(values)
    if kind == "number":
        return Coding(None, 1 if values.ndim == 1 else values.shape[1])
    if kind == "logical":
        return Coding((False, True), 2)
    factor = as_categories(values)
    is_used = np.bincount(factor.codes.astype(int) + 1, minlength=len(factor.categories) + 1)[1:]
    levels = tuple(compress(factor.categories.tolist(), is_used))
    polynomial = bool(factor.ordered) and _asks_for_order(variable) and len(levels) > 1
    if polynomial and len(levels) > _MAX_POLYNOMIAL:
        raise DataError(
            f"{variable} has {len(levels):,} levels, and polynomial contrasts are accurate for "
            f"{_MAX_POLYNOMIAL}. Use factor() or poly()."
        )
    return Coding(levels, len(levels), polynomial)


def _asks_for_order(variable: Expression) -> bool:
    """Whether the formula itself may make the variable an ordered factor."""
    calls = [part for part in variable.walk() if isinstance(part, Call)]
    return any("ordered" in name for call in calls for name in (call.function, *dict(call.options)))


def _codes(variable: Expression, values: Any, levels: tuple[Any, ...]) -> np.ndarray:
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
