"""Standard scores, polynomials and splines, with what they learn from the fitted data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from karmic_sim.base.validation import whole_number
from karmic_sim.formulas.values import as_numbers, finite_sample, flag, single

_MAX_BASIS = 1_000


def quantiles(x: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """R's default quantiles, rounded as R rounds them: that decides the side of a tied value."""
    x, position = np.sort(x), 1 + (len(x) - 1) * probabilities
    low, high = x[np.floor(position).astype(int) - 1], x[np.ceil(position).astype(int) - 1]
    share = position - np.floor(position)
    return np.where(low == high, low, (1 - share) * low + share * high)


def _count(name: str, value: Any, least: int, most: int = _MAX_BASIS) -> int:
    return whole_number(name, single(name, value), least=least, most=most)


def _standardise(centre: float, spread: float, x: Any) -> np.ndarray:
    return (as_numbers(x) - centre) / spread


def scale(x: Any, center: Any = True, scale: Any = True) -> Callable:
    """Subtract the mean, then divide by the root mean square (with n − 1)."""
    x, center, scale = finite_sample(x), single("center", center), single("scale", scale)
    centre = x.mean() if center is True else float(center)
    spread = np.sqrt(np.sum((x - centre) ** 2) / (len(x) - 1)) if scale is True else float(scale)
    return partial(_standardise, centre, spread or 1.0)


def _polynomials(degree: int, raw: bool, state: dict[str, Any], x: Any) -> np.ndarray:
    from formulaic.transforms import poly

    return np.array(poly(as_numbers(x), degree, raw, _state=state))


def poly(x: Any, degree: Any = 1, *, raw: Any = False) -> Callable:
    """Polynomials that are orthonormal on the data, or plain powers."""
    if np.size(degree) > 1:
        raise ValueError("poly takes one column; write poly(a, 2) * poly(b, 2) for two")
    x, degree, raw = finite_sample(x), _count("degree", degree, 1), flag("raw", raw)
    if not raw and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    step = partial(_polynomials, degree, raw, {})
    step(x)
    return step


def _knots(x: np.ndarray, count: int, knots: Any, boundary: Any, degree: int) -> np.ndarray:
    if boundary is not None and np.size(boundary) != 2:
        raise ValueError("Boundary.knots must be two numbers")
    low, high = (x.min(), x.max()) if boundary is None else np.sort(finite_sample(boundary))
    if knots is None:
        inside = finite_sample(np.where((low <= x) & (x <= high), x, np.nan))
        inner = quantiles(inside, np.linspace(0, 1, count + 2)[1:-1])
        # R moves quantiles that tie with a boundary an eighth of the way to the next knot.
        if (inner > low).any():
            inner[inner == low] += (inner[inner > low].min() - low) / 8
        if (inner < high).any():
            inner[inner == high] -= (high - inner[inner < high].max()) / 8
    else:
        inner = np.sort(as_numbers(knots), axis=None)
    if len(inner) > _MAX_BASIS:
        raise ValueError(f"it may have {_MAX_BASIS:,} knots")
    if not (low < high and np.all((low < inner) & (inner < high))):
        raise ValueError("its knots must lie strictly inside the data; ties may need a larger df")
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _splines(knots: np.ndarray, degree: int, mixture: np.ndarray, x: Any, order: int = 0) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots, mixture, degree)(as_numbers(x), nu=order)


def bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Callable:
    """B-splines with knots at quantiles. Beyond the boundary the last piece continues."""
    degree, intercept = _count("degree", degree, 1, 20), flag("intercept", intercept)
    count = 0 if df is None else _count("df", df, degree + intercept) - degree - intercept
    knots = _knots(finite_sample(x), count, knots, Boundary_knots, degree)
    basis = np.eye(len(knots) - degree - 1)[:, int(not intercept) :]
    return partial(_splines, knots, degree, basis)


def _natural_splines(knots: np.ndarray, mixture: np.ndarray, x: Any) -> np.ndarray:
    x = as_numbers(x)
    inside = np.clip(x, knots[0], knots[-1])
    slopes = _splines(knots, 3, mixture, inside, order=1)
    return _splines(knots, 3, mixture, inside) + (x - inside)[:, None] * slopes


def ns(
    x: Any, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> Callable:
    """Natural cubic splines: no curvature at the boundary, and straight beyond it."""
    intercept = flag("intercept", intercept)
    count = 0 if df is None else _count("df", df, 1 + intercept) - 1 - intercept
    knots = _knots(finite_sample(x), count, knots, Boundary_knots, 3)
    basis = np.eye(len(knots) - 4)[:, int(not intercept) :]
    curvature = _splines(knots, 3, basis, knots[[0, -1]], order=2)
    flat_ended = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return partial(_natural_splines, knots, basis @ flat_ended)
