"""Which of two labels is the positive class, when the user has not named it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError

# The positive label is second. Numbers in words are in their order, as numbers in digits are.
_PAIRS = {
    *[("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t")],
    *[("negative", "positive"), ("neg", "pos"), ("-", "+")],
    *[("absent", "present"), ("control", "case"), ("failure", "success")],
    *[("zero", "one"), ("one", "two")],
}


def evident_positive(first: Any, second: Any) -> Any:
    """The label that needs no naming, from two in the order of their levels; or else None."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return second
    one, other = (str(label).strip().casefold() for label in (first, second))
    if (one, other) in _PAIRS:
        return second
    if (other, one) in _PAIRS:
        return first
    with suppress(ValueError):
        return second if float(one) < float(other) else first
    # `astype("category")` sorts the levels, so only another order shows a choice.
    if str(first) > str(second) and str(first).casefold() > str(second).casefold():
        return second
    return None


def is_symmetric(metric: Callable[..., Any]) -> bool:
    """Whether the metric stays the same when the two classes change places."""
    tp, fp, fn, tn = np.random.default_rng(0).dirichlet([0.5] * 4, size=500).T
    return np.allclose(metric(tp, fp, fn, tn), metric(tn, fn, fp, tp), equal_nan=True)


def unnamed(levels: Sequence[Any], is_second: np.ndarray | None, argument: str) -> DataError:
    """The error for two labels of which either may be positive. It suggests the rarer."""
    shown, suggested = [repr(level) for level in levels], levels[0]
    if is_second is not None:
        counts = np.bincount(is_second, minlength=2)
        shown = [f"{label} in {count:,} rows" for label, count in zip(shown, counts, strict=True)]
        suggested = levels[int(counts.argmin())]
    return DataError(
        f"the labels are {shown[0]} and {shown[1]}, and the result depends on which is the "
        f"positive class. Name it, as in {argument}={suggested!r}."
    )
