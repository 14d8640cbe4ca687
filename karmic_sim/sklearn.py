"""The two-step classifier as a scikit-learn estimator. It needs the `sklearn` extra."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from karmic_sim.base.errors import DataError, unknown
from karmic_sim.base.items import Adapter
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.frame_rows import Positive
from karmic_sim.classifiers.procedure import CrossFitted, HeldOut, Prefitted, Procedure
from karmic_sim.classifiers.rules import RuleLike
from karmic_sim.classifiers.splits import (
    AUTO,
    HALF,
    PREFIT,
    checked_groups,
    folds_or_share,
    frame_groups,
    make_folds,
    random_split,
)
from karmic_sim.classifiers.tuning import Tuning, checked_rule, favours_a_class
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.estimators.base import Fit
from karmic_sim.estimators.glm.model import GLM
from karmic_sim.estimators.scores import only_ranks, prefit_scores, require_fitted, scores_of
from karmic_sim.estimators.summary import Summary
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.formulas.response import case_weights
from karmic_sim.metrics.registry import MetricLike, metric

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
    from sklearn.utils import check_random_state, get_tags, indexable
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted, validate_data

    from karmic_sim.classifiers.array_rows import (
        ArrayRows,
        OnArrays,
        checked_weights,
        named_frame,
        read_labels,
        weights_argument,
    )
except ImportError as error:
    raise ImportError(
        "karmic_sim.sklearn needs scikit-learn 1.6 or later: pip install 'karmic-sim[sklearn]'."
    ) from error

__all__ = ["TwoStepClassifier"]


class TwoStepClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fit `estimator`, and choose the metric's threshold on scores that it did not fit.

    It takes the place of `TunedThresholdClassifierCV`.

    Parameters
    ----------
    estimator
        A classifier with `predict_proba` or `decision_function`, or an estimator such as
        `karmic_sim.GLM`.
    metric, threshold_rule, split, cv
        As for `karmic_sim.TwoStep`.
    pos_label
        The positive class. Numbers, bools and pairs such as yes/no need none.
    random_state
        Seeds the split, and every `random_state` of the estimator or splitter that is None.
        With None, each fit differs.
    n_jobs
        How many folds are fitted at once, as in scikit-learn. It changes no result.

    Attributes
    ----------
    estimator_
        The fitted copy. It saw the labels of y, or if it refuses them, 1 for `pos_label_` and 0.
    threshold_, best_threshold_
        The score of `pos_label_` above which that class is predicted.
    best_score_
        The metric at that threshold, on the tuning rows.
    classes_, pos_label_
        The two labels, sorted, and the positive one.
    result_
        What `TwoStep.fit` would return.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from karmic_sim.sklearn import TwoStepClassifier
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> tuned = TwoStepClassifier(LogisticRegression(), "f1").fit(X, y)
    >>> round(tuned.threshold_, 1)  # Half of the best F1, which is 0.76.
    0.4
    """

    # The threshold always follows the weights. The estimator gets them if it asks for them.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: EstimatorLike | Fit,
        metric: MetricLike = "f1",
        *,
        threshold_rule: RuleLike | None = None,
        split: float | None = None,
        cv: Any = AUTO,
        pos_label: Any = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.threshold_rule = threshold_rule
        self.split = split
        self.cv = cv
        self.pos_label = pos_label
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Split, fit, and tune. X reaches the estimator as it is.

        `sample_weight` weights the metric and the estimator's fit, `groups` go to the splitter,
        and other `params` to the estimator. Under metadata routing, each gets what it requests.
        """
        cv, share = folds_or_share(self.cv, self.split)
        goal, rng = metric(self.metric), _generator(self.random_state)
        rule = checked_rule(self.threshold_rule, goal, self.estimator)
        validate_data(self, X, y, skip_check_array=True)
        positive = Positive(self.pos_label, "pos_label", favours_a_class(rule, goal))
        classes, response, labels = read_labels(y, positive)
        X = _as_rows(indexable(X, labels)[0])
        if (weights := checked_weights(params.get("sample_weight"), labels)) is not None:
            params["sample_weight"] = weights
        elif isinstance(self.estimator, GLM) and self.estimator.weights:
            weights = checked_weights(case_weights(self.estimator.weights, named_frame(X)), labels)
        groups = checked_groups(params.get("groups"), cv, len(labels))
        for_estimator, for_splitter = self._routed(cv, params)
        rows = ArrayRows(X, labels, response, for_estimator)

        procedure = self._first_step(cv, share, rows, weights, for_splitter, rng)
        ranks = only_ranks(self.estimator)
        tuning = Tuning(procedure, rule, goal, rng, groups=groups, probabilities=not ranks)
        self.estimator_, self.classes_ = procedure.fit.model, classes  # type: ignore[attr-defined]
        self.pos_label_ = response.levels[1]
        self.threshold_ = self.best_threshold_ = tuning.threshold
        self.best_score_ = tuning.utility(tuning.threshold)
        self.result_ = TwoStepFit(
            self.estimator_,
            procedure.fit.predict,
            tuning,
            response,
            tuning_rows=np.arange(len(labels))[procedure.tuning],
            n_dropped=0,
            description=repr(self.estimator),
        )
        return self

    def _first_step(
        self,
        cv: Any,
        share: float | None,
        rows: ArrayRows,
        weights: np.ndarray | None,
        for_splitter: dict[str, Any],
        rng: np.random.Generator,
    ) -> Procedure:
        model, levels = self.estimator, rows.response.levels
        if cv == PREFIT:
            require_fitted(model)
            if hasattr(model, "feature_names_in_") and isinstance(rows.X, pd.DataFrame):
                return Prefitted(prefit_scores(model, levels, rows.X), rows, weights)
            inputs = None if hasattr(model, "classes_") else named_frame
            return Prefitted(scores_of(model, levels, inputs), rows, weights)
        estimator = OnArrays(as_estimator(model))
        categories = frame_groups(rows.X) if isinstance(rows.X, pd.DataFrame) else ()
        if share is not None:
            split = random_split(rows.labels, share, rng, categories)
            return HeldOut(estimator, rows, split, Stream(lambda: rng), weights)
        folds = make_folds(cv, rows.labels, rng, categories, rows.X, **for_splitter)
        # Every fit starts from one state, so that their order and their processes do not matter.
        stream = Stream(partial(copy.deepcopy, copy.deepcopy(rng)))
        return CrossFitted(estimator, rows, lambda: folds, stream, weights, self._map)

    def _map(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return Parallel(self.n_jobs)(map(delayed(function), *arguments))

    def _routed(self, cv: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata for the estimator's `fit`, and that for the splitter."""
        model, routing = self.estimator, get_config()["enable_metadata_routing"]
        for_splitter = {"groups": params["groups"]} if "groups" in params else {}
        given = {name: value for name, value in params.items() if name != "groups"}
        if routing and params:
            routed = process_routing(self, "fit", **params)
            for_splitter = dict(routed["splitter"]["split"]) if "splitter" in routed else {}
            if "estimator" in routed:
                if "sample_weight" in routed["estimator"]["fit"]:
                    weights_argument(model)  # It refuses weights that would pass a resampler.
                return dict(routed["estimator"]["fit"]), for_splitter
        weights = given.pop("sample_weight", None)
        if weights is not None and cv != PREFIT:
            if name := weights_argument(model):
                given[name] = weights
            else:
                warnings.warn(
                    f"{type(model).__name__} takes no sample_weight, so the weights count only in "
                    "the choice of the threshold.",
                    stacklevel=3,
                )
        return given, for_splitter

    def get_metadata_routing(self) -> MetadataRouter:
        """Where the metadata of `fit` go."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        is_prefit = isinstance(self.cv, str) and self.cv == PREFIT
        if isinstance(self.estimator, BaseEstimator) and not is_prefit:
            to_fit = MethodMapping().add(caller="fit", callee="fit")
            router.add(estimator=self.estimator, method_mapping=to_fit)
        if hasattr(self.cv, "get_metadata_routing"):
            to_split = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=to_split)
        return router

    def decision_function(self, X: Any) -> np.ndarray:
        """The score less the threshold, with the sign that is positive for `classes_[1]`."""
        margins = self._scores(X) - self.threshold_
        return margins if self.pos_label_ == self.classes_[1] else -margins

    @available_if(lambda self: not only_ranks(self.estimator))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The model's probabilities, a column for each of `classes_`. The threshold moves none."""
        scores = self._scores(X)
        both = np.column_stack([1 - scores, scores])
        return both if self.pos_label_ == self.classes_[1] else both[:, ::-1]

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        is_second = (self._scores(X) > self.threshold_) == (self.pos_label_ == self.classes_[1])
        return self.classes_[is_second.astype(int)]

    def summary(self) -> Summary:
        """The positive class, the threshold and the metric with limits, and the calibration."""
        check_is_fitted(self, "result_")
        return self.result_.summary()

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "result_")
        if len(getattr(X, "shape", ())) != 1:  # A lone column is left for the estimator to judge.
            validate_data(self, X, reset=False, skip_check_array=True)
        scores = self.result_.scores(_as_rows(X))
        if np.isnan(scores).any():
            raise DataError("the model gives NaN for some rows: X has missing values.")
        return scores

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, among them the fields of an estimator such as `GLM`."""
        params = super().get_params(deep)
        if deep and _has_fields(self.estimator):
            fields = Adapter(self.estimator).parameters()
            params |= {f"estimator__{name}": value for name, value in fields.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters. An estimator such as `GLM` is replaced by a changed copy."""
        estimator = params.get("estimator", self.estimator)
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and _has_fields(estimator):
            changes = {name.removeprefix("estimator__"): params.pop(name) for name in nested}
            known = Adapter(estimator).parameters()
            for name in changes.keys() - known.keys():
                raise unknown(f"parameter of {type(estimator).__name__}", name, known)
            params["estimator"] = Adapter(estimator).with_parameters(changes).declared
        return super().set_params(**params)

    def _as_keyed(self) -> Self:
        """Keys state `cv` and `split`, not `n_jobs`. Bisection without folds is the rule None."""
        keyed, (cv, share) = copy.copy(self), folds_or_share(self.cv, self.split)
        keyed.cv, keyed.split = cv, share or HALF
        del keyed.n_jobs
        if cv is None and self.threshold_rule in (None, "bisection"):
            keyed.threshold_rule = None if self.threshold_rule else "smooth"
        return keyed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            for name in ("sparse", "allow_nan", "positive_only", "string", "categorical"):
                setattr(tags.input_tags, name, getattr(inner, name))
        return tags


def _as_rows(X: Any) -> Any:
    return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)


def _has_fields(estimator: Any) -> bool:
    return dataclasses.is_dataclass(estimator) and not hasattr(estimator, "get_params")


def _generator(random_state: Any) -> np.random.Generator:
    """As everywhere in scikit-learn, None draws from NumPy's global state."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
