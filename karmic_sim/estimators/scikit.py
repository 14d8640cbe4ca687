"""Classifiers with scikit-learn's interface, as estimators. Nothing here needs that library."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.items import Adapter
from karmic_sim.base.links import LinearIndex
from karmic_sim.base.names import snake_case
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words
from karmic_sim.base.truth import Truth
from karmic_sim.base.words import words_of
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.user_fit import UserFit, checked_scores
from karmic_sim.formulas import columns
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame, as_frame
from karmic_sim.formulas.response import Response, read_response

if TYPE_CHECKING:
    import pandas as pd

_THRESHOLDED = {"TunedThresholdClassifierCV", "FixedThresholdClassifier"}
_AFFINE = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PCA"}
_ONE_LABEL = {"pos_label", "constant"}
_ONE_FOR_EACH_CLASS = {"priors", "class_prior"}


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
                "probabilities. Wrap a classifier in sklearn.calibration.CalibratedClassifierCV. "
                "Or, if it has a decision_function, tune it on real data with "
                "threshold_rule='smooth' or 'empirical'. In a study, list it under methods=."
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

    def words(self, varied: Collection[str]) -> Words:
        return words_of(self.model, varied)

    def describe(self) -> str:
        return Adapter(self.model).describe()

    def check(self, columns: Iterable[str]) -> None:
        parts = {type(part).__name__ for _, part in _settings(self.model)}
        for name in sorted(parts & _THRESHOLDED):
            warnings.warn(
                f"under estimators=, only the probabilities of {name} are used: the study's "
                "threshold rules replace its own threshold. To keep that, list it under methods=.",
                stacklevel=1,
            )

    def train(self, data: Any, stream: Stream) -> FitBase:
        with stream.seeded():
            return UserFit(self.fit(as_frame(data), rng=stream.generator()), data, stream)

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> ScikitLearnFit:
        """Fit a copy. Missing features are the model's own affair."""
        frame = columns.pandas_frame(frame)
        response, labels, kept = read_response(self.response, frame)
        names = tuple(name for name in columns.names_of(frame) if name != self.response)
        features = _features(frame if kept.all() else frame.loc[kept], names)
        model = seeded_copy(self.model, np.random.default_rng(rng))
        classes = classes_for(model, response)
        try:
            model.fit(features, classes[labels.astype(np.intp)])
        except (ValueError, TypeError) as error:
            text = features.select_dtypes(exclude=["number", "bool"]).columns
            if text.empty:
                raise
            raise DataError(
                f"{type(model).__name__} failed, perhaps because {columns.listing(text)} is not "
                f"numeric. Put a OneHotEncoder before it in a pipeline. It said: {error}"
            ) from error
        return ScikitLearnFit(model, names, response, len(frame) - len(labels), classes[1])


class Ranker(ScikitLearn):
    """A classifier whose scores come from `decision_function`, and so are only a ranking."""

    def __post_init__(self) -> None:
        pass

    def bind(self, truth: Truth) -> EstimatorBase:
        raise SpecificationError(
            f"{type(self.model).__name__} has no predict_proba, and a two-step method in a study "
            "needs probabilities. Wrap it in CalibratedClassifierCV, or use TwoStepClassifier."
        )

    def train(self, data: Any, stream: Stream) -> FitBase:
        return self.fit(as_frame(data), rng=stream.generator())


@dataclass(frozen=True)
class ScikitLearnFit(FitBase):
    """The fitted copy, in `model`, and the columns that it reads."""

    model: Any
    features: tuple[str, ...]
    response: Response
    n_dropped: int
    positive: Any = 1
    """The positive class, as the model knows it."""

    def predict(self, frame: Any) -> np.ndarray:
        """The score of the positive class in each row."""
        features = _features(columns.pandas_frame(frame), self.features)
        return positive_scores(self.model, features, self.positive) if len(frame) else np.empty(0)

    def linear_index(self) -> LinearIndex | None:
        """That of a linear model, after any samplers and scalers. A study checks it."""
        model = getattr(self.model, "best_estimator_", self.model)
        *before, last = dict(getattr(model, "steps", [("", model)])).values()
        if not (hasattr(last, "coef_") and hasattr(last, "decision_function")):
            return None
        if getattr(last, "loss", "log_loss") != "log_loss" or not all(map(_is_affine, before)):
            return None
        if not before and isinstance(last.coef_, np.ndarray):
            intercept, slopes = np.ravel(getattr(last, "intercept_", 0.0))[0], last.coef_.ravel()
        else:
            corners = np.eye(len(self.features) + 1, len(self.features), -1)
            index = np.ravel(model.decision_function(as_frame(ArrayFrame(corners, self.features))))
            intercept, slopes = index[0], index[1:] - index[0]
        if len(slopes) != len(self.features):
            return None
        return LinearIndex(float(intercept), dict(zip(self.features, slopes.tolist(), strict=True)))

    def log_odds(self, frame: Any) -> np.ndarray | None:
        """The model's decision function. A study uses it only if the probabilities bear it out."""
        if not hasattr(self.model, "decision_function"):
            return None
        return self.model.decision_function(_features(columns.pandas_frame(frame), self.features))


