"""The two steps, for a study, for `TwoStep` and for `TwoStepClassifier` alike."""

from functools import partial
from typing import Any, Protocol

import numpy as np

from karmic_sim.classifiers.splits import Split
from karmic_sim.errors import DataError, OneClassError
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.metrics.base import Metric
from karmic_sim.sharing import shared
from karmic_sim.streams import Stream
from karmic_sim.thresholds.rules import RuleBase
from karmic_sim.thresholds.sample import ScoredSample


class Rows(Protocol):
    """Labelled data, of which the procedure takes parts."""

    @property
    def labels(self) -> np.ndarray: ...

    def labelled(self, which: Any) -> Any:
        """Some rows with their response, as the estimator takes them."""

    def features(self, which: Any) -> Any:
        """Some rows without it, as the fit takes them."""

    def frame(self, which: Any) -> Any:
        """The same as a DataFrame, for a rule; None if they have no such form."""


class HeldOut:
    """A model that is fitted to one part of the rows, and its scores on the other."""

    def __init__(self, estimator: EstimatorBase, rows: Rows, split: Split, stream: Stream) -> None:
        self.rows, self.split = rows, split
        labels = rows.labels[split.fitting]
        self.n_fitted = len(labels)
        if not 0 < np.count_nonzero(labels) < len(labels):
            raise OneClassError("the training rows hold a single class")
        self.fit = estimator.train(rows.labelled(split.fitting), stream)

    @shared
    def sample(self, stream: Stream) -> ScoredSample:
        """The tuning rows, scored and sorted once for every rule and metric."""
        rows, tuning = self.rows, self.split.tuning
        scores, frame = self.fit.predict(rows.features(tuning)), partial(rows.frame, tuning)
        sample = ScoredSample(scores, rows.labels[tuning], features=frame, stream=stream)
        if sample.has_nan:
            raise DataError(
                f"the model predicts NaN for {np.isnan(scores).sum():,} of {len(scores):,} tuning "
                "rows. Drop or fill in any rows with missing features."
            )
        if not 0 < sample.positives < sample.size:
            raise OneClassError("the tuning rows hold a single class")
        return sample

    def threshold(self, rule: RuleBase, metric: Metric, stream: Stream) -> float:
        sample: Any = self.sample(stream) if rule.reads_sample else None
        return rule.choose(sample, metric)
