"""A data frame's columns, found by name and read as R's kinds of vector."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame
from karmic_sim.formulas.values import Seconds, as_categories, listing

if TYPE_CHECKING:
    import pandas as pd

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATES = {"datetime64", "datetime", "date"}
_DURATIONS = {"timedelta64", "timedelta"}


def no_such_column(name: str, names: Sequence[str]) -> str:
    """The message for a column that is not among `names`."""
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"there is no column {name!r}.{hint} The columns are: {listing(names, 20)}."


def pandas_frame(data: Any) -> Any:
    """A polars DataFrame as a pandas one. Anything else is returned as it is."""
    if not (hasattr(type(data), "to_pandas") and hasattr(type(data), "schema")):
        return data
    frame = data.to_pandas()
    # An Enum declares its order. Other categories come in order of appearance, and the baseline
    # and the positive class must not depend on which row is first.
    for name, values in frame.select_dtypes("category").items():
        is_enum = type(data.schema[name]).__name__ == "Enum"
        frame[name] = values.cat.as_ordered() if is_enum else as_categories(values.to_numpy())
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
    return tuple(map(str, data.columns.tolist()))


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
        found = [data.features[:, at] for at in positions(wanted, data.names)]
    else:
        labels = data.columns.tolist()
        found = [_convert(data[labels[at]]) for at in positions(wanted, names_of(data))]
    return dict(zip(wanted, found, strict=True))


def _convert(series: pd.Series) -> Any:
    import pandas as pd

    if series.dtype == float:
        return series.to_numpy()
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _NUMERIC:
        return series.to_numpy(dtype=float, na_value=np.nan)
    if kind == "categorical":
        return series.array
    if kind == "boolean":
        return series.astype("boolean").array
    if kind in _DATES:
        since_epoch = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        return since_epoch.dt.total_seconds().to_numpy().view(Seconds)
    if kind in _DURATIONS:
        return pd.to_timedelta(series).dt.total_seconds().to_numpy().view(Seconds)
    try:
        if kind != "complex":
            codes, levels = pd.factorize(series)
            return np.fromiter([*levels, None], dtype=object)[codes]
    except TypeError:
        pass
    raise DataError(f"column {series.name!r} holds neither real numbers nor categories.")
