"""The two steps, for a study, for `TwoStep` and for `TwoStepClassifier` alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from karmic_sim.classifiers.splits import Split
from karmic_sim.errors import DataError, OneClassError
from karmic_sim.estimators.base import EstimatorBase, FitBase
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


class Procedure(ABC):
    """A `fit`, and scores of the rows at `tuning` by models that did not see those rows."""

    rows: Rows
    fit: FitBase
    n_fitted: int
    tuning: slice | np.ndarray

    @abstractmethod
    def _scores(self) -> np.ndarray: ...

    @shared
    def sample(self, stream: Stream) -> ScoredSample:
        """The tuning rows, scored and sorted once for every rule and metric."""
        scores, frame = self._scores(), partial(self.rows.frame, self.tuning)
        sample = ScoredSample(scores, self.rows.labels[self.tuning], features=frame, stream=stream)
        if sample.has_nan:
            raise DataError(
                f"the model predicts NaN for {np.isnan(scores).sum():,} of {len(scores):,} tuning "
                "rows. Drop or fill in any rows with missing features."
            )
        return sample

    def threshold(self, rule: RuleBase, metric: Metric, stream: Stream) -> float:
        sample: Any = self.sample(stream) if rule.reads_sample else None
        if rule.reads_sample and not 0 < sample.positives < sample.size:
            raise OneClassError("the tuning rows hold a single class")
        return rule.choose(sample, metric)


class HeldOut(Procedure):
    """A model that is fitted to one part of the rows, and its scores on the other."""

    def __init__(self, estimator: EstimatorBase, rows: Rows, split: Split, stream: Stream) -> None:
        self.rows, self.tuning = rows, split.tuning
        self.n_fitted = len(rows.labels[split.fitting])
        self.fit = _train(estimator, rows, split.fitting, stream)

    def _scores(self) -> np.ndarray:
        return self.fit.predict(self.rows.features(self.tuning))


class CrossFitted(Procedure):
    """A model of all the rows, and each fold's scores by a model of the other rows.

    The folds are fitted when a rule first reads the sample.
    """

    def __init__(
        self, estimator: EstimatorBase, rows: Rows, folds: Sequence[Split], stream: Stream
    ) -> None:
        self.rows, self.folds, self._estimator, self._stream = rows, folds, estimator, stream
        self.n_fitted = len(rows.labels)
        self.tuning = np.concatenate([fold.tuning for fold in folds])
        self.fit = _train(estimator, rows, slice(None), stream)

    def _scores(self) -> np.ndarray:
        scores = []
        for number, fold in enumerate(self.folds, 1):
            try:
                fit = _train(self._estimator, self.rows, fold.fitting, self._stream)
                scores.append(fit.predict(self.rows.features(fold.tuning)))
            except DataError as error:
                raise type(error)(f"in fold {number} of {len(self.folds)}, {error}") from error
        return np.concatenate(scores)


def _train(estimator: EstimatorBase, rows: Rows, which: Any, stream: Stream) -> FitBase:
    labels = rows.labels[which]
    if not 0 < np.count_nonzero(labels) < len(labels):
        raise OneClassError("the training rows hold a single class")
    return estimator.train(rows.labelled(which), stream)
