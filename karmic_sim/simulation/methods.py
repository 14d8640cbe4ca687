"""Whole methods, which take all n rows and return a classifier."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from karmic_sim.base.errors import OneClassError, SpecificationError
from karmic_sim.base.items import Adapter, Item, is_built_in, nested_parameters
from karmic_sim.base.links import LinearIndex
from karmic_sim.base.streams import Purpose, Stream
from karmic_sim.base.text import Words, literal
from karmic_sim.base.truth import Truth
from karmic_sim.base.words import words_of
from karmic_sim.classifiers.rules import RuleBase, threshold_rule
from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.estimators.scikit import seeded_copy
from karmic_sim.estimators.user_estimator import as_estimator
from karmic_sim.formulas.array_frame import RESPONSE, as_frame
from karmic_sim.metrics.base import Metric
from karmic_sim.results.variables import OWN
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted
from karmic_sim.simulation.learners import EstimatorLearner, Learner, training_size
from karmic_sim.simulation.method_fit import FittedMethod

if TYPE_CHECKING:
    import pandas as pd


class _HasFit(Protocol):
    @property
    def fit(self) -> Callable[..., Any]: ...


MethodLike = _HasFit | Callable[[Metric], _HasFit]


@dataclass(frozen=True)
class Own(RuleBase):
    """The place of the methods among a study's threshold rules."""

    kind: ClassVar[str] = OWN
    reads_metric: ClassVar[bool] = False
    title = "own rule"

    def choose(self, sample: Any, metric: Metric) -> float:
        raise SpecificationError("the rule 'own' is that of a whole method.")


class MethodBase(Adapter, ABC):
    """What the grid asks of a method."""

    @property
    def reads_metric(self) -> bool:
        """Whether its fit depends on the metric."""
        return False

    def for_metric(self, metric: Metric) -> MethodBase:
        return self

    @abstractmethod
    def bind(self, truth: Truth, metric: Metric, n: int) -> tuple[Learner, RuleBase]:
        """Its fit to n rows of a law with these facts, and the rule that follows the fit."""

    def procedure(self) -> str:
        """What it does with the rows, for a report."""
        return "is given all the rows, and its own predictions decide"


class TwoStepMethod(MethodBase):
    """A `TwoStep`, which is tuned to each of the study's metrics in place of its own."""

    def __init__(self, declared: TwoStep) -> None:
        super().__init__(declared)
        if isinstance(declared.cv, str):
            raise SpecificationError("a study fits its own models, so cv cannot be 'prefit'.")
        if isinstance(declared.cv, list):
            raise SpecificationError("a study draws its own rows, so cv cannot list their folds.")
        if declared.response not in (None, RESPONSE) or getattr(declared, "positive", 1) not in (
            None,
            1,
        ):
            raise SpecificationError(
                f"the response of simulated data is {RESPONSE!r}, and 1 is positive: leave out "
                "TwoStep's response and positive."
            )
        self._estimator = as_estimator(declared.estimator)
        self._rule = threshold_rule(declared.threshold_rule)

    def bind(self, truth: Truth, metric: Metric, n: int) -> tuple[Learner, RuleBase]:
        self._estimator.check(truth.columns)
        cv = self.declared.cv
        n_train = training_size(n, self.declared.split) if cv is None else n
        return EstimatorLearner(self._estimator.bind(truth), n_train, cv), self._rule.bind(truth)

    def parameters(self) -> dict[str, Any]:
        own = ("split",) if self.declared.cv is None else ("cv",)
        return {name: getattr(self.declared, name) for name in own} | nested_parameters(self._parts)

    def with_parameters(self, changes: Mapping[str, Any]) -> TwoStepMethod:
        parts: Any = {k: part.with_nested(k, changes).declared for k, part in self._parts.items()}
        own = {name: value for name, value in changes.items() if "__" not in name}
        return TwoStepMethod(replace(self.declared, **parts, **own))

    def describe(self) -> str:
        return self._estimator.describe()

    def words(self, varied: Collection[str]) -> Words:
        return words_of(self._estimator, varied)

    def procedure(self) -> str:
        rule, cv = literal(self._rule.title), self.declared.cv
        rows = "all" if cv is not None else f"{100 * self.declared.split:g}% of"
        if not self._rule.reads_sample:
            return f"is given {rows} the rows, and uses {words_of(self._rule).phrase}"
        folds = f"{cv} stratified folds" if isinstance(cv, int) else type(cv).__name__
        scores = "on the rest" if cv is None else f"from the held-out scores of {folds}"
        return f"is fitted to {rows} the rows, and the rule “{rule}” chooses its threshold {scores}"

    @property
    def _parts(self) -> dict[str, Item]:
        return {"estimator": self._estimator, "threshold_rule": self._rule}


class UserMethod(MethodBase):
    """An object with `fit(frame, *, metric, rng)`. Without `metric` one fit serves them all."""

    @property
    def reads_metric(self) -> bool:
        return self._takes("metric")

    def bind(self, truth: Truth, metric: Metric, n: int) -> tuple[Learner, RuleBase]:
        return MethodLearner(self, metric if self.reads_metric else None, n), Own()

    def train(self, frame: pd.DataFrame, metric: Metric | None, stream: Stream) -> Any:
        given = {"metric": metric, "rng": stream.generator()}
        return stream.lend(self).fit(frame, **{k: v for k, v in given.items() if self._takes(k)})

    def _takes(self, name: str) -> bool:
        taken = inspect.signature(self.declared.fit).parameters
        return name in taken or any(each.kind is each.VAR_KEYWORD for each in taken.values())


