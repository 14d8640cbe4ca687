"""Any fitted model, read for its scores of the positive class."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.estimators.base import FitBase
from karmic_sim.estimators.user_fit import checked_scores
from karmic_sim.formulas.array_frame import ArrayFrame, as_frame
from karmic_sim.formulas.columns import names_of, pandas_frame, positions
from karmic_sim.formulas.response import Response
from karmic_sim.formulas.values import listing

_AFFINE = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PCA"}


@dataclass(frozen=True)
class Scores(FitBase):
    """A fitted `model`, whose method `reads` gives the scores of one of its two classes."""

    model: Any
    reads: str = "predict"
    column: int = 1
    """The place of the positive class among the model's own."""
    inputs: Callable[[Any], Any] | None = None
    """Turns rows into what the model takes."""
    response: Response | None = None

    def predict(self, frame: Any) -> np.ndarray:
        """The score of the positive class in each row."""
        X = self.inputs(frame) if self.inputs else frame
        if not (rows := X.shape[0] if hasattr(X, "shape") else len(X)):
            return np.empty(0)
        scores = np.asarray(getattr(self.model, self.reads)(X))
        if self.reads == "decision_function":
            return scores.astype(float).ravel() * (1 if self.column else -1)
        if self.reads == "predict_proba" and scores.shape[1:] == (2,):
            return checked_scores(scores[:, self.column], rows)
        return checked_scores(scores, rows) if self.column else 1 - checked_scores(scores, rows)

    def log_odds(self, frame: Any) -> np.ndarray | None:
        """The model's own. A study uses them only if the probabilities bear them out."""
        stated = getattr(self.model, "log_odds", getattr(self.model, "decision_function", None))
        return stated(self.inputs(frame) if self.inputs else frame) if stated else None

    def linear_index(self) -> Any:
        """What the model states, or the line of one that is linear after samplers and scalers.

        A study checks it against the predictions.
        """
        if hasattr(self.model, "linear_index"):
            return self.model.linear_index()
        model = getattr(
            self.model, "best_estimator_", getattr(self.model, "estimator_", self.model)
        )
        *before, last = dict(getattr(model, "steps", [("", model)])).values()
        slopes, names = getattr(last, "coef_", None), getattr(self.model, "feature_names_in_", ())
        if not isinstance(slopes, np.ndarray) or not all(map(_is_affine, before)):
            return None
        if before and len(names) and hasattr(model, "decision_function"):
            corners = ArrayFrame(np.eye(len(names) + 1, len(names), -1), tuple(names))
            index = np.ravel(model.decision_function(as_frame(corners)))
            return float(index[0]), index[1:] - index[0]
        if before or slopes.size != getattr(self.model, "n_features_in_", 0):
            return None
        return float(np.ravel(getattr(last, "intercept_", 0.0))[0]), slopes.ravel()


def _is_affine(step: Any) -> bool:
    """Whether a pipeline's step is affine in the features. A sampler acts only in the fit."""
    is_scaler = type(step).__name__ in _AFFINE and not getattr(step, "clip", False)
    return is_scaler or hasattr(step, "fit_resample") or step in (None, "passthrough")


def scores_of(model: Any, levels: tuple[Any, Any], inputs: Any = None) -> Scores:
    """The scores of the second of `levels`, which are the labels that the model was fitted to."""
    reads = "decision_function" if only_ranks(model) else "predict_proba"
    if hasattr(model, "classes_"):
        classes = list(model.classes_)
    elif response := own_response(model):
        classes, reads = list(response.levels), "predict"
    else:
        return Scores(model, reads if hasattr(model, reads) else "predict", 1, inputs)
    if {*classes} != {*levels}:
        raise DataError(
            f"{type(model).__name__} was fitted to the classes {listing(classes)}, and the "
            f"data have {listing(levels)}. Spell the labels as the model does."
        )
    return Scores(model, reads, classes.index(levels[1]), inputs)


def prefit_scores(model: Any, levels: tuple[Any, Any], features: Any) -> Scores:
    """A model of other rows. A classifier finds its columns by the names in `features`."""
    if not (hasattr(model, "classes_") or hasattr(model, "predict_proba")):
        return scores_of(model, levels)
    names, known = names_of(features), list(getattr(model, "feature_names_in_", ()))
    # LightGBM writes a space as "_", and makes up names for the columns of an array.
    spelled = {name.replace(" ", "_"): name for name in names} | {name: name for name in names}
    if known and not all(re.fullmatch(r"Column_\d+", k) and k not in names for k in known):
        if missing := [name for name in known if name not in spelled]:
            raise DataError(
                f"the model was fitted to other columns: the data lack {listing(missing)}."
            )
        return scores_of(model, levels, partial(by_name, [spelled[name] for name in known]))
    if (count := getattr(model, "n_features_in_", len(names))) != len(names):
        raise DataError(
            f"the model was fitted to {count} columns, and the data have {len(names)} features: "
            f"{listing(names)}."
        )
    as_array = hasattr(model, "classes_")
    return scores_of(model, levels, partial(by_name, names, as_array=as_array))


def by_name(names: Iterable[str], frame: Any, as_array: bool = False) -> Any:
    """The named columns in that order. Names become text: scikit-learn refuses mixed types."""
    frame, names = pandas_frame(frame), list(names)
    chosen = frame.iloc[:, positions(names, names_of(frame))].set_axis(names, axis=1)
    return chosen.to_numpy() if as_array else chosen


def only_ranks(model: Any) -> bool:
    """Whether the model's scores are those of a `decision_function`, and not probabilities."""
    return hasattr(model, "decision_function") and not hasattr(model, "predict_proba")


def is_fitted(model: Any) -> bool:
    """Whether the model is a classifier that knows its classes, or a fit that can only predict."""
    return hasattr(model, "classes_") or (hasattr(model, "predict") and not hasattr(model, "fit"))


def require_fitted(model: Any) -> None:
    if hasattr(model, "tuning"):
        raise SpecificationError("a two-step classifier gives labels. Give its .model.")
    # Only scikit-learn's models say whether they are fitted. Any other is taken at its word.
    predicts = hasattr(model, "predict") or hasattr(model, "predict_proba")
    if not hasattr(model, "classes_") and (hasattr(model, "get_params") or not predicts):
        raise SpecificationError(
            f"cv='prefit' needs a fitted model, and this {type(model).__name__} is not. If "
            "scikit-learn has cloned it, as a grid search does, wrap it in FrozenEstimator."
        )


def own_response(model: Any) -> Response | None:
    """The response that one of this package's fits remembers."""
    response = getattr(model, "response", None)
    return response if isinstance(response, Response) else None
