"""The value of one variable of a formula, such as `x` or `poly(log(x), 2)`."""

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from karmic_sim.errors import DataError, SpecificationError, unknown
from karmic_sim.formulas.columns import as_numbers
from karmic_sim.formulas.functions import FUNCTIONS, LEARNERS, Step

_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
_COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: np.isin,
}
_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.keyword),
    *(ast.Name, ast.Constant, ast.List, ast.Load, *_ARITHMETIC, *_COMPARISONS),
)


@dataclass(frozen=True)
class Variable:
    """A column as it stands, or Python `code` in which `_0`, `_1`, … stand for `columns`."""

    columns: tuple[str, ...]
    code: str | None
    label: str = field(compare=False)

    def __str__(self) -> str:
        return self.label


def column(name: str) -> Variable:
    """The variable that is just this column."""
    return Variable((name,), None, name)


def linear_in(variable: Variable) -> str | None:
    """The column whose every straight line the variable can fit, beside an intercept."""
    if variable.code is None:
        return variable.columns[0]
    match _tree(variable.code):
        case ast.Call(ast.Name("I" | "scale" | "poly" | "bs" | "ns"), [ast.Name(), *_]):
            return variable.columns[0]
    return None


def check_syntax(tree: ast.expr, label: str) -> None:
    """Refuse all but arithmetic, comparisons and calls of the known functions."""
    for node in ast.walk(tree):
        if not isinstance(node, _NODES) or (isinstance(node, ast.Compare) and len(node.ops) > 1):
            raise SpecificationError(f"cannot read {label!r}.")
        if isinstance(node, ast.Call):
            _check_call(node, label)


def _check_call(call: ast.Call, label: str) -> None:
    name = ast.unparse(call.func)
    function = LEARNERS.get(name) or _function(name)
    if function is None:
        choices = (known.replace("_", ".") for known in (*FUNCTIONS, *LEARNERS))
        listed = unknown("function", name.replace("_", "."), sorted(choices, key=str.lower))
        raise SpecificationError(f"{listed} Put an unusual column name in backticks.")
    try:
        inspect.signature(function).bind(*call.args, **{str(one.arg): 0 for one in call.keywords})
    except TypeError as error:
        raise SpecificationError(f"{label}: {error}.") from None
    if not call.args:
        raise SpecificationError(f"{label}: give the first argument without a name.")


def learn(variable: Variable, data: Mapping[str, Any]) -> tuple[Any, tuple[Step, ...]]:
    """The variable's value, and what its functions learned from the data, such as knots."""
    steps: list[Step] = []

    def step_for(name: str, arguments: list[Any], options: dict[str, Any]) -> Step:
        steps.append(LEARNERS[name](*arguments, **options))
        return steps[-1]

    return _evaluate(variable, data, step_for), tuple(steps)


def replay(variable: Variable, data: Mapping[str, Any], steps: tuple[Step, ...]) -> Any:
    """The variable's value on new data, with what was learned before."""
    remaining: Iterator[Step] = iter(steps)
    return _evaluate(variable, data, lambda *_: next(remaining))


def _function(name: str) -> Callable[..., Any] | None:
    if name.startswith("np_") and isinstance(ufunc := getattr(np, name[3:], None), np.ufunc):
        return lambda *arguments: ufunc(*map(as_numbers, arguments[: ufunc.nin]))
    return FUNCTIONS.get(name)


@lru_cache(maxsize=1024)
def _tree(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _evaluate(variable: Variable, data: Mapping[str, Any], step_for: Callable[..., Step]) -> Any:
    if variable.code is None:
        return data[variable.columns[0]]

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(placeholder):
                return data[variable.columns[int(placeholder[1:])]]
            case ast.List(items):
                return [value(item) for item in items]
            case ast.UnaryOp(op, operand):
                return _ARITHMETIC[type(op)](as_numbers(value(operand)))
            case ast.BinOp(left, op, right):
                return _ARITHMETIC[type(op)](as_numbers(value(left)), as_numbers(value(right)))
            case ast.BoolOp(op, operands):
                return reduce(_ARITHMETIC[type(op)], (as_numbers(value(one)) for one in operands))
            case ast.Compare(left, [op], [right]):
                return _COMPARISONS[type(op)](np.asarray(value(left)), np.asarray(value(right)))
            case ast.Call(ast.Name(name), positional, keywords):
                arguments = [value(argument) for argument in positional]
                options = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                if function := _function(name):
                    return function(*arguments, **options)
                return step_for(name, arguments, options)(as_numbers(arguments[0]))
        raise AssertionError(f"check_syntax let {ast.dump(node)} through")

    try:
        with np.errstate(all="ignore"):
            return value(_tree(variable.code))
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise DataError(f"cannot compute {variable}: {str(error).rstrip('.')}.") from None
