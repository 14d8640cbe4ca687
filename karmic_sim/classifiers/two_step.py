"""The two-step classifier on a data frame: a model from some rows, a threshold from the rest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.classifiers.splits import fitting_rows, frame_groups, indicator_groups
from karmic_sim.classifiers.tuning import Tuning
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.errors import DataError, SpecificationError
from karmic_sim.estimators.scikit import ScikitLearn, as_estimator
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, without
from karmic_sim.formulas.formula import Formula, formula_of
from karmic_sim.formulas.response import Response, read_response
from karmic_sim.metrics.registry import metric
from karmic_sim.thresholds.rules import Oracle, ThresholdRule, threshold_rule
from karmic_sim.validation import number_between

if TYPE_CHECKING:
    import pandas as pd


class _Rows(NamedTuple):
    """The usable rows, as the estimator takes them."""

    frame: pd.DataFrame
    labels: np.ndarray
    kept: np.ndarray
    response: Response
    response_column: str
    groups: Iterable[np.ndarray]


@dataclass(frozen=True)
class TwoStep:
    """Fit P(Y=1 | x) on a share of the rows, and choose the metric's threshold on the others.

    Parameters
    ----------
    estimator
        One of this package's, your own with `fit(frame, *, rng=None)`, or any classifier with
        scikit-learn's `fit(X, y)` and `predict_proba(X)`.
    metric
        A name, an expression or a function, as for `metric`.
    threshold_rule
        "bisection", "empirical", a number, or an object with `choose(sample, metric)`.
    split
        The share of each class that the model is fitted on.
    response
        The column of labels, for an estimator without a formula; "y" by default.
    """

    estimator: Any
    metric: Any = "f1"
    _: KW_ONLY
    threshold_rule: Any = "bisection"
    split: float = 0.5
    response: str | None = None

    def __post_init__(self) -> None:
        estimator = as_estimator(self.estimator)
        response = None if self.response is None else str(self.response)
        formula = formula_of(estimator)
        if formula is not None and response not in (None, formula.response):
            raise SpecificationError(
                f"response={response!r} disagrees with the formula {formula.text!r}. Name the "
                "response in the formula alone, as in km.GLM('`my label` ~ .')."
            )
        if isinstance(estimator, ScikitLearn) and response is not None:
            estimator = replace(estimator, response=response)
        checked = {
            "estimator": estimator,
            "metric": metric(self.metric),
            "threshold_rule": rule_for_real_data(self.threshold_rule),
            "split": number_between("split", self.split, 0, 1),
            "response": response,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> TwoStepFit:
        """Split at random within each class, fit, and tune. `rng` is a seed or a generator.

        The model is not fitted again on all the rows: that would change its scores, and the
        threshold was chosen for these. It warns if miscalibrated scores mislead bisection.
        """
        rng = np.random.default_rng(rng)
        formula = formula_of(self.estimator)
        rows = self._labelled_rows(frame) if formula is None else _complete_rows(formula, frame)
        fitting = fitting_rows(rows.labels, self.split, rng, rows.groups)
        n_fitted = int(fitting.sum())
        features = without(rows.frame.loc[~fitting], rows.response_column)
        try:
            model = self.estimator.fit(rows.frame.loc[fitting], rng=_child(rng))
            if not callable(getattr(model, "predict", None)):
                raise SpecificationError(
                    f"{type(self.estimator).__name__}.fit must return an object with "
                    f"predict(frame), not {model!r}."
                )
            scores = model.predict(features.copy())
        except DataError as error:
            raise type(error)(
                f"with split={self.split:g}, the model gets {n_fitted:,} of {len(fitting):,} rows, "
                f"and {error}"
            ) from error
        tuning = Tuning(
            scores,
            rows.labels[~fitting],
            self.threshold_rule,
            self.metric,
            n_fitted=n_fitted,
            rng=rng,
            features=features,
        )
        tuning.warn_if_misled()
        return TwoStepFit(
            model,
            tuning,
            rows.response,
            tuning_rows=np.flatnonzero(rows.kept)[~fitting],
            n_dropped=len(frame) - len(fitting),
            description=repr(getattr(self.estimator, "model", self.estimator)),
        )

    def _labelled_rows(self, frame: pd.DataFrame) -> _Rows:
        # A user's estimator sees what it would in a study, so that one class serves for both.
        column = self.estimator.response if isinstance(self.estimator, ScikitLearn) else RESPONSE
        name = column if self.response is None else self.response
        if name not in names_of(frame):
            raise DataError(
                f"there is no column {name!r}. Name the column of labels with response=."
            )
        response, labels, kept = read_response(name, frame)
        features = without(frame.loc[kept], name)
        if column in names_of(features):
            raise DataError(
                f"your own estimator gets the response as {column!r}: rename that feature."
            )
        labelled = features.copy()
        labelled.insert(0, column, labels.astype(np.int64))
        return _Rows(labelled, labels, kept, response, column, frame_groups(features))


def rule_for_real_data(specification: Any) -> ThresholdRule:
    """The threshold rule, unless it needs to know the true law."""
    rule = threshold_rule(specification)
    if isinstance(rule, Oracle):
        raise SpecificationError("the 'oracle' rule needs the true law, so it is for studies only.")
    return rule


def _complete_rows(formula: Formula, frame: pd.DataFrame) -> _Rows:
    design = formula.model_data(frame)
    kept = np.ones(len(frame), dtype=bool) if design.kept is None else design.kept
    complete = frame.loc[kept]
    groups = chain(design.encoder.categories(complete), indicator_groups(design.matrix))
    return _Rows(complete, design.labels, kept, design.response, formula.response, groups)


def _child(rng: np.random.Generator) -> np.random.Generator:
    """A stream of the estimator's own, so that how much it draws changes nothing else."""
    return np.random.default_rng(rng.integers(2**63))
