"""Whole methods, which take all n rows and return a classifier."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Adapter, Item, is_built_in, nested_parameters
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words, literal
from karmic_sim.base.words import words_of
from karmic_sim.classifiers.rules import RuleBase, threshold_rule
from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.estimators.scikit import seeded_copy, with_params
from karmic_sim.estimators.user_estimator import as_estimator
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.metrics.base import Metric

if TYPE_CHECKING:
    import pandas as pd


class _HasFit(Protocol):
    @property
    def fit(self) -> Callable[..., Any]: ...


MethodLike = _HasFit | Callable[[Metric], _HasFit]


@dataclass(frozen=True)
class Own(RuleBase):
    """The place of the methods among a study's threshold rules."""

    kind: ClassVar[str] = "own"
    reads_metric: ClassVar[bool] = False
    title = "own rule"

    def choose(self, sample: Any, metric: Metric) -> float:
        raise SpecificationError("the rule 'own' is that of a whole method.")


class MethodBase(Adapter):
    """What the grid asks of a method."""

    reads_metric = False
    """Whether the fit depends on the metric."""

    def for_metric(self, metric: Metric) -> MethodBase:
        return self

    def procedure(self) -> str:
        """What the method does with the rows, for a report."""
        return "is given all the rows, and its own predictions decide"


class TwoStepMethod(MethodBase):
    """A `TwoStep`, which is tuned to each of the study's metrics in place of its own."""

    def __init__(self, declared: TwoStep) -> None:
        super().__init__(declared)
        if isinstance(declared.cv, str):
            raise SpecificationError("a study fits its own models, so cv cannot be 'prefit'.")
        if isinstance(declared.cv, list):
            raise SpecificationError("a study draws its own rows, so cv cannot list their folds.")
        if declared.response not in (None, RESPONSE) or declared.positive not in (None, 1):
            raise SpecificationError(
                f"the response of simulated data is {RESPONSE!r}, and 1 is positive: leave out "
                "TwoStep's response and positive."
            )
        self.estimator = as_estimator(declared.estimator)
        self.rule = threshold_rule(declared.threshold_rule)

    def parameters(self) -> dict[str, Any]:
        own = ("split",) if self.declared.cv is None else ("cv",)
        return {name: getattr(self.declared, name) for name in own} | nested_parameters(self._parts)

    def with_parameters(self, changes: Mapping[str, Any]) -> TwoStepMethod:
        parts: Any = {k: part.with_nested(k, changes).declared for k, part in self._parts.items()}
        own = {name: value for name, value in changes.items() if "__" not in name}
        return TwoStepMethod(replace(self.declared, **parts, **own))

    def words(self, varied: Collection[str]) -> Words:
        return words_of(self.estimator, varied)

    def procedure(self) -> str:
        rule, cv = literal(self.rule.title), self.declared.cv
        rows = "all" if cv is not None else f"{100 * self.declared.split:g}% of"
        if not self.rule.reads_sample:
            return f"is given {rows} the rows, and uses {words_of(self.rule).phrase}"
        folds = f"{cv} stratified folds" if isinstance(cv, int) else type(cv).__name__
        scores = "on the rest" if cv is None else f"from the held-out scores of {folds}"
        return f"is fitted to {rows} the rows, and the rule “{rule}” chooses its threshold {scores}"

    @property
    def _parts(self) -> dict[str, Item]:
        return {"estimator": self.estimator, "threshold_rule": self.rule}


class UserMethod(MethodBase):
    """An object with `fit(frame, *, metric, rng)`. Without `metric` one fit serves them all."""

    @property
    def reads_metric(self) -> bool:  # type: ignore[override]
        return self._takes("metric")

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
        return model

    def parameters(self) -> dict[str, Any]:
        has_params = hasattr(self.declared, "set_params")
        return self.declared.get_params() if has_params else super().parameters()

    def with_parameters(self, changes: Mapping[str, Any]) -> Any:
        if not hasattr(self.declared, "set_params"):
            return super().with_parameters(changes)
        return ScikitMethod(with_params(self.declared, changes))


class MethodOfMetric(MethodBase):
    """A function that makes a method for each metric."""

    reads_metric = True

    def for_metric(self, metric: Metric) -> MethodBase:
        made = as_method(self.declared(metric))
        if isinstance(made, MethodOfMetric):
            raise SpecificationError("a function of the metric must return a method, with fit.")
        return made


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
