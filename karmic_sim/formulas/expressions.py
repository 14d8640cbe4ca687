"""The value of one variable of a formula, such as `x` or `poly(log(x), 2)`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.formulas.functions import FUNCTIONS, LEARNERS, Step
from karmic_sim.formulas.operators import BINARY, UNARY
from karmic_sim.formulas.syntax import (
    BACKTICKS,
    Call,
    Chain,
    Column,
    Dot,
    Expression,
    Literal,
    column,
)
from karmic_sim.formulas.values import as_numbers, is_missing

Learned = dict[Call, Step]
"""For each call of a learner, the step that it learned from the fitted data."""


def as_variable(part: Expression) -> Expression:
    """A part of a formula, once it is known to read columns and to call only known functions."""
    if isinstance(part, Literal) and part.label.isidentifier():
        return column(part.label)  # A lone T or pi can only mean a column.
    for inner in part.walk():
        if isinstance(inner, Dot):
            raise SpecificationError(f"the dot stands for terms, and cannot be part of {part}.")
        if isinstance(inner, Call) and inner.function not in UNARY:
            _check_call(inner)
    if not part.columns:
        raise SpecificationError(f"{part} names no column. {BACKTICKS}")
    return part


def _check_call(call: Call) -> None:
    function = LEARNERS.get(call.function) or _function(call.function)
    if function is None:
        choices = (known.replace("_", ".") for known in (*FUNCTIONS, *LEARNERS))
        name = call.function.replace("_", ".")
        listed = unknown("function", name, sorted(choices, key=str.lower))
        raise SpecificationError(f"{listed} {BACKTICKS}")
    try:
        inspect.signature(function).bind(*call.arguments, **dict(call.options))
    except TypeError as error:
        raise SpecificationError(f"{call}: {error}.") from None
    if not call.arguments:
        raise SpecificationError(f"{call}: give the first argument without a name.")


def _function(name: str) -> Callable[..., Any] | None:
    ufunc = getattr(np, name[3:], None) if name.startswith("np_") else None
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
        return lambda *arguments: ufunc(*map(as_numbers, arguments[: ufunc.nin]))
    return FUNCTIONS.get(name)


def evaluate(variable: Expression, data: Mapping[str, Any], learned: Learned) -> Any:
    """The variable's value in each row. What is not yet in `learned` is learned from these rows."""
    if isinstance(variable, Column):
        return data[variable.name]
    try:
        with np.errstate(all="ignore"):
            result = _value(variable, data, learned)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise DataError(f"cannot compute {variable}: {str(error).rstrip('.')}.") from None
    if np.shape(result)[:1] != (len(data[variable.columns[0]]),) or np.ndim(result) > 2:
        raise DataError(f"{variable} does not give one value for each row.")
    return result


def _value(part: Expression, data: Mapping[str, Any], learned: Learned) -> Any:
    if isinstance(part, Literal):
        return part.value
    if isinstance(part, Column):
        return data[part.name]
    if isinstance(part, Chain):
        result = _value(part.first, data, learned)
        for operator, operand in part.links:
            result = BINARY[operator](result, _value(operand, data, learned))
        return result
    assert isinstance(part, Call)
    arguments = [_value(argument, data, learned) for argument in part.arguments]
    options = {name: _value(option, data, learned) for name, option in part.options}
    if function := UNARY.get(part.function) or _function(part.function):
        return function(*arguments, **options)
    if part not in learned:
        learned[part] = LEARNERS[part.function](*arguments, **options)
    result = learned[part](arguments[0])
    # A basis of one column becomes a vector, which every other function takes.
    return result[:, 0] if np.shape(result)[1:] == (1,) else result


def count_undefined(variable: Expression, values: Any, data: Mapping[str, Any]) -> int:
    """In how many rows the variable has no value, though all its columns have one."""
    is_gap = np.any([is_missing(data[name]) for name in variable.columns], axis=0)
    return int(np.count_nonzero(is_missing(values) & ~is_gap))
