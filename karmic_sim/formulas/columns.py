"""A data frame's columns as one of two kinds: an array of floats, or a pandas Categorical."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.errors import DataError
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame

if TYPE_CHECKING:
    import pandas as pd

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def listing(items: Iterable[Any], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def no_such_column(name: str, names: Sequence[str]) -> str:
    """The message for a column that is not among `names`."""
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"there is no column {name!r}.{hint} The columns are: {listing(names, 20)}."


def pandas_frame(data: Any) -> Any:
    """A polars DataFrame as a pandas one. Anything else is returned as it is."""
    if not (hasattr(data, "to_pandas") and hasattr(data, "schema")):
        return data
    frame = data.to_pandas()
    # An Enum declares its order. Other categories come in order of appearance, and the baseline
    # and the positive class must not depend on which row is first.
    for name, values in frame.select_dtypes("category").items():
        if not values.cat.ordered:
            frame[name] = as_categories(values.to_numpy())
    return frame


def names_of(data: ArrayFrame | pd.DataFrame) -> tuple[str, ...]:
    """The names of all columns as text, which is how a formula refers to them."""
    if isinstance(data, ArrayFrame):
        return data.names if data.labels is None else (RESPONSE, *data.names)
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"the data must be a pandas or polars DataFrame, not {type(data).__name__}."
        )
    return tuple(map(str, data.columns))


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is. It must be there exactly once."""
    counts, where = Counter(names), {name: at for at, name in enumerate(names)}
    for name in wanted:
        if not counts[name]:
            raise DataError(no_such_column(name, names))
        if counts[name] > 1:
            raise DataError(f"{counts[name]} columns are named {name!r}; rename or drop some.")
    return [where[name] for name in wanted]


def without(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """The frame less that column, if it has it."""
    return frame.iloc[:, [at for at, other in enumerate(names_of(frame)) if other != name]]


def read(data: ArrayFrame | pd.DataFrame, wanted: Sequence[str]) -> dict[str, Any]:
    """The wanted columns, by name."""
    if isinstance(data, ArrayFrame):
        found = (data.features[:, at] for at in positions(wanted, data.names))
    else:
        found = (_convert(data.iloc[:, at]) for at in positions(wanted, names_of(data)))
    return dict(zip(wanted, found, strict=True))


def _convert(series: pd.Series) -> Any:
    import pandas as pd

    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _NUMERIC:
        return series.to_numpy(dtype=float, na_value=np.nan)
    if kind in ("datetime64", "datetime", "date"):
        since_epoch = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        return since_epoch.dt.total_seconds().to_numpy()
    if kind in ("timedelta64", "timedelta"):
        return pd.to_timedelta(series).dt.total_seconds().to_numpy()
    try:
        if kind != "complex":
            return as_categories(series.array)
    except TypeError:
        pass
    raise DataError(f"column {series.name!r} holds neither real numbers nor categories.")


def is_categorical(values: Any) -> bool:
    """Whether the values are a Categorical, told without importing pandas."""
    return hasattr(values, "categories")


def is_missing(values: Any) -> np.ndarray:
    """For each row, whether its value, or any of its values, is missing."""
    if is_categorical(values):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def as_categories(values: Any) -> pd.Categorical:
    """The values with their levels in R's order: as declared, else sorted whatever the case."""
    import pandas as pd

    if is_categorical(values):
        return values
    codes, found = pd.factorize(values)
    levels = pd.Index(found).tolist()
    order = sorted(range(len(levels)), key=lambda at: _sort_key(levels[at]))
    rank = np.append(np.argsort(order), -1).astype(np.intp)
    return pd.Categorical.from_codes(rank[codes], [levels[at] for at in order])


def _sort_key(level: Any) -> tuple[Any, ...]:
    if isinstance(level, int | float):
        return (0, level)
    return (1, str(level).casefold(), str(level).swapcase())


def is_logical(levels: Iterable[Any]) -> bool:
    """Whether the levels are among True and False."""
    return all(isinstance(level, bool | np.bool_) for level in levels)


def as_numbers(values: Any) -> np.ndarray:
    """The values as floats, True counting 1. Text and categories are refused."""
    if is_categorical(values):
        if not is_logical(values.categories):
            raise ValueError(f"it needs numbers, not categories ({listing(values.categories, 3)})")
        return np.append(np.asarray(values.categories, dtype=float), np.nan)[values.codes]
    return np.asarray(values, dtype=float)
