"""The functions that make or read categories. Levels are learned in the fit, and then kept."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.validation import whole_number
from karmic_sim.formulas.operators import ranks
from karmic_sim.formulas.values import (
    as_categories,
    as_numbers,
    as_text,
    by_level,
    codes_in,
    finite_sample,
    flag,
    kind_of,
    listing,
    present,
    single,
    spelled,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_LEVELS = 1_000_000


def _labelled(codes: np.ndarray, labels: list[Any], ordered: bool) -> pd.Categorical:
    """A factor in which levels with the same label are one level."""
    import pandas as pd

    merged = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    recoded = np.array([*(merged[label] for label in labels), -1])[codes]
    return pd.Categorical.from_codes(recoded, list(merged), ordered=ordered)


def _distinct(x: Any) -> list[Any]:
    """The levels that occur. As in R, numbers that agree to 15 digits are one level."""
    levels = present(x).categories.tolist()
    return list({spelled(level): level for level in levels}.values())


def with_levels(levels: list[Any], ordered: bool, x: Any) -> pd.Categorical:
    """The values with these levels first. A new one comes after them, if there is no order."""
    if ordered:
        ranks(x, levels)
    known = set(map(spelled, levels))
    levels = [*levels, *(level for level in _distinct(x) if spelled(level) not in known)]
    return _labelled(codes_in(x, levels), levels, ordered)


def _relabel(levels: list[Any], labels: list[Any], ordered: bool, closed: bool, x: Any) -> Any:
    if closed:
        ranks(x, levels)
    return _labelled(codes_in(x, levels), labels, ordered)


def factor(x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None) -> Callable:
    """Categories. A value that is not among the given `levels` is missing."""
    if kind_of(x) == "number" and (np.abs(x) >= 2**53).any():
        raise ValueError("codes of over 15 digits cannot be told apart; convert the column to text")
    ordered = getattr(x, "ordered", False) if ordered is None else flag("ordered", ordered)
    if levels is None and labels is None:
        return partial(with_levels, _distinct(x), bool(ordered))
    if levels is None:
        chosen = _distinct(x)
    else:
        chosen = np.asarray(levels, dtype=object).ravel().tolist()
        if len(_distinct(levels)) < len(chosen):
            raise ValueError("its levels must be different, and not missing")
    names = chosen if labels is None else as_text(labels).tolist()
    if len(names) == 1 < len(chosen):
        names = [f"{names[0]}{at + 1}" for at in range(len(chosen))]
    if len(names) != len(chosen):
        raise ValueError(f"it has {len(names):,} labels for the levels {listing(chosen)}")
    return partial(_relabel, chosen, names, bool(ordered), levels is None)


def ordered(x: Any, levels: Any = None, labels: Any = None) -> Callable:
    return factor(x, levels, labels, ordered=True)


def as_factor(x: Any) -> Callable:
    """Unlike `factor`, it keeps the unused levels of a factor."""
    if kind_of(x) == "factor":
        return partial(with_levels, x.categories.tolist(), bool(x.ordered))
    return factor(x)


def relevel(x: Any, ref: Any) -> Callable:
    """Make one level the baseline. Text names it, and a number is its position."""
    levels, ref = as_categories(x).categories.tolist(), single("ref", ref)
    names = [spelled(level) for level in levels]
    if isinstance(ref, str) and ref in names:
        at = names.index(ref)
    elif isinstance(ref, float) and ref in range(1, len(levels) + 1) and kind_of(x) != "number":
        at = int(ref) - 1
    else:
        raise ValueError(
            f"ref must be a level in quotes or, for categories, a position from 1 to "
            f"{len(levels):,}. The levels are {listing(names)}"
        )
    return partial(with_levels, [levels[at], *levels[:at], *levels[at + 1 :]], False)


def interaction(*columns: Any, drop: Any = False, sep: Any = ".") -> pd.Categorical:
    """One level for each combination, the first column's levels changing fastest."""
    factors, sep = [as_categories(values) for values in columns], str(single("sep", sep))
    codes, labels = factors[0].codes.astype(int), list(map(spelled, factors[0].categories))
    for other in factors[1:]:
        if len(labels) * len(other.categories) > _MAX_LEVELS:
            raise ValueError(f"it makes over {_MAX_LEVELS:,} combinations")
        known = (codes >= 0) & (other.codes >= 0)
        codes = np.where(known, codes + len(labels) * other.codes.astype(int), -1)
        labels = [f"{one}{sep}{spelled(level)}" for level in other.categories for one in labels]
    combined = _labelled(codes, labels, False)
    return combined.remove_unused_categories() if flag("drop", drop) else combined


def _parsed(x: Any) -> np.ndarray:
    import pandas as pd

    if kind_of(x) != "text":
        return as_numbers(x)
    text = as_categories(x)
    return by_level(text, pd.to_numeric(text.categories.astype(str), errors="coerce"))


def as_numeric(x: Any) -> Callable:
    """A factor's positions from 1, the numbers that text spells, or 0 and 1 for a logical."""
    return partial(ranks, levels=x.categories.tolist()) if kind_of(x) == "factor" else _parsed


def _truncated(step: Callable, x: Any) -> np.ndarray:
    return np.trunc(step(x))


def as_integer(x: Any) -> Callable:
    return partial(_truncated, as_numeric(x))


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Callable:
    """The interval of each value, between given breaks or among that many of equal length."""
    right, lowest = flag("right", right), flag("include.lowest", include_lowest)
    if np.size(breaks) == 1:
        count = whole_number("breaks", single("breaks", breaks), least=2, most=_MAX_LEVELS)
        low, high = np.min(finite_sample(x)), np.max(finite_sample(x))
        edges = np.linspace(low, high, count + 1)
        edges[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    else:
        edges = np.sort(as_numbers(breaks), axis=None)
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"its breaks must be different, and they are {listing(edges)}")
    if labels is False:
        names = None
    elif labels is None:
        digits = whole_number("dig.lab", single("dig.lab", dig_lab), least=1, most=17)
        names = _interval_names(edges, right, lowest, digits)
    else:
        names = as_text(labels).tolist()
        if len(names) != len(edges) - 1:
            raise ValueError(f"it has {len(names):,} labels for {len(edges) - 1:,} intervals")
    if np.size(breaks) == 1:
        edges[[0, -1]] = -np.inf, np.inf  # New values beyond the range join the end intervals.
    return partial(_intervals, edges, right, lowest, names, flag("ordered_result", ordered_result))


def _interval_names(edges: np.ndarray, right: bool, lowest: bool, least_digits: int) -> list[str]:
    for digits in range(least_digits, 18):
        ends = [f"{edge + 0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if (ends[0], ends[-1]) == ("-Inf", "Inf"):
            ends[-1] = " Inf"  # R pads it, and a formula may compare a level with R's name for it.
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if lowest and right:
        names[0] = f"[{names[0][1:]}"
    elif lowest:
        names[-1] = f"{names[-1][:-1]}]"
    return names


def _intervals(
    edges: np.ndarray, right: bool, lowest: bool, names: list[str] | None, ordered: bool, x: Any
) -> Any:
    x = np.atleast_1d(as_numbers(x))
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    codes[codes == len(edges) - 1] = -1
    if lowest:
        codes[x == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    if names is None:
        return np.where(codes < 0, np.nan, codes + 1.0)
    return _labelled(codes, names, ordered)
