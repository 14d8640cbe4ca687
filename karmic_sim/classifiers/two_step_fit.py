"""A fitted two-step classifier."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import default_label
from karmic_sim.classifiers.rules import Empirical
from karmic_sim.classifiers.tuning import Tuning
from karmic_sim.estimators.summary import Summary
from karmic_sim.formulas.response import Response
from karmic_sim.formulas.values import is_logical

if TYPE_CHECKING:
    import pandas as pd

_CHANCE = "The scores rank no better than chance, as far as these rows show: see the AUC's limits."
_BACKWARDS = (
    "The scores rank backwards: the positive rows have the lower ones. Check that the model and "
    "the data mean the same class by each label."
)


@dataclass(repr=False, eq=False)
class TwoStepFit:
    """The result of `TwoStep.fit`: predict the positive class where the score passes `threshold`.

    Attributes
    ----------
    model
        The estimator's fit: to its share of the rows, or with `cv` to all of them.
    response
        The response's name and its two levels, the positive one second.
    tuning_rows
        The positions in the data of the rows that chose the threshold.
    n_dropped
        How many rows were left out for missing values.
    """

    model: Any
    _scores: Callable[[Any], np.ndarray]
    tuning: Tuning
    response: Response
    tuning_rows: np.ndarray
    n_dropped: int
    description: str

    @property
    def threshold(self) -> float:
        """The score above which a row is predicted positive."""
        return self.tuning.threshold

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        """The probability of the positive class, one number a row."""
        if not self.tuning.probabilities:
            raise SpecificationError("the model gives no probabilities: use scores(frame).")
        return self.scores(frame)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """What `threshold` cuts: that probability, or else the model's decision function."""
        return self._scores(frame)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Labels as the data spelled them, and a missing value where the score is missing."""
        scores = self.scores(frame)
        labels = self.response.spell(scores > self.threshold)
        if not (missing := np.isnan(scores)).any():
            return labels
        if labels.dtype == object or is_logical(self.response.levels):
            return np.where(missing, np.array(None), labels.astype(object))
        return np.where(missing, np.nan, labels)

    def summary(self) -> Summary:
        """The threshold, the metric, the usual rates and the AUC, with 95% limits in `.table`."""
        import pandas as pd

        tuning = self.tuning
        rows = {"threshold": tuning.threshold_estimate} | tuning.estimates
        table = pd.DataFrame(list(rows.values()), index=list(rows))
        facts = {
            "Model": " ".join(self.description.split()),
            "Response": str(self.response),
            "Positive class": repr(self.response.levels[1]),
            "Rule": default_label(tuning.rule),
            "Rows": self._rows(),
            "Calibration": str(tuning.calibration) if tuning.probabilities else "not probabilities",
        }
        drawn = "tuning rows" if tuning.groups is None else f"{tuning.groups.max() + 1:,} groups"
        notes = [
            f"low and high are 95% limits: the threshold's from {len(tuning.bootstrap):,} "
            f"bootstrap resamples of the {drawn}, the AUC's from DeLong's variance, and the rest "
            "from a Bayesian bootstrap. They hold the "
            f"{'scores' if tuning.n_folds else 'fitted model'} fixed, so they leave out the "
            "model's own error and any miscalibration."
        ]
        if tuning.rule.reads_sample:
            notes[0] += (
                f" {tuning.metric.name} is measured on the rows that chose the threshold, which "
                "flatters it: report it from new rows."
            )
        if isinstance(tuning.rule, Empirical):
            notes.append("The bootstrap is only a rough guide to the error of a best cut.")
        if guarantee := tuning.guarantee:
            facts |= guarantee.facts()
            notes.append("The constraint's limit is Clopper and Pearson's, which is more cautious.")
        elif tuning.rule.reads_sample and not tuning.metric.has_gradient:
            notes.append(
                "A constraint in this metric has no guarantee: new rows will miss it about half of "
                "the time. For one that holds with some confidence, use km.constrained."
            )
        if diagnosis := tuning.diagnosis():
            notes.insert(0, diagnosis)
        if rows["auc"].high < 0.5:
            notes.insert(0, _BACKWARDS)
        elif rows["auc"].low <= 0.5:
            notes.insert(0, _CHANCE)
        return Summary(f"Two-step classifier for {tuning.metric.name}", facts, table, tuple(notes))

    def _rows(self) -> str:
        tuning = self.tuning
        fitted = f"{tuning.n_fitted:,} to fit" if tuning.n_fitted else "none to fit (prefit)"
        weighted = "" if tuning.weights is None else " with weights"
        folds = f" in {tuning.n_folds:,} folds" if tuning.n_folds else ""
        return (
            f"{fitted}, {len(tuning.labels):,} to tune{weighted}{folds} "
            f"({tuning.labels.sum():,} positive), {self.n_dropped:,} dropped for missing values"
        )

    def __repr__(self) -> str:
        return (
            f"<Two-step classifier for {self.tuning.metric.name}: {self.response.name} = "
            f"{self.response.levels[1]!r} where the score is above {self.threshold:.4g}>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
