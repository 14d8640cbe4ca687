"""The two-step classifier on a data frame: a model, and a threshold from held-out scores."""

from __future__ import annotations

import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.frame_rows import (
    FrameRows,
    Positive,
    as_in_a_study,
    formula_rows,
    plain_rows,
    prefit_rows,
)
from karmic_sim.classifiers.procedure import CrossFitted, HeldOut, Prefitted, Procedure
from karmic_sim.classifiers.rules import RuleLike, threshold_rule
from karmic_sim.classifiers.splits import (
    AUTO,
    HALF,
    PREFIT,
    checked_groups,
    folds_or_share,
    random_split,
)
from karmic_sim.classifiers.tuning import Tuning, checked_rule, favours_a_class
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.estimators.base import Fit, FitBase
from karmic_sim.estimators.scikit import ScikitLearn
from karmic_sim.estimators.scores import (
    Scores,
    is_fitted,
    only_ranks,
    prefit_scores,
    require_fitted,
)
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.estimators.user_fit import UserFit
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, pandas_frame, positions, without
from karmic_sim.metrics.registry import MetricLike, metric

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TwoStep:
    """Fit P(Y=1 | x), and choose the metric's threshold on scores that the model did not fit.

    Parameters
    ----------
    estimator
        One of this package's, your own with `fit(frame, *, rng=None)`, or any classifier with
        scikit-learn's `fit(X, y)` and `predict_proba(X)`. The rules "smooth" and
        "empirical" also take a `decision_function(X)`.
    metric
        A name, an expression or a function, as for `metric`.
    threshold_rule
        "smooth" (the default), "bisection", "empirical", a number, or an object with
        `choose(sample, metric)`.
    split
        In place of folds, the share of each class that the model is fitted on. The rest tune.
    response
        The column of labels, for an estimator without a formula; "y" by default.
    cv
        A number of stratified folds, or a splitter such as scikit-learn's `GroupKFold` or
        `TimeSeriesSplit`: the threshold comes from out-of-fold scores, and the model from all the
        rows. Or "prefit": the model is already fitted, to other rows, and all of these tune.
        The default is 5 unless `split` is given. None is `split=0.5`.
    positive
        The label of the positive class. Numbers, bools and pairs such as yes/no need none.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.TwoStep(km.GLM("y ~ x"), "f1").fit(frame)
    >>> round(fit.threshold, 1)  # Half of the best F1, which is 0.76.
    0.4
    """

    estimator: EstimatorLike | Fit
    metric: MetricLike = "f1"
    _: KW_ONLY
    threshold_rule: RuleLike | None = None
    split: float | None = None
    response: str | None = None
    cv: Any = AUTO
    positive: Any = None

    def __post_init__(self) -> None:
        (cv, split), goal = folds_or_share(self.cv, self.split), metric(self.metric)
        response = None if self.response is None else str(self.response)
        if cv == PREFIT:
            require_fitted(self.estimator)
        else:
            object.__setattr__(self, "estimator", _declared(self.estimator, response))
        rule = checked_rule(self.threshold_rule, goal, self._model).declared
        vars(self).update(metric=goal, threshold_rule=rule, split=split, response=response, cv=cv)

    def _as_keyed(self) -> TwoStep:
        """Keys leave out `cv=None` and a split of a half, and state any folds."""
        keyed = copy.copy(self)
        if self.cv is None:
            vars(keyed).update(cv=AUTO, split=None if self.split == HALF else self.split)
        return keyed

    @property
    def _model(self) -> Any:
        """The estimator as the user gave it."""
        return self.estimator.model if isinstance(self.estimator, ScikitLearn) else self.estimator

    def fit(
        self,
        frame: pd.DataFrame,
        *,
        rng: int | np.random.Generator | None = 0,
        groups: Any = None,
    ) -> TwoStepFit:
        """Split at random within each class, fit, and tune.

        `rng` is a seed, a generator, or None for another split at each call.
        `groups` go to the splitter: one for each row, or the name of their column, which is then
        not a feature. With `split` the model is not fitted again on all the rows. It warns if
        miscalibrated scores mislead bisection.
        """
        frame, rng, not_features = pandas_frame(frame), np.random.default_rng(rng), []
        if isinstance(groups, str):
            [at] = positions([groups], names_of(frame))
            not_features, groups, frame = [groups], frame.iloc[:, at], without(frame, groups)
        rule, goal = threshold_rule(self.threshold_rule), metric(self.metric)
        rows = self._rows(frame, Positive(self.positive, matters=favours_a_class(rule, goal)))
        groups = checked_groups(groups, self.cv, len(frame))
        ranks, kept_groups = only_ranks(self._model), None if groups is None else groups[rows.kept]
        try:
            procedure = self._first_step(rows, frame, groups, rng)
            tuning = Tuning(procedure, rule, goal, rng, groups=kept_groups, probabilities=not ranks)
        except DataError as error:
            if self.split is None:
                raise
            raise type(error)(
                f"with split={self.split:g}, the model gets that share of {len(rows.labels):,} "
                f"rows, and {error}"
            ) from error
        model = self.estimator if self.cv == PREFIT else procedure.fit.declared
        # A user's fit is taken out of its adapter, which holds the training rows.
        scorer = Scores(model) if isinstance(procedure.fit, UserFit) else procedure.fit
        return TwoStepFit(
            model,
            partial(_scores, scorer, [rows.response.name, *not_features]),
            tuning,
            rows.response,
            tuning_rows=np.flatnonzero(rows.kept)[procedure.tuning],
            n_dropped=len(frame) - len(rows.labels),
            description=repr(self._model),
        )

    def _rows(self, frame: pd.DataFrame, positive: Positive) -> FrameRows:
        if self.cv == PREFIT:
            return prefit_rows(self.estimator, frame, self.response, positive)
        estimator = as_estimator(self.estimator)
        if formula := estimator.parsed_formula():
            return formula_rows(formula, frame, positive)
        if isinstance(estimator, ScikitLearn):
            return plain_rows(estimator.response, frame, positive)
        return as_in_a_study(plain_rows(self.response or RESPONSE, frame, positive))

    def _first_step(
        self, rows: FrameRows, frame: pd.DataFrame, groups: Any, rng: np.random.Generator
    ) -> Procedure:
        if self.cv == PREFIT:
            features = rows.features(slice(0))
            return Prefitted(prefit_scores(self.estimator, rows.response.levels, features), rows)
        estimator = as_estimator(self.estimator)
        if self.split is not None:
            split = random_split(rows.labels, self.split, rng, rows.categories)
            return HeldOut(estimator, rows, split, _own_stream(rng), rows.weights)
        folds = rows.folds(self.cv, frame, groups, rng)
        return CrossFitted(estimator, rows, lambda: folds, _own_stream(rng), rows.weights)


def _declared(given: Any, response: str | None) -> Any:
    """The estimator, once it is known to be one and to agree with `response`."""
    if is_fitted(given) and not hasattr(given, "fit"):
        raise SpecificationError(f"{type(given).__name__} is already fitted: say cv='prefit'.")
    estimator = as_estimator(given)
    formula = estimator.parsed_formula()
    if formula is not None and response not in (None, formula.response):
        raise SpecificationError(
            f"response={response!r} disagrees with the formula {formula.text!r}. Name the "
            "response in the formula alone, as in km.GLM('`my label` ~ .')."
        )
    if isinstance(estimator, ScikitLearn) and response is not None:
        estimator = replace(estimator, response=response)
    return estimator.declared


def _own_stream(rng: np.random.Generator) -> Stream:
    """A stream for the estimator alone, so that how much it draws changes nothing else."""
    return Stream(partial(np.random.default_rng, rng.integers(2**63)))


def _scores(fit: FitBase, not_features: list[str], frame: pd.DataFrame) -> np.ndarray:
    return fit.predict(reduce(without, not_features, pandas_frame(frame)))
