"""The two-step classifier as a scikit-learn estimator. It needs the `sklearn` extra."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from karmic_sim.classifiers.procedure import HeldOut
from karmic_sim.classifiers.splits import frame_groups, random_split
from karmic_sim.classifiers.tuning import Tuning
from karmic_sim.classifiers.two_step import rule_for_real_data
from karmic_sim.errors import DataError
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.scikit import ScikitLearn, positive_probability, seeded_copy
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.estimators.user_fit import checked_scores
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.response import one_class
from karmic_sim.items import Adapter
from karmic_sim.metrics.registry import MetricLike, metric
from karmic_sim.streams import Stream
from karmic_sim.thresholds.rules import RuleLike
from karmic_sim.validation import number_between

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
    from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "karmic_sim.sklearn needs scikit-learn 1.6 or later: pip install 'karmic-sim[sklearn]'."
    ) from error

__all__ = ["TwoStepClassifier"]


class TwoStepClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fit `estimator` on a share of the rows, and choose the metric's threshold on the others.

    It has no `predict_proba`, because scikit-learn requires `predict` to be the likelier class
    under that method. The probabilities are `decision_function(X) + threshold_`.

    Parameters
    ----------
    estimator
        A classifier with `predict_proba`, or an estimator such as `karmic_sim.GLM`.
    metric, threshold_rule, split
        As for `karmic_sim.TwoStep`.
    random_state
        Seeds the split, and every `random_state` of the estimator that is None.

    Attributes
    ----------
    estimator_
        The fitted copy, exactly as it scored the tuning rows. It saw the classes as 0 and 1.
    threshold_
        The probability of `classes_[1]` above which that class is predicted.
    classes_
        The two labels, sorted.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from karmic_sim.sklearn import TwoStepClassifier
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> tuned = TwoStepClassifier(LogisticRegression(), "f1", random_state=0).fit(X, y)
    >>> round(tuned.threshold_, 1)  # Half of the best F1, which is 0.76.
    0.4
    """

    def __init__(
        self,
        estimator: EstimatorLike,
        metric: MetricLike = "f1",
        *,
        threshold_rule: RuleLike = "bisection",
        split: float = 0.5,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.threshold_rule = threshold_rule
        self.split = split
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> TwoStepClassifier:
        """Split at random within each class, fit, and tune. X reaches the estimator as it is."""
        estimator = as_estimator(self.estimator)
        goal, rule = metric(self.metric), rule_for_real_data(self.threshold_rule)
        share = number_between("split", self.split, 0, 1)
        rng = _generator(self.random_state)
        validate_data(self, X, y, skip_check_array=True)
        X, y = indexable(X, column_or_1d(y, warn=True))
        if not hasattr(X, "shape") and not isinstance(X, list):
            X = np.asarray(X)
        classes, labels = _two_classes(y)

        split = random_split(
            labels, share, rng, frame_groups(X) if isinstance(X, pd.DataFrame) else ()
        )
        held_out = HeldOut(_OnArrays(estimator), _ArrayRows(X, labels), split, Stream(lambda: rng))
        tuning = Tuning(held_out, rule, goal, rng)
        tuning.warn_if_misled()
        self._fit, self.estimator_ = held_out.fit, held_out.fit.declared
        self.threshold_, self.classes_ = tuning.threshold, classes
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The probability of `classes_[1]`, less the threshold."""
        check_is_fitted(self, "threshold_")
        scores = self._fit.predict(X)
        if np.isnan(scores).any():
            raise DataError("the model gives NaN for some rows: X has missing values.")
        return scores - self.threshold_

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            for name in ("sparse", "allow_nan", "positive_only", "string", "categorical"):
                setattr(tags.input_tags, name, getattr(inner, name))
        return tags


class _ArrayRows(NamedTuple):
    """X in any form that scikit-learn can index."""

    X: Any
    labels: np.ndarray

    def labelled(self, which: Any) -> tuple[Any, np.ndarray]:
        return self.features(which), self.labels[which].astype(np.int64)

    def features(self, which: Any) -> Any:
        return _safe_indexing(self.X, which)

    def frame(self, which: Any) -> pd.DataFrame | None:
        return self.features(which) if isinstance(self.X, pd.DataFrame) else None


class _OnArrays(Adapter, EstimatorBase):
    """Gives a classifier X as it is, and any other estimator a frame."""

    def train(self, data: Any, stream: Stream) -> FitBase:
        (X, y), estimator = data, self.declared
        if isinstance(estimator, ScikitLearn):
            model = seeded_copy(estimator.model, stream.generator())
            model.fit(X, y)
            return _ClassifierFit(model)
        formula, frame = estimator.parsed_formula(), _frame(X)
        response = formula.response if formula else RESPONSE
        if response in frame:
            raise DataError(f"X has a column {response!r}, which is the model's name for y.")
        frame.insert(0, response, y)
        return _FrameFit(estimator.train(frame, stream).declared)


class _ClassifierFit(Adapter, FitBase):
    def predict(self, frame: Any) -> np.ndarray:
        scores = positive_probability(self.declared, frame)
        return checked_scores(scores, len(scores))


class _FrameFit(Adapter, FitBase):
    def predict(self, frame: Any) -> np.ndarray:
        frame = _frame(frame)
        return checked_scores(self.declared.predict(frame), len(frame))


def _generator(random_state: Any) -> np.random.Generator:
    """As everywhere in scikit-learn, None draws from NumPy's global state."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _two_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = type_of_target(y, input_name="y", raise_unknown=True)
    if kind != "binary":
        raise DataError(f"Only binary classification is supported. The target is {kind}.")
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise one_class("y", classes.tolist()[0]) if len(y) else DataError("the data have no rows.")
    return classes, codes == 1


def _frame(X: Any) -> pd.DataFrame:
    """A copy as a data frame. Unnamed columns are x1, x2, …, as in a study."""
    if isinstance(X, pd.DataFrame):
        return X.copy()
    return pd.DataFrame(X).rename(columns=lambda at: f"x{at + 1}")