def _is_affine(step: Any) -> bool:
    """Whether a pipeline's step is affine in the features. A sampler acts only in the fit."""
    is_scaler = type(step).__name__ in _AFFINE and not getattr(step, "clip", False)
    return is_scaler or hasattr(step, "fit_resample") or step in (None, "passthrough")


def only_ranks(model: Any) -> bool:
    """Whether its scores are those of a `decision_function`, and not probabilities."""
    return hasattr(model, "decision_function") and not hasattr(model, "predict_proba")


def positive_scores(model: Any, features: Any, positive: Any) -> np.ndarray:
    """A fitted classifier's probability of that class, or else its decision function for it."""
    classes = list(getattr(model, "classes_", (0, 1)))
    if len(classes) != 2 or positive not in classes:
        raise DataError(
            f"{type(model).__name__} has the classes {columns.listing(classes)}. It needs two, of "
            f"which one is {columns.listing([positive])}."
        )
    column = classes.index(positive)
    if only_ranks(model):
        margins = np.asarray(model.decision_function(features), dtype=float).ravel()
        return margins if column else -margins
    probabilities = np.asarray(model.predict_proba(features), dtype=float)
    if probabilities.ndim == 1:
        return checked_scores(probabilities if column else 1 - probabilities, len(probabilities))
    if probabilities.shape[1:] != (2,):
        raise DataError(
            f"{type(model).__name__}.predict_proba must give a column for each of the two "
            f"classes, not the shape {probabilities.shape}."
        )
    return checked_scores(probabilities[:, column], len(probabilities))


def classes_for(model: Any, response: Response) -> np.ndarray:
    """What to call the negative and the positive class when fitting a fresh copy of a model.

    That is 0 and 1, which every library takes. But a model that already refers to the data's
    labels gets those: one that is frozen, or has a setting such as `class_weight={"sick": 5}`.
    """
    levels, frozen = response.levels, getattr(model, "classes_", None)
    if frozen is not None and {*frozen} != {0, 1}:
        require_classes(model, frozen, levels)
    elif {*levels} == {0, 1}:
        return np.array(levels, dtype=np.int64)
    elif not any(_refers_to(levels, name, value) for name, value in _settings(model)):
        return np.array([0, 1], dtype=np.int64)
    return response.spell(np.array([False, True]))


def require_classes(model: Any, classes: Iterable[Any], levels: tuple[Any, Any]) -> None:
    """Refuse a fitted model whose classes are not the data's."""
    if {*classes} != {*levels}:
        raise DataError(
            f"{type(model).__name__} was fitted to the classes {columns.listing(classes)}, and the "
            f"data have {columns.listing(levels)}. Spell the labels as the model does."
        )


def _refers_to(levels: tuple[Any, Any], name: str, value: Any) -> bool:
    if isinstance(value, Mapping):
        return bool(value) and all(key in levels for key in value)
    if name in _ONE_LABEL:
        return np.isscalar(value) and value in levels
    return name in _ONE_FOR_EACH_CLASS and value is not None


def _settings(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """A model and all that it was given, at any depth, each with the name of its parameter."""
    yield name, value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False) if _is_scikit(value) else value.get_params()
    value = getattr(value, "_kwargs", value)  # A scorer keeps its pos_label there.
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _settings(part, str(key).rpartition("__")[2])
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _settings(part, name)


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


def _is_scikit(model: Any) -> bool:
    base = sys.modules.get("sklearn.base")
    return base is not None and isinstance(model, base.BaseEstimator)


def _clone(model: Any) -> Any:
    return sys.modules["sklearn.base"].clone(model) if _is_scikit(model) else copy.deepcopy(model)


def _features(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The named columns, in the order of the fit. scikit-learn refuses names of mixed types."""
    return frame.iloc[:, columns.positions(names, columns.names_of(frame))].set_axis(names, axis=1)
