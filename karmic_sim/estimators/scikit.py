"""Classifiers with scikit-learn's interface, as estimators. Nothing here needs that library."""

from __future__ import annotations

import copy
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.items import Adapter
from karmic_sim.base.names import snake_case
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words
from karmic_sim.base.words import words_of
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.scores import Scores, by_name, only_ranks, scores_of
from karmic_sim.estimators.user_fit import UserFit
from karmic_sim.formulas import columns
from karmic_sim.formulas.array_frame import RESPONSE, as_frame
from karmic_sim.formulas.response import Response, read_response
from karmic_sim.formulas.values import listing

if TYPE_CHECKING:
    import pandas as pd

_THRESHOLDED = {"TunedThresholdClassifierCV", "FixedThresholdClassifier"}


@dataclass(frozen=True)
class ScikitLearn(EstimatorBase):
    """A classifier that is copied and seeded for each fit, on all columns but the response."""

    model: Any
    _: KW_ONLY
    response: str = RESPONSE

    revision: ClassVar[int] = 1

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
        return replace(self, model=with_params(self.model, changes))

    def words(self, varied: Collection[str]) -> Words:
        return words_of(self.model, varied)

    def describe(self) -> str:
        return Adapter(self.model).describe()

    def check(self, columns: Iterable[str]) -> None:
        require_probabilities(self.model)
        parts = {type(part).__name__ for part in _parts(self.model)}
        for name in sorted(parts & _THRESHOLDED):
            warnings.warn(
                f"under estimators=, only the probabilities of {name} are used: the study's "
                "threshold rules replace its own threshold. To keep that, list it under methods=.",
                stacklevel=1,
            )

    def train(self, data: Any, stream: Stream) -> FitBase:
        with stream.seeded():
            fit = self.fit(as_frame(data), rng=stream.generator())
        return fit if only_ranks(self.model) else UserFit(fit, data, stream)

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> Scores:
        """Fit a copy. Missing features are the model's own affair."""
        frame = columns.pandas_frame(frame)
        response, labels, kept = read_response(self.response, frame)
        names = [name for name in columns.names_of(frame) if name != self.response]
        inputs = partial(by_name, names)
        features = inputs(frame if kept.all() else frame.loc[kept])
        model = seeded_copy(self.model, np.random.default_rng(rng))
        try:
            fit = fit_classifier(model, features, labels, response, {})
        except (ValueError, TypeError) as error:
            text = features.select_dtypes(exclude=["number", "bool"]).columns
            if text.empty:
                raise
            raise DataError(
                f"{type(model).__name__} failed, perhaps because {listing(text)} is not "
                f"numeric. Put a OneHotEncoder before it in a pipeline. It said: {error}"
            ) from error
        return replace(fit, inputs=inputs, response=response)


def require_probabilities(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        raise SpecificationError(
            f"{type(model).__name__} has no predict_proba, and this needs probabilities. Wrap it "
            "in scikit-learn's CalibratedClassifierCV. A decision_function is enough for TwoStep "
            "on real data, and for a study's methods=."
        )


def fit_classifier(
    model: Any, X: Any, labels: np.ndarray, response: Response, params: dict[str, Any]
) -> Scores:
    """Fit a fresh model to the data's own labels, since it may refer to them in any way.

    A model that refuses them, or does not keep them in `classes_`, gets 1 for the positive class
    and 0 for the other.
    """
    levels, refusal = response.levels, None
    if levels != (0, 1) or not all(type(level) is int for level in levels):
        own = _clone(model)
        try:
            own.fit(X, response.spell(labels), **params)
        except Exception as error:
            # With labels such as 1 and 2, a failure of another kind could be cured by changing
            # the meaning of a 1 in the model's settings.
            mistakable = levels[0] == 1 or levels[1] == 0
            if mistakable and _is_scikit(model) and not re.search(r"\b0\D{1,5}1\b", str(error)):
                raise
            refusal = error
        else:
            if hasattr(own, "classes_") and ({*own.classes_} != {0, 1} or {*levels} == {0, 1}):
                return scores_of(own, levels)
    coded = {name: _coded(name, value, levels[1]) for name, value in params.items()}
    try:
        model.fit(X, labels.astype(np.int64), **coded)
    except Exception as error:
        if refusal and str(refusal) != str(error):
            error.add_note(f"It got the labels as 0 and 1, as the data's own gave: {refusal}")
        raise
    return scores_of(model, (0, 1))


def _coded(name: str, value: Any, positive: Any) -> Any:
    """A parameter of `fit`, with the labels in `eval_set`, `y_val` and the like as 0 and 1."""
    name = name.rpartition("__")[2]
    if value is None or not (name == "eval_set" or "y" in name.split("_")):
        return value
    if name != "eval_set":
        return (np.asarray(value) == positive).astype(np.int64)
    return [(X, _coded("y", y, positive)) for X, y in value]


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
    # Splitters, models from elsewhere and those in a search's grid are beyond set_params.
    for part in _parts(model):
        if getattr(part, "random_state", 0) is None and not isinstance(part, type):
            part.random_state = int(rng.integers(2**31))
    return model


def _parts(value: Any) -> Iterator[Any]:
    """A model and all that it was given, at any depth, but for what is frozen and so not copied."""
    if type(value).__name__ == "FrozenEstimator":
        return
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        given = value.get_params(deep=False) if _is_scikit(value) else value.get_params()
        value = dict(sorted(given.items()))
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(part)


def with_params(model: Any, changes: Mapping[str, Any]) -> Any:
    model = _clone(model)
    model.set_params(**changes)
    return model


def _parameters(model: Any) -> dict[str, Any]:
    return dict(model.get_params()) if hasattr(model, "set_params") else {}


def _is_scikit(model: Any) -> bool:
    base = sys.modules.get("sklearn.base")
    return base is not None and isinstance(model, base.BaseEstimator)


def _clone(model: Any) -> Any:
    return sys.modules["sklearn.base"].clone(model) if _is_scikit(model) else copy.deepcopy(model)
