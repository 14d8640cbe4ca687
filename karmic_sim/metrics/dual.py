"""Forward-mode differentiation, which gives a user's metric its exact gradient.

Tracing with SymPy cannot follow NumPy calls or an `if`, and both are common in such functions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_DERIVATIVES: dict[Any, Callable[[Any], Any]] = {
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.cbrt: lambda x: 1 / (3 * np.cbrt(x) ** 2),
    np.square: lambda x: 2 * x,
    np.reciprocal: lambda x: -1 / (x * x),
    np.exp: np.exp,
    np.expm1: np.exp,
    np.log: lambda x: 1 / x,
    np.log1p: lambda x: 1 / (1 + x),
    np.log2: lambda x: 1 / (x * np.log(2)),
    np.log10: lambda x: 1 / (x * np.log(10)),
    np.tanh: lambda x: 1 - np.tanh(x) ** 2,
    np.absolute: np.sign,
    np.negative: lambda x: -1.0,
    np.positive: lambda x: 1.0,
}

# Each gives the partial derivatives in the left and in the right operand.
_PAIRS: dict[Any, tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]] = {
    np.add: (lambda x, y: 1.0, lambda x, y: 1.0),
    np.subtract: (lambda x, y: 1.0, lambda x, y: -1.0),
    np.multiply: (lambda x, y: y, lambda x, y: x),
    np.true_divide: (lambda x, y: np.true_divide(1, y), lambda x, y: -x / (y * y)),
    np.power: (lambda x, y: y * x ** (y - 1), lambda x, y: np.log(x) * x**y),
    np.hypot: (lambda x, y: x / np.hypot(x, y), lambda x, y: y / np.hypot(x, y)),
    np.minimum: (operator.le, operator.gt),
    np.maximum: (operator.ge, operator.lt),
}

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


class Dual(np.lib.mixins.NDArrayOperatorsMixin):
    """A value with its partial derivatives, which lie along the first axis of `partials`."""

    def __init__(self, value: Any, partials: np.ndarray) -> None:
        self.value = value
        self.partials = partials

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # `x += y` arrives with out=(x,); a new value is returned instead, as for floats.
        options.pop("out", None)
        values = [item.value if isinstance(item, Dual) else item for item in inputs]
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _COMPARISONS:
            return ufunc(*values)
        rules: Any = (_DERIVATIVES[ufunc],) if ufunc in _DERIVATIVES else _PAIRS.get(ufunc)
        if rules is None:
            raise TypeError(f"no derivative is known for {ufunc.__name__}")
        terms = [
            rule(*values) * item.partials
            for rule, item in zip(rules, inputs, strict=True)
            if isinstance(item, Dual)
        ]
        return Dual(ufunc(*values), sum(terms[1:], terms[0]))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *branches = args
        zero = np.zeros_like(self.partials)
        left, right = (item if isinstance(item, Dual) else Dual(item, zero) for item in branches)
        return Dual(
            np.where(condition, left.value, right.value),
            np.where(condition, left.partials, right.partials),
        )

    def __bool__(self) -> bool:
        return bool(self.value)

    def sqrt(self) -> Any:
        """Called by `np.sqrt` on a list of duals."""
        return np.sqrt(self)


def differentiate(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """The partial derivatives of `function` at `arguments`, along the first axis."""
    values = np.broadcast_arrays(*arguments)
    count, shape = len(values), values[0].shape
    basis = np.eye(count).reshape(count, count, *[1] * len(shape))
    result = function(*(Dual(value[()], unit) for value, unit in zip(values, basis, strict=True)))
    return np.broadcast_to(result.partials if isinstance(result, Dual) else 0.0, (count, *shape))
