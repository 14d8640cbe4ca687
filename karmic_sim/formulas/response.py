"""The two classes, as the data spell them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.errors import DataError, OneClassError
from karmic_sim.formulas import columns, expressions

if TYPE_CHECKING:
    import pandas as pd


class Response(NamedTuple):
    """The response's name and its two levels. The second is the positive class."""

    name: str
    levels: tuple[Any, Any]

    def spell(self, positive: np.ndarray) -> np.ndarray:
        """Labels as the data spelled them, from bools."""
        numeric = all(isinstance(level, int | float) for level in self.levels)
        levels = np.array(self.levels) if numeric else np.fromiter(self.levels, dtype=object)
        return levels[np.asarray(positive, dtype=np.intp)]

    def __str__(self) -> str:
        return f"{self.name} = {self.levels[1]!r} against {self.levels[0]!r}"


def response_values(variable: expressions.Variable, frame: pd.DataFrame) -> pd.Categorical:
    """The response in every row, missing values included."""
    if variable.code is None:
        [at] = columns.positions(variable.columns, columns.names_of(frame))
        return columns.as_categories(frame.iloc[:, at].array)
    data = columns.read(frame, variable.columns)
    values = columns.as_categories(expressions.learn(variable, data)[0]).copy()
    for source in data.values():
        values[columns.is_missing(source)] = np.nan
    return values


def two_classes(name: str, values: pd.Categorical) -> tuple[Response, np.ndarray]:
    """The response and its labels as bools, from values of which none is missing."""
    present = np.flatnonzero(np.bincount(values.codes))
    levels = values.categories[present].tolist()
    if not levels:
        raise DataError(f"the response {name!r} has no values.")
    if len(levels) == 1:
        raise one_class(name, levels[0])
    if len(levels) != 2:
        raise DataError(
            f"the response {name!r} must have two classes, and it has {len(levels):,}: "
            f"{columns.listing(levels)}."
        )
    return Response(name, (levels[0], levels[1])), values.codes == present[1]


def read_response(name: str, frame: pd.DataFrame) -> tuple[Response, np.ndarray, np.ndarray]:
    """The response in a column, the labels that are not missing, and which rows those are."""
    values = response_values(expressions.column(name), frame)
    known = ~columns.is_missing(values)
    return *two_classes(name, values[known]), known


def one_class(name: str, level: Any) -> OneClassError:
    """The error for a response that never varies."""
    return OneClassError(f"the response {name!r} has one class: it is {level!r} in every row used.")


def case_weights(given: Any, frame: pd.DataFrame) -> np.ndarray | None:
    """One weight for each row, from numbers or a column's name. NaN marks a missing one."""
    if given is None:
        return None
    values = columns.read(frame, [given])[given] if isinstance(given, str) else given
    try:
        weights = np.array(columns.as_numbers(values))
    except (TypeError, ValueError) as error:
        raise DataError(f"cannot read the weights: {error}.") from None
    if weights.shape != (len(frame),):
        raise DataError(
            f"give one weight for each of {len(frame):,} rows, not an array of shape "
            f"{weights.shape}."
        )
    if (wrong := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"weights must be finite and not negative, unlike {columns.listing(weights[wrong], 3)}."
        )
    if len(weights) and not (weights > 0).any():
        raise DataError("every weight is zero or missing.")
    return weights
