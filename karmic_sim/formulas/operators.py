"""R's operators. A missing operand gives a missing result, unless any value would give the same."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from karmic_sim.base.validation import whole_number
from karmic_sim.formulas.values import (
    as_categories,
    as_numbers,
    as_text,
    codes_in,
    is_missing,
    kind_of,
    listing,
    logical,
    present,
    single,
    sort_key,
)

MAX_SEQUENCE = 1_000_000


def _arithmetic(function: Callable[..., Any], *operands: Any) -> np.ndarray:
    # Transposed, a column multiplies each column of a matrix.
    return function(*(as_numbers(operand).T for operand in operands)).T


def _and(left: Any, right: Any) -> Any:
    left, right = as_numbers(left), as_numbers(right)
    possible = (left != 0) & (right != 0)
    return logical(possible, possible & (np.isnan(left) | np.isnan(right)))


def _not(operand: Any) -> Any:
    numbers = as_numbers(operand)
    return logical(numbers == 0, np.isnan(numbers))


def _or(left: Any, right: Any) -> Any:
    return _not(_and(_not(left), _not(right)))


def _is_label(values: Any) -> bool:
    return kind_of(values) in ("text", "factor")


def _equality(compare: Callable[..., Any], left: Any, right: Any) -> Any:
    if _is_label(left) or _is_label(right):
        _check_digits(left, right)
        _check_digits(right, left)
        return logical(compare(as_text(left), as_text(right)), is_missing(left) | is_missing(right))
    return _numeric_comparison(compare, as_numbers(left), as_numbers(right))


def _check_digits(numbers: Any, constant: Any) -> None:
    """Refuse text that no number equals, such as a date in quotes."""
    if kind_of(numbers) == "number" and isinstance(constant, str):
        try:
            float(constant)
        except ValueError:
            raise ValueError(f"it compares numbers or dates with the text {constant!r}") from None


def _numeric_comparison(compare: Callable[..., Any], left: np.ndarray, right: np.ndarray) -> Any:
    return logical(compare(left, right), np.isnan(left) | np.isnan(right))


def _order(compare: Callable[..., Any], left: Any, right: Any) -> Any:
    factors = [side for side in (left, right) if kind_of(side) == "factor"]
    if not factors and not (_is_label(left) or _is_label(right)):
        return _numeric_comparison(compare, as_numbers(left), as_numbers(right))
    if not all(factor.ordered for factor in factors):
        raise ValueError("its categories have no order; declare one with ordered()")
    if factors:
        levels = list(factors[0].categories)
    elif kind_of(left) == kind_of(right):
        levels = sorted(
            {*as_categories(left).categories, *as_categories(right).categories}, key=sort_key
        )
    else:
        raise ValueError("it orders numbers or dates against text; write a number without quotes")
    return _numeric_comparison(compare, ranks(left, levels), ranks(right, levels))


def ranks(values: Any, levels: list[Any]) -> np.ndarray:
    """Each value's position among the levels, from 1. All must be there, or missing."""
    factor = as_categories(values)
    codes = codes_in(factor, levels)
    if (unknown := (codes < 0) & (factor.codes >= 0)).any():
        raise ValueError(
            f"it meets {listing(factor[unknown].unique())}, and the levels are {listing(levels)}"
        )
    return np.where(codes < 0, np.nan, codes + 1.0)


def _among(values: Any, table: Any) -> Any:
    if _is_label(values) or _is_label(table):
        found = codes_in(values, present(table).categories) >= 0
    else:
        found = np.isin(as_numbers(values), as_numbers(table))
    return logical(found | (is_missing(values) & is_missing(table).any()), False)


def sequence(first: Any, to: Any, by: Any = None, *, length_out: Any = None) -> np.ndarray:
    """R's `seq`, of which `first:to` is the plainest case."""
    first, to = single("from", as_numbers(first)), single("to", as_numbers(to))
    if length_out is not None and by is None:
        count = single("length.out", length_out)
        return np.linspace(first, to, whole_number("length.out", count, least=1, most=MAX_SEQUENCE))
    step = math.copysign(1, to - first) if by is None else single("by", as_numbers(by))
    if length_out is not None or not step or not 0 <= (to - first) / step < MAX_SEQUENCE:
        raise ValueError(f"it needs `length.out`, or a `by` that arrives in {MAX_SEQUENCE:,} steps")
    if by is None:
        return first + np.arange(int(abs(to - first) + 1e-7) + 1) * step
    values = first + np.arange(int((to - first) / step + 1e-10) + 1) * step
    return np.minimum(values, to) if step > 0 else np.maximum(values, to)


UNARY: dict[str, Callable[[Any], Any]] = {
    "(": lambda operand: operand,
    "!": _not,
    "-": partial(_arithmetic, np.negative),
    "+": as_numbers,
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": partial(_arithmetic, np.add),
    "-": partial(_arithmetic, np.subtract),
    "*": partial(_arithmetic, np.multiply),
    "/": partial(_arithmetic, np.divide),
    "^": partial(_arithmetic, np.power),
    "%%": partial(_arithmetic, np.mod),
    "%/%": partial(_arithmetic, np.floor_divide),
    "==": partial(_equality, operator.eq),
    "!=": partial(_equality, operator.ne),
    "<": partial(_order, operator.lt),
    "<=": partial(_order, operator.le),
    ">": partial(_order, operator.gt),
    ">=": partial(_order, operator.ge),
    "&": _and,
    "|": _or,
    "%in%": _among,
    ":": sequence,
}
