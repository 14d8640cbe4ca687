"""A user's own metric, from an expression or a function."""

import ast
import inspect
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.metrics.base import Confusion, Metric, as_arrays
from karmic_sim.metrics.constraints import PROPORTIONS
from karmic_sim.metrics.dual import differentiate

_SHARES = ("tp", "fp", "fn", "tn")
_FUNCTIONS: dict[str, np.ufunc] = {
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "abs": np.absolute,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: lambda x, y: 1.0 * (x < y),
    ast.LtE: lambda x, y: 1.0 * (x <= y),
    ast.Gt: lambda x, y: 1.0 * (x > y),
    ast.GtE: lambda x, y: 1.0 * (x >= y),
}
_MATH_TO_NUMPY: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("sqrt", "cbrt", "exp", "expm1", "log1p", "log2", "log10", "tanh", "hypot")
} | {"pow": np.power, "fabs": np.absolute}
_MATH_TO_NUMPY["log"] = lambda x, base=math.e: np.log(x) / np.log(base)


class Differentiated(Metric):
    """A metric whose gradient is found by automatic differentiation."""

    revision: ClassVar[int] = 1

    @abstractmethod
    def formula(self) -> Callable[..., Any]:
        """The function of (tp, fp, fn, tn)."""

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return _on_arrays(self.formula(), (), tp, fp, fn, tn)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        formula = self.formula()
        rows = _on_arrays(lambda *shares: differentiate(formula, *shares), (4,), tp, fp, fn, tn)
        d_tp, d_fp, d_fn, d_tn = rows.tolist() if rows.ndim == 1 else rows
        return d_tp, d_fp, d_fn, d_tn


@dataclass(frozen=True)
class ExpressionMetric(Differentiated):
    """Arithmetic in tp, fp, fn, tn and the usual rates. The text is parsed, never run."""

    expression: str

    def __post_init__(self) -> None:
        self.formula()

    @property
    def name(self) -> str:
        return self.expression

    @property
    def definition(self) -> str:
        return self.expression

    def formula(self) -> Callable[..., Any]:
        return _formula_of(self.expression)


@dataclass(frozen=True)
class FunctionMetric(Differentiated):
    """A Python function of the four shares. Parameters named tp, fp, fn, tn go by name."""

    function: Callable[..., Any]

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "metric"

    def formula(self) -> Callable[..., Any]:
        return _adapted(self.function)


@dataclass(frozen=True)
class JumpingMetric(Metric):
    """A user's metric that jumps, such as a function with an `if` that imposes a constraint."""

    revision: ClassVar[int] = 1
    has_gradient: ClassVar[bool] = False
    metric: Metric

    @property
    def name(self) -> str:
        return self.metric.name

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return self.metric.value(tp, fp, fn, tn)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        raise SpecificationError(
            f"the metric {self.name!r} jumps, so it has no gradient, which bisection and a study "
            "need. Use it on real data, with threshold_rule='smooth' or 'empirical', or write it "
            "with km.constrained."
        )


def _on_arrays(function: Callable[..., Any], leading: tuple[int, ...], *shares: Any) -> Any:
    arrays = as_arrays(shares)
    shape = arrays[0].shape
    with np.errstate(all="ignore"):
        try:
            result = function(*(array[()] for array in arrays))
            if np.shape(result) == (*leading, *shape):
                return np.asarray(result, dtype=float)[()]
        except (TypeError, ValueError):
            if not shape:
                raise
        # An `if`, or Python's own min and max, takes one matrix at a time.
        rows = [function(*point) for point in zip(*(a.ravel() for a in arrays), strict=True)]
    return np.array(rows, dtype=float).T.reshape((*leading, *shape))


def tree_of(expression: str) -> ast.expr:
    text = expression.lower().replace("^", "**").replace("≥", ">=").replace("≤", "<=")
    try:
        return ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, RecursionError, UnicodeError, MemoryError) as error:
        raise SpecificationError(f"cannot read the metric {expression!r}: {error}.") from None


def rate_in_shares(name: str) -> str:
    """The expression of a proportion, such as "tp / (tp + fn)"."""
    part, rest = (" + ".join(_SHARES[cell] for cell in cells) for cells in PROPORTIONS[name])
    right, wrong = (part, rest) if part in ("tp", "tn") else (rest, part)
    return part if name == "positive_rate" else f"{part} / ({right} + {wrong})"


@lru_cache(maxsize=256)
def _formula_of(expression: str) -> Callable[..., Any]:
    return _compile(tree_of(expression))


def _compile(node: ast.expr) -> Callable[..., Any]:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda *shares: float(number)
        case ast.Name(id=name) if name in _SHARES:
            return lambda *shares: shares[_SHARES.index(name)]
        case ast.Name(id=name) if name in PROPORTIONS:
            return _formula_of(rate_in_shares(name))
        case ast.Name(id=name):
            raise unknown("name in a metric:", name, [*_SHARES, *PROPORTIONS])
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in _OPERATORS
        ):
            function, operands = _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(prefix, operand) if type(prefix) in _OPERATORS:
            function, operands = _OPERATORS[type(prefix)], [operand]
        case ast.Call(ast.Name(id=name), operands, []):
            if name not in _FUNCTIONS:
                raise unknown("function in a metric:", name, _FUNCTIONS)
            function, count = _FUNCTIONS[name], _FUNCTIONS[name].nin
            if len(operands) != count:
                raise SpecificationError(f"in a metric, {name} takes {count} argument(s).")
        case _:
            raise SpecificationError(f"in a metric, {ast.unparse(node)!r} is not arithmetic.")
    parts = [_compile(operand) for operand in operands]
    return lambda *shares: function(*(part(*shares) for part in parts))


def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    if not isinstance(function, FunctionType):
        return _in_order(function, tuple(inspect.signature(function).parameters))
    # The math module takes plain floats only, so the function is given NumPy's counterparts.
    code, scope = function.__code__, function.__globals__
    used = {name: scope[name] for name in code.co_names if name in scope}
    swaps = {
        name: _COUNTERPARTS[id(item)] for name, item in used.items() if id(item) in _COUNTERPARTS
    }
    if swaps:
        copy = FunctionType(code, scope | swaps, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        function = copy
    return _in_order(function, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def _in_order(function: Callable[..., Any], parameters: tuple[str, ...]) -> Callable[..., Any]:
    spelled = {name.lower(): name for name in parameters}
    if not spelled.keys() >= set(_SHARES):
        return function
    names = [spelled[share] for share in _SHARES]
    return lambda *shares: function(**dict(zip(names, shares, strict=True)))


_COUNTERPARTS = {id(getattr(math, name)): twin for name, twin in _MATH_TO_NUMPY.items()} | {
    id(math): SimpleNamespace(**vars(math) | _MATH_TO_NUMPY)
}
