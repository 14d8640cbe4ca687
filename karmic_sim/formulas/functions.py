"""The functions of a formula, with R's names and arguments (a dot is written `_` here).

A learner looks at the data that is fitted, and returns the step that is then applied to its first
argument on any data.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.validation import whole_number
from karmic_sim.formulas import bases, factors
from karmic_sim.formulas.operators import sequence
from karmic_sim.formulas.values import (
    as_numbers,
    as_text,
    finite_sample,
    flag,
    is_missing,
    kind_of,
    logical,
    single,
)

Step = Callable[[Any], Any]


def _common(choose: Callable[[list[np.ndarray]], np.ndarray], items: tuple[Any, ...]) -> Any:
    """Pick from values of mixed kinds, in the widest of them: logical, number or text."""
    kinds = set(map(kind_of, items))
    if kinds & {"text", "factor"}:
        return choose([as_text(item) for item in items])
    numbers = choose([np.atleast_1d(as_numbers(item)) for item in items])
    return numbers if "number" in kinds else logical(numbers == 1, np.isnan(numbers))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if "factor" in (kind_of(yes), kind_of(no)):
        warnings.warn(
            "ifelse() takes the labels of a category here, and its codes in R. Say which you "
            "mean with as.character() or as.numeric().",
            stacklevel=2,
        )
    test = as_numbers(test)
    if not np.ndim(test) == 1 >= max(np.ndim(yes), np.ndim(no)):
        raise ValueError("it needs one test and one value for each row")

    def choose(branches: list[np.ndarray]) -> np.ndarray:
        missing = None if branches[0].dtype == object else np.nan
        return np.where(np.isnan(test), missing, np.where(test != 0, *branches))  # type: ignore

    return _common(choose, (yes, no))


def _log(x: Any, base: Any = math.e) -> np.ndarray:
    exact = {2.0: np.log2, 10.0: np.log10}.get(base) if isinstance(base, float) else None
    return exact(as_numbers(x)) if exact else np.log(as_numbers(x)) / np.log(as_numbers(base))


def _round(x: Any, digits: Any = 0) -> np.ndarray:
    """The nearer of the two candidates as floats, and the even one in a tie."""
    x = as_numbers(x)
    power = 10.0 ** whole_number("digits", single("digits", digits), least=-300, most=300)
    size = np.abs(x)
    whole = np.floor(size * power)
    down, up = whole / power, np.ceil(size * power) / power
    below, above = size - down, up - size
    return np.sign(x) * np.where((below < above) | ((below == above) & (whole % 2 == 0)), down, up)


def _extreme(strict: np.ufunc, skipping: np.ufunc) -> Callable[..., np.ndarray]:
    def extreme(*items: Any, na_rm: Any = False) -> np.ndarray:
        pick = skipping if flag("na.rm", na_rm) else strict
        return reduce(pick, (as_numbers(item).T for item in items)).T

    return extreme


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(as_numbers(x))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "c": lambda *items: _common(np.concatenate, items),
    "cbind": lambda *items: np.column_stack([as_numbers(item) for item in items]),
    "offset": lambda x: as_numbers(x),
    "seq": sequence,
    "ifelse": _ifelse,
    "is_na": lambda x: logical(is_missing(x), False),
    "as_character": lambda x: as_text(x),
    "interaction": factors.interaction,
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "log": _log,
    "round": _round,
    "ceiling": _elementwise(np.ceil),
    "atan": _elementwise(np.arctan),
    "qlogis": _elementwise(special.logit),
    "plogis": _elementwise(special.expit),
    **{
        name: _elementwise(getattr(np, name))
        for name in (
            *("abs", "sign", "floor", "trunc", "sqrt", "exp", "expm1", "log1p", "log2", "log10"),
            *("sin", "cos", "tan", "tanh"),
        )
    },
}


def _constant(value: Any, x: Any) -> Any:
    return value


def _learned(function: Callable[[np.ndarray], Any], x: Any, na_rm: Any) -> Step:
    value = np.asarray(function(finite_sample(x)), dtype=float)
    if is_missing(x).any():
        if na_rm is None:
            warnings.warn(
                "a statistic in the formula skips missing values, where R would give NA. Write "
                "na.rm = TRUE, as in mean(x, na.rm = TRUE).",
                stacklevel=2,
            )
        elif not flag("na.rm", na_rm):
            value = value * np.nan
    return partial(_constant, value)


def _statistic(function: Callable[[np.ndarray], Any]) -> Callable[..., Step]:
    return lambda x, *, na_rm=None: _learned(function, x, na_rm)


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = None) -> Step:
    probs = as_numbers(probs)
    if not ((probs >= 0) & (probs <= 1)).all():
        raise ValueError("its probabilities must be between 0 and 1")
    return _learned(partial(bases.quantiles, probabilities=probs), x, na_rm)


def _mean(x: np.ndarray) -> float:
    # R sums in extended precision, so a value that is the mean compares as equal to it.
    return float(np.mean(x, dtype=np.longdouble))


LEARNERS: dict[str, Callable[..., Step]] = {
    "factor": factors.factor,
    "C": factors.factor,
    "as_factor": factors.as_factor,
    "ordered": factors.ordered,
    "as_ordered": factors.ordered,
    "relevel": factors.relevel,
    "cut": factors.cut,
    "as_numeric": factors.as_numeric,
    "as_integer": factors.as_integer,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "scale": bases.scale,
    "quantile": _quantile,
    "mean": _statistic(_mean),
    "median": _statistic(np.median),
    "sd": _statistic(partial(np.std, ddof=1)),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
}
