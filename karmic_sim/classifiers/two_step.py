"""The two-step classifier on a data frame: a model from some rows, a threshold from the rest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.classifiers.procedure import HeldOut
from karmic_sim.classifiers.splits import (
    checked_cv,
    frame_groups,
    indicator_groups,
    random_split,
)
from karmic_sim.classifiers.tuning import Tuning
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.errors import DataError, SpecificationError
from karmic_sim.estimators.scikit import ScikitLearn
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, without
from karmic_sim.formulas.formula import Formula
from karmic_sim.formulas.response import Response, read_response
from karmic_sim.metrics.registry import MetricLike, metric
from karmic_sim.streams import Stream
from karmic_sim.thresholds.rules import Oracle, RuleBase, RuleLike, threshold_rule
from karmic_sim.validation import number_between

if TYPE_CHECKING:
    import pandas as pd


class _FrameRows(NamedTuple):
    """The usable rows of a frame, whose response is in `response_column`."""

    data: pd.DataFrame
    labels: np.ndarray
    kept: np.ndarray
    response: Response
    response_column: str
    groups: Iterable[np.ndarray]

    def labelled(self, which: Any) -> pd.DataFrame:
        return self.data.iloc[which]

    def features(self, which: Any) -> pd.DataFrame:
        return without(self.data.iloc[which], self.response_column)

    def frame(self, which: Any) -> pd.DataFrame:
        return self.features(which)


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

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.TwoStep(km.GLM("y ~ x"), "f1").fit(frame, rng=0)
    >>> round(fit.threshold, 1)  # Half of the best F1, which is 0.76.
    0.4
    """

    estimator: EstimatorLike
    metric: MetricLike = "f1"
    _: KW_ONLY
    threshold_rule: RuleLike | None = None
    split: float = 0.5
    response: str | None = None
    cv: Any = None

    def __post_init__(self) -> None:
        estimator = as_estimator(self.estimator)
        response = None if self.response is None else str(self.response)
        formula = estimator.parsed_formula()
        if formula is not None and response not in (None, formula.response):
            raise SpecificationError(
                f"response={response!r} disagrees with the formula {formula.text!r}. Name the "
                "response in the formula alone, as in km.GLM('`my label` ~ .')."
            )
        if isinstance(estimator, ScikitLearn) and response is not None:
            estimator = replace(estimator, response=response)
        checked = {
            "estimator": estimator.declared,
            "metric": metric(self.metric),
            "threshold_rule": rule_for_real_data(self.threshold_rule, self.cv).declared,
            "split": number_between("split", self.split, 0, 1),
            "response": response,
            "cv": checked_cv(self.cv),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def fit(
        self, frame: pd.DataFrame, *, rng: int | np.random.Generator | None = None
    ) -> TwoStepFit:
        """Split at random within each class, fit, and tune. `rng` is a seed or a generator.

        The model is not fitted again on all the rows: that would change its scores, and the
        threshold was chosen for these. It warns if miscalibrated scores mislead bisection.
        """
        rng = np.random.default_rng(rng)
        estimator, rule = as_estimator(self.estimator), threshold_rule(self.threshold_rule)
        formula = estimator.parsed_formula()
        rows = self._labelled_rows(frame) if formula is None else _complete_rows(formula, frame)
        split = random_split(rows.labels, self.split, rng, rows.groups)
        # The estimator has a stream of its own, so that how much it draws changes nothing else.
        stream = Stream(partial(np.random.default_rng, rng.integers(2**63)))
        try:
            held_out = HeldOut(estimator, rows, split, stream)
            tuning = Tuning(held_out, rule, metric(self.metric), rng)
        except DataError as error:
            raise type(error)(
                f"with split={self.split:g}, the model gets {len(rows.labels[split.fitting]):,} of "
                f"{len(rows.labels):,} rows, and {error}"
            ) from error
        tuning.warn_if_misled()
        return TwoStepFit(
            held_out.fit.declared,
            tuning,
            rows.response,
            tuning_rows=np.flatnonzero(rows.kept)[split.tuning],
            n_dropped=len(frame) - len(rows.labels),
            description=repr(getattr(self.estimator, "model", self.estimator)),
        )

    def _labelled_rows(self, frame: pd.DataFrame) -> _FrameRows:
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
        return _FrameRows(labelled, labels, kept, response, column, frame_groups(features))


def rule_for_real_data(specification: Any, cv: Any = None) -> RuleBase:
    """The threshold rule, unless it needs to know the true law."""
    if specification is None:
        specification = "bisection" if cv is None else "smooth"
    rule = threshold_rule(specification)
    if isinstance(rule, Oracle):
        raise SpecificationError("the 'oracle' rule needs the true law, so it is for studies only.")
    return rule


def _complete_rows(formula: Formula, frame: pd.DataFrame) -> _FrameRows:
    data = formula.model_data(frame)
    kept = np.ones(len(frame), dtype=bool) if data.kept is None else data.kept
    complete = frame.loc[kept]
    groups = chain(data.encoder.categories(complete), indicator_groups(data.matrix))
    return _FrameRows(complete, data.labels, kept, data.response, formula.response, groups)
