"""The value of one variable of a formula, such as `x` or `poly(log(x), 2)`."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.formulas.functions import FUNCTIONS, LEARNERS, Step
from karmic_sim.formulas.operators import BINARY, UNARY
from karmic_sim.formulas.syntax import BACKTICKS, Call, Chain, Dot, Literal, Name, Node, walk
from karmic_sim.formulas.values import as_numbers


@dataclass(frozen=True)
class Variable:
    """A column as it stands, or a `tree` that computes something from `columns`."""

    columns: tuple[str, ...]
    tree: Node | None
    label: str = field(compare=False)

    @property
    def function(self) -> str | None:
        """The name of the outermost function."""
        return self.tree.function if isinstance(self.tree, Call) else None

    @property
    def asks_for_order(self) -> bool:
        """Whether the formula itself may make it an ordered factor."""
        return self.tree is not None and any(
            isinstance(node, Call)
            and any("ordered" in name for name in (node.function, *dict(node.options)))
            for node in walk(self.tree)
        )

    def __str__(self) -> str:
        return self.label


def column(name: str) -> Variable:
    """The variable that is just this column."""
    return Variable((name,), None, name)


def variable_of(tree: Node, text: str) -> Variable:
    """The variable of a part of a formula, which may call only the known functions."""
    if isinstance(tree, Name):
        return column(tree.name)
    label, nodes = text[slice(*tree.span)], list(walk(tree))
    if isinstance(tree, Literal) and label.isidentifier():
        return column(label)  # A lone T or pi can only mean a column.
    for node in nodes:
        if isinstance(node, Dot):
            raise SpecificationError(f"the dot stands for terms, and cannot be part of {label}.")
        if isinstance(node, Call) and node.function not in UNARY:
            _check_call(node, label)
    columns = tuple(dict.fromkeys(node.name for node in nodes if isinstance(node, Name)))
    if not columns:
        raise SpecificationError(f"{label} names no column. {BACKTICKS}")
    return Variable(columns, tree, label)


def _check_call(call: Call, label: str) -> None:
    function = LEARNERS.get(call.function) or _function(call.function)
    if function is None:
        choices = (known.replace("_", ".") for known in (*FUNCTIONS, *LEARNERS))
        name = call.function.replace("_", ".")
        listed = unknown("function", name, sorted(choices, key=str.lower))
        raise SpecificationError(f"{listed} {BACKTICKS}")
    try:
        inspect.signature(function).bind(*call.arguments, **dict(call.options))
    except TypeError as error:
        raise SpecificationError(f"{label}: {error}.") from None
    if not call.arguments:
        raise SpecificationError(f"{label}: give the first argument without a name.")


def _function(name: str) -> Callable[..., Any] | None:
    ufunc = getattr(np, name[3:], None) if name.startswith("np_") else None
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
        return lambda *arguments: ufunc(*map(as_numbers, arguments[: ufunc.nin]))
    return FUNCTIONS.get(name)


def linear_in(variable: Variable) -> str | None:
    """The column whose every straight line the variable can fit, beside an intercept."""
    match variable.tree:
        case None | Call(_, "I" | "scale" | "poly" | "bs" | "ns", [Name(), *_]):
            return variable.columns[0]
    return None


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


def _evaluate(variable: Variable, data: Mapping[str, Any], step_for: Callable[..., Step]) -> Any:
    if variable.tree is None:
        return data[variable.columns[0]]

    def value(node: Node) -> Any:
        match node:
            case Literal(_, constant):
                return constant
            case Name(_, name):
                return data[name]
            case Chain(_, first, links):
                result = value(first)
                for operator, operand in links:
                    result = BINARY[operator](result, value(operand))
                return result
            case Call(_, name, positional, named):
                arguments = [value(argument) for argument in positional]
                options = {key: value(option) for key, option in named}
                if function := UNARY.get(name) or _function(name):
                    return function(*arguments, **options)
                return step_for(name, arguments, options)(arguments[0])
        raise AssertionError(f"variable_of let {node} through")

    try:
        with np.errstate(all="ignore"):
            result = value(variable.tree)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise DataError(f"cannot compute {variable}: {str(error).rstrip('.')}.") from None
    if np.shape(result)[:1] != (len(data[variable.columns[0]]),) or np.ndim(result) > 2:
        raise DataError(f"{variable} does not give one value for each row.")
    return result
