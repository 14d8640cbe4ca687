"""A model that is already fitted, read so that its scores are those of the positive class."""

from __future__ import annotations

from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.items import Adapter
from karmic_sim.estimators.base import FitBase
from karmic_sim.estimators.scikit import positive_scores, require_classes
from karmic_sim.estimators.user_fit import checked_scores
from karmic_sim.formulas.columns import listing, names_of, positions
from karmic_sim.formulas.response import Response


def is_fitted(model: Any) -> bool:
    """Whether it is a classifier that knows its classes, or a fit that can only predict."""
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


class Prefit(Adapter, FitBase):
    """A fitted model on frames of features. `levels` are the data's, the positive one second."""

    def __init__(self, declared: Any, levels: tuple[Any, Any] | None) -> None:
        super().__init__(declared)
        self.levels, self._reversed = levels, False
        if levels and hasattr(declared, "classes_"):
            require_classes(declared, declared.classes_, levels)
        elif levels and (response := own_response(declared)):
            require_classes(declared, response.levels, levels)
            self._reversed = response.levels[1] != levels[1]

    def predict(self, frame: Any) -> np.ndarray:
        model = self.declared
        if self.levels and hasattr(model, "classes_"):
            return positive_scores(model, _columns_of(model, frame), self.levels[1])
        if self.levels and hasattr(model, "predict_proba"):
            return positive_scores(model, frame, 1)
        scores = checked_scores(model.predict(frame), len(frame))
        return 1 - scores if self._reversed else scores


def _columns_of(model: Any, frame: Any) -> Any:
    """The columns that a classifier was fitted to: by name if it knows them, else all."""
    names, known = names_of(frame), getattr(model, "feature_names_in_", None)
    if known is not None:
        if missing := [name for name in known if name not in names]:
            raise DataError(
                f"the model was fitted to other columns: the data lack {listing(missing)}."
            )
        return frame.iloc[:, positions(known, names)].set_axis(known, axis=1)
    if (count := getattr(model, "n_features_in_", len(names))) != len(names):
        raise DataError(
            f"the model was fitted to {count} columns, and the data have {len(names)} features: "
            f"{listing(names)}."
        )
    return frame.to_numpy()
