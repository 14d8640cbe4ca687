"""X and y as scikit-learn gives them, and models that read them. It needs that library."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from karmic_sim.base.errors import DataError
from karmic_sim.base.items import Adapter
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.frame_rows import Positive
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.scikit import ScikitLearn, fit_classifier, seeded_copy
from karmic_sim.estimators.scores import Scores
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import pandas_frame
from karmic_sim.formulas.response import Response, case_weights, read_response


class ArrayRows(NamedTuple):
    """X in any form that scikit-learn can index."""

    X: Any
    labels: np.ndarray
    response: Response
    fit_params: dict[str, Any]

    def labelled(self, which: Any) -> ArrayRows:
        params = {
            name: _rows_of(value, which) if _length(value) == len(self.labels) else value
            for name, value in self.fit_params.items()
        }
        return ArrayRows(self.features(which), self.labels[which], self.response, params)

    def features(self, which: Any) -> Any:
        return _rows_of(self.X, which)

    def frame(self, which: Any) -> pd.DataFrame | None:
        return self.features(which) if isinstance(self.X, pd.DataFrame) else None


def _length(values: Any) -> int | None:
    if isinstance(values, list | tuple):
        return len(values)
    return next(iter(getattr(values, "shape", ())), None)


def _rows_of(values: Any, which: Any) -> Any:
    """Some rows of a list, an array, a sparse matrix, or a table of pandas, polars or Arrow."""
    which = np.arange(_length(values) or 0)[which]
    if isinstance(values, list | tuple):
        return [values[at] for at in which]
    is_table = hasattr(values, "iloc") or hasattr(values, "column_names")
    return values.take(which) if is_table else values[which]


class OnArrays(Adapter, EstimatorBase):
    """Gives a classifier X as it is, and any other estimator a frame."""

    def linear_link(self) -> str | None:
        return self.declared.linear_link()

    def train(self, data: Any, stream: Stream) -> FitBase:
        (X, labels, response, params), estimator = data, self.declared
        if isinstance(estimator, ScikitLearn):
            model = seeded_copy(estimator.model, stream.generator())
            return fit_classifier(model, X, labels, response, params)
        formula, frame = estimator.parsed_formula(), named_frame(X)
        name = formula.response if formula else RESPONSE
        if name in frame:
            raise DataError(f"X has a column {name!r}, which is the model's name for y.")
        frame.insert(0, name, labels.astype(np.int64))
        if params:
            fit = stream.lend(estimator).fit(frame, rng=stream.generator(), **params)
        else:
            fit = estimator.train(frame, stream).declared
        return Scores(fit, inputs=named_frame)


def checked_weights(given: Any, labels: np.ndarray) -> np.ndarray | None:
    if (weights := case_weights(given, labels)) is None:
        return None
    if np.isnan(weights).any():
        raise DataError("sample_weight is missing in some rows.")
    if not (weights[labels].any() and weights[~labels].any()):
        raise DataError("sample_weight is zero for every row of a class.")
    return weights


def read_labels(y: Any, positive: Positive) -> tuple[np.ndarray, Response, np.ndarray]:
    """The sorted classes, the same with the positive one second, and which rows are positive."""
    values = column_or_1d(y, warn=True)
    if missing := pd.isna(values).sum():
        raise DataError(f"Input y contains NaN: the label is missing in {missing:,} rows.")
    kind = type_of_target(values, input_name="y", raise_unknown=True)
    if kind != "binary":
        raise DataError(f"Only binary classification is supported. The target is {kind}.")
    # A column of pandas or polars may declare the order of its levels, which an array has lost.
    frame = pandas_frame(y.to_frame() if hasattr(y, "to_frame") else y)
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({"y": y if isinstance(y, pd.Categorical) else values})
    response, labels, _ = read_response("y", frame.set_axis(["y"], axis=1))
    chosen = positive.as_second(response, labels)
    return np.unique(values), chosen, labels if chosen == response else ~labels


def named_frame(X: Any) -> pd.DataFrame:
    """A copy as a data frame. Unnamed columns are x1, x2, …, as in a study."""
    if isinstance(X := pandas_frame(X), pd.DataFrame):
        return X.copy()
    return pd.DataFrame(X).rename(columns=lambda at: f"x{at + 1}")


def weights_argument(model: Any) -> str | None:
    """The name under which the model's `fit` takes sample weights, without metadata routing."""
    if isinstance(model, Pipeline):
        *earlier, (step, last) = model.steps
        inner = weights_argument(last)
        resamplers = [type(each).__name__ for _, each in earlier if hasattr(each, "fit_resample")]
        if inner and resamplers:
            raise DataError(
                f"sample_weight cannot reach {type(last).__name__}, because {resamplers[0]} "
                "changes the rows before it. Leave out one of the two. Or, to weight only the "
                "metric, turn on metadata routing and say set_fit_request(sample_weight=False)."
            )
        return inner and f"{step}__{inner}"
    taken = inspect.signature(model.fit).parameters
    if named := [name for name in ("sample_weight", "weights") if name in taken]:
        return named[0]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        return None
    # A search hands its parameters on to its estimator.
    inner = None if isinstance(model, FrozenEstimator) else getattr(model, "estimator", None)
    return "sample_weight" if inner is None else weights_argument(inner)
