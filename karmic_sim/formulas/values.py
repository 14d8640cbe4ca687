"""R's four kinds of vector, and its conversions between them.

| kind | held as | missing as |
|---|---|---|
| number | a float array, or `Seconds` | NaN |
| logical | pandas' BooleanArray | NA |
| text | an object array | None |
| factor | a pandas Categorical | NaN |

A constant is a Python float, bool or str, or None for NA. pandas is imported only when needed.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["number", "logical", "text", "factor"]


class Seconds(np.ndarray):
    """The numbers of a column of durations, or of dates, which count from 1970."""


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def kind_of(values: Any) -> Kind:
    if hasattr(values, "categories"):
        return "factor"
    dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    if values is None or dtype.kind == "b":
        return "logical"
    return "text" if dtype.kind in "OU" else "number"


def is_logical(levels: Iterable[Any]) -> bool:
    """Whether the levels are among True and False."""
    return all(isinstance(level, bool | np.bool_) for level in levels)


def is_missing(values: Any) -> np.ndarray:
    """For each row, whether its value, or any of its values, is missing."""
    kind = kind_of(values)
    if kind == "factor":
        return values.codes < 0
    if kind == "number":
        return np.isnan(values) if np.ndim(values) < 2 else np.isnan(values).any(axis=1)
    import pandas as pd

    return np.asarray(pd.isna(values))


def as_numbers(values: Any) -> np.ndarray:
    """The values as floats, True counting 1. Text and categories are refused."""
    kind = kind_of(values)
    if kind == "logical" and hasattr(values, "to_numpy"):
        return values.to_numpy(dtype=float, na_value=np.nan)
    if kind in ("number", "logical"):
        return np.asarray(values, dtype=float)
    factor = as_categories(values)
    if not is_logical(factor.categories):
        raise ValueError(f"it needs numbers, not categories ({listing(factor.categories, 3)})")
    return by_level(factor, factor.categories)


def logical(true: Any, missing: Any) -> Any:
    """A logical vector."""
    import pandas as pd

    true, missing = np.broadcast_arrays(np.atleast_1d(true), missing)
    if true.ndim > 1:
        raise ValueError("a condition needs one column, not a matrix")
    return pd.arrays.BooleanArray(true, missing, copy=True)


def spelled(level: Any) -> str:
    """One value as R's `as.character` spells it, which is how R matches it with text."""
    if isinstance(level, bool | np.bool_):
        return str(level).upper()
    if isinstance(level, float):
        return str(int(level)) if level.is_integer() and abs(level) < 2**53 else f"{level:.15g}"
    return str(level)


def as_text(values: Any) -> np.ndarray:
    factor = as_categories(values)
    return np.array([*map(spelled, factor.categories), None], dtype=object)[factor.codes]


def as_categories(values: Any) -> pd.Categorical:
    """The values with their levels in R's order: as declared, else sorted whatever the case."""
    import pandas as pd

    if isinstance(values, pd.Categorical):
        return values
    if np.ndim(values) > 1:
        raise ValueError("it needs one column, not a matrix")
    if isinstance(values, pd.arrays.NumpyExtensionArray) or not hasattr(values, "dtype"):
        values = np.asarray(values)
    codes, found = pd.factorize(values if values.ndim else np.array([values.item()], dtype=object))
    levels = found.tolist()
    order = sorted(range(len(levels)), key=lambda at: sort_key(levels[at]))
    rank = np.append(np.argsort(order), -1).astype(np.intp)
    return categorical(rank[codes], [levels[at] for at in order])


def present(values: Any) -> pd.Categorical:
    """The values as categories, with only the levels that occur."""
    return as_categories(values).remove_unused_categories()


def categorical(codes: np.ndarray, levels: list[Any]) -> pd.Categorical:
    """A factor from valid codes. Checking its levels costs most, so that of a few is kept."""
    import pandas as pd

    make = _dtype if len(levels) < 20 else _dtype.__wrapped__
    return pd.Categorical.from_codes(codes, dtype=make(*levels), validate=False)


@lru_cache(maxsize=64, typed=True)
def _dtype(*levels: Any) -> pd.CategoricalDtype:
    import pandas as pd

    return pd.CategoricalDtype(list(levels))


def sort_key(level: Any) -> tuple[Any, ...]:
    if isinstance(level, int | float):
        return (0, level)
    return (1, str(level).casefold(), str(level).swapcase())


def by_level(factor: pd.Categorical, numbers: Any) -> np.ndarray:
    """The number of each row's level, NaN where that is missing."""
    return np.append(np.asarray(numbers, dtype=float), np.nan)[factor.codes]


def codes_in(values: Any, levels: Iterable[Any]) -> np.ndarray:
    """Each value's position among the levels, matched as text; −1 if it is missing or not there."""
    factor = as_categories(values)
    position = {spelled(level): at for at, level in enumerate(levels)}
    found = [position.get(spelled(level), -1) for level in factor.categories]
    return np.array([*found, -1])[factor.codes]


def single(name: str, value: Any) -> Any:
    """An argument that must be one value, as a Python value."""
    if np.size(value) != 1 or is_missing(value).any():
        raise ValueError(f"{name} must be one value")
    return np.asarray(value, dtype=object).item()


def flag(name: str, value: Any) -> bool:
    """An argument that must be TRUE or FALSE."""
    if single(name, value) not in (0, 1):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return bool(single(name, value))


def finite_sample(values: Any) -> np.ndarray:
    """The known numbers of one column, from which a function learns."""
    x = np.atleast_1d(as_numbers(values))
    if x.ndim > 1:
        raise ValueError("it needs one column, not a matrix")
    if np.isinf(x).any():
        raise ValueError("its argument has infinite values")
    if np.isnan(x).all():
        raise ValueError("its argument is missing in every row")
    return x[~np.isnan(x)]
