"""Classifiers with scikit-learn's interface, as estimators. Nothing here needs that library."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from karmic_sim.errors import DataError, SpecificationError, unknown
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.user_fit import UserFit
from karmic_sim.formulas import columns
from karmic_sim.formulas.array_frame import RESPONSE, as_frame
from karmic_sim.formulas.response import Response, read_response
from karmic_sim.items import Adapter
from karmic_sim.names import snake_case
from karmic_sim.streams import Stream

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ScikitLearn(EstimatorBase):
    """A classifier that is copied and seeded for each fit, on all columns but the response."""

    model: Any
    _: KW_ONLY
    response: str = RESPONSE

    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not hasattr(self.model, "predict_proba"):
            raise SpecificationError(
                f"{type(self.model).__name__} has no predict_proba, and thresholds need "
                "probabilities. Wrap a classifier in sklearn.calibration.CalibratedClassifierCV."
            )

    @property
    def name(self) -> str:
        """The class of the model, or of a pipeline's last step, in snake case."""
        model = self.model
        while getattr(model, "steps", None) and isinstance(model.steps, list):
            model = model.steps[-1][-1]
        return snake_case(type(model).__name__)

    def parameters(self) -> dict[str, Any]:
        """The model's parameters, nested ones as `step__name`."""
        return _parameters(self.model)

    def with_parameters(self, changes: Mapping[str, Any]) -> ScikitLearn:
        """A copy with some of those parameters changed."""
        known = self.parameters()
        for name in changes:
            if name not in known:
                raise unknown(f"parameter of {self.name}", name, known)
        model = _clone(self.model)
        model.set_params(**changes)
        return replace(self, model=model)

    def describe(self) -> str:
        return Adapter(self.model).describe()

    def train(self, data: Any, stream: Stream) -> FitBase:
        with stream.seeded():
            return UserFit(self.fit(as_frame(data), rng=stream.generator()), data, stream)

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> ScikitLearnFit:
        """Fit a copy to labels of 0 and 1. Missing features are the model's own affair."""
        response, labels, kept = read_response(self.response, frame)
        names = tuple(name for name in columns.names_of(frame) if name != self.response)
        features = _features(frame if kept.all() else frame.loc[kept], names)
        model = seeded_copy(self.model, np.random.default_rng(rng))
        try:
            model.fit(features, labels.astype(np.int64))
        except (ValueError, TypeError) as error:
            text = features.select_dtypes(exclude=["number", "bool"]).columns
            if text.empty:
                raise
            raise DataError(
                f"{type(model).__name__} failed, perhaps because {columns.listing(text)} is not "
                f"numeric. Put a OneHotEncoder before it in a pipeline. It said: {error}"
            ) from error
        return ScikitLearnFit(model, names, response, len(frame) - len(labels))


@dataclass(frozen=True)
class ScikitLearnFit:
    """The fitted copy, in `model`, and the columns that it reads."""

    model: Any
    features: tuple[str, ...]
    response: Response
    n_dropped: int

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """The probability of the positive class in each row."""
        features = _features(frame, self.features)
        return positive_probability(self.model, features) if len(frame) else np.empty(0)


def positive_probability(model: Any, features: Any) -> np.ndarray:
    """P(1) from a classifier that was fitted to labels of 0 and 1."""
    probabilities = np.asarray(model.predict_proba(features), dtype=float)
    if probabilities.ndim == 1:
        return probabilities
    if probabilities.shape[1:] != (2,):
        raise DataError(
            f"{type(model).__name__}.predict_proba must give a column for each of the two "
            f"classes, not the shape {probabilities.shape}."
        )
    return probabilities[:, list(getattr(model, "classes_", (0, 1))).index(1)]


def seeded_copy(model: Any, rng: np.random.Generator) -> Any:
    """An unfitted copy in which every `random_state` that was None, nested or not, has a seed."""
    model = _clone(model)
    parameters = _parameters(model)
    seeds = {
        name: int(rng.integers(2**31))
        for name in sorted(parameters)
        if name.rpartition("__")[2] == "random_state" and parameters[name] is None
    }
    if seeds:
        model.set_params(**seeds)
    # Cross-validation splitters, and models from elsewhere, have a seed but no get_params.
    for part in (model, *(parameters[name] for name in sorted(parameters))):
        plain = not hasattr(part, "get_params") and not isinstance(part, type)
        if plain and getattr(part, "random_state", 0) is None:
            part.random_state = int(rng.integers(2**31))
    return model


def _parameters(model: Any) -> dict[str, Any]:
    return dict(model.get_params()) if hasattr(model, "set_params") else {}


def _clone(model: Any) -> Any:
    base = sys.modules.get("sklearn.base")
    if base is not None and isinstance(model, base.BaseEstimator):
        return base.clone(model)
    return copy.deepcopy(model)


def _features(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The named columns, in the order of the fit. scikit-learn refuses names of mixed types."""
    return frame.iloc[:, columns.positions(names, columns.names_of(frame))].set_axis(names, axis=1)
