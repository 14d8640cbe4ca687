"""The functions of a formula, with R's names and arguments (a dot is written `_` here).

A learner looks at the data that is fitted, and returns the step that is then applied to any data.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from karmic_sim.formulas.columns import as_categories, as_numbers
from karmic_sim.validation import whole_number

Step = Callable[[np.ndarray], Any]
_MAX_BASIS = 1_000


def _known(x: Any) -> np.ndarray:
    x = as_numbers(x)
    if np.isinf(x).any():
        raise ValueError("its argument has infinite values")
    return x[~np.isnan(x)]


def _log(x: Any, base: float | None = None) -> np.ndarray:
    return np.log(as_numbers(x)) / (1.0 if base is None else np.log(base))


def _factor(x: Any, levels: Any = None) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind == "f" and (np.abs(x) >= 2**53).any():
        raise ValueError("codes of over 15 digits cannot be told apart; convert the column to text")
    return as_categories(x) if levels is None else as_categories(x).set_categories(list(levels))


def _relevel(x: Any, ref: Any) -> Any:
    x = as_categories(x)
    return x.set_categories([ref, *(level for level in x.categories if level != ref)])


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(as_numbers(x))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "c": lambda *items: list(items),
    "factor": _factor,
    "as_factor": _factor,
    "C": _factor,
    "relevel": _relevel,
    "as_numeric": as_numbers,
    "ifelse": lambda test, yes, no: np.where(as_numbers(test) != 0, yes, no),
    "pmin": lambda *items: reduce(np.minimum, map(as_numbers, items)),
    "pmax": lambda *items: reduce(np.maximum, map(as_numbers, items)),
    "log": _log,
    "ceiling": _elementwise(np.ceil),
    **{
        name: _elementwise(getattr(np, name))
        for name in (
            *("abs", "sign", "floor", "sqrt", "exp", "expm1", "log1p", "log2", "log10"),
            *("sin", "cos", "tan", "tanh"),
        )
    },
}


def _constant(value: float, x: np.ndarray) -> float:
    return value


def _statistic(function: Callable[[np.ndarray], Any]) -> Callable[..., Step]:
    return lambda x: partial(_constant, function(_known(x)))


def _standardise(centre: float, spread: float, x: np.ndarray) -> np.ndarray:
    return (x - centre) / spread


def scale(x: Any, center: bool | float = True, scale: bool | float = True) -> Step:
    """Subtract the mean, then divide by the root mean square (with n − 1)."""
    x = _known(x)
    centre = x.mean() if center is True else float(center)
    spread = np.sqrt(np.sum((x - centre) ** 2) / (len(x) - 1)) if scale is True else float(scale)
    return partial(_standardise, centre, spread or 1.0)


def _polynomials(degree: int, raw: bool, state: dict[str, Any], x: np.ndarray) -> np.ndarray:
    from formulaic.transforms import poly

    return np.array(poly(x, degree, raw, _state=state))


def poly(x: Any, degree: int = 1, *, raw: bool = False) -> Step:
    """Polynomials that are orthonormal on the data, or plain powers."""
    if np.ndim(degree):
        raise ValueError("poly takes one column; write poly(a, 2) * poly(b, 2) for two")
    x, degree = _known(x), whole_number("degree", degree, least=1, most=_MAX_BASIS)
    if not raw and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    step = partial(_polynomials, degree, raw, {})
    step(x)
    return step


def _knots(x: np.ndarray, count: int, knots: Any, boundary: Any, degree: int) -> np.ndarray:
    low, high = (x.min(), x.max()) if boundary is None else sorted(map(float, boundary))
    if knots is None:
        knots = np.quantile(x[(low <= x) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
    inner = np.sort(np.atleast_1d(as_numbers(knots)))
    if not (low < high and np.all((low < inner) & (inner < high))):
        raise ValueError("its knots must lie strictly inside the data; ties may need a smaller df")
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _splines(knots: np.ndarray, degree: int, mixture: np.ndarray, x: Any, order: int = 0) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots, mixture, degree)(x, nu=order)


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Step:
    """B-splines with knots at quantiles. Beyond the boundary the last piece continues."""
    degree = whole_number("degree", degree, least=1, most=20)
    least = degree + bool(intercept)
    count = 0 if df is None else whole_number("df", df, least=least, most=_MAX_BASIS) - least
    knots = _knots(_known(x), count, knots, Boundary_knots, degree)
    return partial(
        _splines, knots, degree, np.eye(len(knots) - degree - 1)[:, int(not intercept) :]
    )


def _natural_splines(knots: np.ndarray, mixture: np.ndarray, x: np.ndarray) -> np.ndarray:
    inside = np.clip(x, knots[0], knots[-1])
    slopes = _splines(knots, 3, mixture, inside, order=1)
    return _splines(knots, 3, mixture, inside) + (x - inside)[:, None] * slopes


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Step:
    """Natural cubic splines: no curvature at the boundary, and straight beyond it."""
    least = 1 + bool(intercept)
    count = 0 if df is None else whole_number("df", df, least=least, most=_MAX_BASIS) - least
    knots = _knots(_known(x), count, knots, Boundary_knots, 3)
    basis = np.eye(len(knots) - 4)[:, int(not intercept) :]
    curvature = _splines(knots, 3, basis, knots[[0, -1]], order=2)
    flat_ended = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return partial(_natural_splines, knots, basis @ flat_ended)


LEARNERS: dict[str, Callable[..., Step]] = {
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "scale": scale,
    "mean": _statistic(np.mean),
    "median": _statistic(np.median),
    "sd": _statistic(partial(np.std, ddof=1)),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
}