class ScikitMethod(UserMethod):
    """A classifier with scikit-learn's `fit(X, y)` and `predict(X)`."""

    reads_metric = False

    def train(self, frame: pd.DataFrame, metric: Metric | None, stream: Stream) -> Any:
        model, labels = seeded_copy(self.declared, stream.generator()), frame.pop(RESPONSE)
        model.fit(frame, labels.to_numpy())
        return ScikitMethodFit(model)

    def parameters(self) -> dict[str, Any]:
        return self.declared.get_params() if self._has_params else super().parameters()

    def with_parameters(self, changes: Mapping[str, Any]) -> Any:
        if not self._has_params:
            return super().with_parameters(changes)
        model = copy.deepcopy(self.declared)
        model.set_params(**changes)
        return ScikitMethod(model)

    @property
    def _has_params(self) -> bool:
        return hasattr(self.declared, "set_params")


@dataclass(frozen=True)
class ScikitMethodFit:
    """The fitted copy, in `model`."""

    model: Any

    def predict(self, frame: pd.DataFrame) -> Any:
        return self.model.predict(frame)

    @property
    def predict_proba(self) -> Any:
        """The model's, if it has one."""
        return self.model.predict_proba

    def log_odds(self, frame: pd.DataFrame) -> Any:
        has_margins = hasattr(self.model, "decision_function")
        return self.model.decision_function(frame) if has_margins else None

    @property
    def threshold(self) -> Any:
        """That of scikit-learn's two classifiers with a threshold, or of `TwoStepClassifier`."""
        names = ("best_threshold_", "threshold_", "threshold")
        return next(
            (getattr(self.model, name) for name in names if hasattr(self.model, name)), None
        )

    def linear_index(self) -> LinearIndex | None:
        model = getattr(self.model, "estimator_", self.model)
        slopes, intercept = (getattr(model, name, None) for name in ("coef_", "intercept_"))
        if slopes is None or intercept is None or hasattr(slopes, "toarray"):
            return None
        if np.size(intercept) != 1 or np.size(slopes) != getattr(self.model, "n_features_in_", 0):
            return None
        return LinearIndex(float(np.ravel(intercept)[0]), np.ravel(slopes))  # type: ignore[arg-type]


class MethodOfMetric(MethodBase):
    """A function that makes a method for each metric."""

    reads_metric = True

    def for_metric(self, metric: Metric) -> MethodBase:
        made = as_method(self.declared(metric))
        if isinstance(made, MethodOfMetric):
            raise SpecificationError("a function of the metric must return a method, with fit.")
        return made

    def bind(self, truth: Truth, metric: Metric, n: int) -> tuple[Learner, RuleBase]:
        return self.for_metric(metric).bind(truth, metric, n)


@dataclass(frozen=True)
class MethodLearner(Learner):
    """A whole method on all the rows. `metric` is None if its fit does not read one."""

    method: UserMethod
    metric: Metric | None
    n_train: int

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return OWN, self.method, self.metric

    def fit(self, draw: Draw, points: int) -> Fitted:
        if not 0 < np.count_nonzero(draw.labels) < draw.n:
            raise OneClassError("the training rows hold a single class")
        data, stream = draw.labelled(slice(None)), draw.stream(Purpose.ESTIMATOR)
        with stream.seeded():
            fit = self.method.train(as_frame(data), self.metric, stream)
        return FittedMethod(draw, points, fit, data, stream)

    def load_libraries(self) -> None:
        if hasattr(self.method.declared, "load_libraries"):
            self.method.declared.load_libraries()


def as_method(candidate: Any) -> MethodBase:
    """A method of any of the four forms, in its adapter."""
    if isinstance(candidate, TwoStep):
        return TwoStepMethod(candidate)
    if isinstance(candidate, type):
        raise SpecificationError(f"give an instance of the method: {candidate.__name__}().")
    if is_built_in(candidate, EstimatorBase):
        raise SpecificationError(
            f"{type(candidate).__name__} gives probabilities, and a method gives labels. List it "
            "under estimators, or wrap it in km.TwoStep."
        )
    if not callable(getattr(candidate, "fit", None)):
        if callable(candidate):
            return MethodOfMetric(candidate)
        raise SpecificationError(
            "a method is a km.TwoStep, a scikit-learn classifier, an object with fit(frame, *, "
            f"metric, rng), or a function of the metric that returns one, not {candidate!r}."
        )
    taken = list(inspect.signature(candidate.fit).parameters)
    if {"metric", "rng"} & {*taken} or (len(taken) == 1 and not hasattr(candidate, "get_params")):
        return UserMethod(candidate)
    if not hasattr(candidate, "predict"):
        raise SpecificationError(f"{type(candidate).__name__} has fit(X, y), but no predict(X).")
    return ScikitMethod(candidate)
