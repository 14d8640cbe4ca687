"""The left side of a formula: two classes as the data spell them, or counts, and weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError, OneClassError
from karmic_sim.formulas import columns
from karmic_sim.formulas.expressions import evaluate
from karmic_sim.formulas.syntax import Column, Expression, column
from karmic_sim.formulas.values import as_categories, as_numbers, is_missing, kind_of, listing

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


def response_values(variable: Expression, frame: pd.DataFrame) -> Any:
    """The response in every row, missing values included: a Categorical, or a matrix of counts."""
    if isinstance(variable, Column):
        [at] = columns.positions(variable.columns, columns.names_of(frame))
        try:
            return as_categories(frame.iloc[:, at].array)
        except TypeError:
            raise DataError(f"the response {variable.label!r} does not hold labels.") from None
    values = evaluate(variable, columns.read(frame, variable.columns), {})
    if values.ndim == 1:
        return as_categories(values)
    if not variable.calls("cbind") or values.shape[1] != 2:
        raise DataError(
            f"the response {variable} must be one column, or cbind(successes, failures)."
        )
    return values


def labels_of(
    name: str, values: Any, weights: np.ndarray | None
) -> tuple[Response, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The response, labels, weights and trials of a `ModelData`, from the complete rows."""
    response, trials = Response(name, ("failure", "success")), None
    if values.ndim == 2:
        if (wrong := (values < 0) | np.isinf(values)).any():
            raise DataError(
                f"{name} must count successes and failures, and it has {listing(values[wrong], 3)}."
            )
        trials = values.sum(axis=1)
        labels = np.divide(values[:, 0], trials, out=np.zeros(len(trials)), where=trials > 0)
        weights = trials if weights is None else weights * trials
    elif weights is not None and _are_proportions(values.remove_unused_categories().categories):
        labels = np.asarray(values, dtype=float)
    else:
        response, labels = two_classes(name, values)
    if weights is not None:
        used = labels[weights > 0]
        if not len(used):
            raise DataError("every complete row has a weight of zero, or no trials.")
        if used.max() == 0 or used.min() == 1:
            raise one_class(name, response.levels[int(used[0])])
    return response, labels, weights, trials


def _are_proportions(levels: pd.Index) -> bool:
    if kind_of(levels.to_numpy()) != "number":
        return False
    return bool(levels.min() >= 0 and levels.max() <= 1 and not levels.isin([0, 1]).all())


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
            f"{listing(levels)}."
        )
    return Response(name, (levels[0], levels[1])), values.codes == present[1]


def read_response(name: str, frame: pd.DataFrame) -> tuple[Response, np.ndarray, np.ndarray]:
    """The response in a column, the labels that are not missing, and which rows those are."""
    values = response_values(column(name), frame)
    known = ~is_missing(values)
    return *two_classes(name, values[known]), known


def one_class(name: str, level: Any) -> OneClassError:
    """The error for a response that never varies."""
    return OneClassError(f"the response {name!r} has one class: it is {level!r} in every row used.")


def case_weights(given: Any, frame: pd.DataFrame) -> np.ndarray | None:
    """One weight for each row, from numbers or a column's name. NaN marks a missing one."""
    if given is None:
        return None
    named = columns.read(frame, [given])[given] if isinstance(given, str) else None
    try:
        weights = np.array(given if named is None else as_numbers(named), dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"cannot read the weights: {error}.") from None
    if weights.shape != (len(frame),):
        raise DataError(
            f"give one weight for each of {len(frame):,} rows, not an array of shape "
            f"{weights.shape}."
        )
    if (wrong := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"weights must be finite and not negative, unlike {listing(weights[wrong], 3)}."
        )
    if len(weights) and not (weights > 0).any():
        raise DataError("every weight is zero or missing.")
    return weights
