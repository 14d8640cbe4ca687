"""The two steps, for a study, for `TwoStep` and for `TwoStepClassifier` alike."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol

import numpy as np

from karmic_sim.classifiers.splits import Split
from karmic_sim.errors import DataError, OneClassError
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.items import Item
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


class Procedure:
    """A `fit`, and scores of the rows at `tuning` by models that did not see those rows."""

    fit: FitBase
    n_fitted: int

    def __init__(self, rows: Rows, tuning: slice | np.ndarray, weights: np.ndarray | None) -> None:
        if weights is not None:
            tuning = np.arange(len(weights))[tuning][weights[tuning] > 0]
            weights = weights[tuning]
        self.rows, self.tuning, self._weights = rows, tuning, weights

    def _scores(self) -> np.ndarray:
        return self.fit.predict(self.rows.features(self.tuning))

    @shared
    def sample(self, stream: Stream) -> ScoredSample:
        """The tuning rows, scored and sorted once for every rule and metric."""
        labels, frame = self.rows.labels[self.tuning], partial(self.rows.frame, self.tuning)
        if not len(labels):
            raise DataError("no row is left to tune on")
        scores = self._scores()
        sample = ScoredSample(scores, labels, weights=self._weights, features=frame, stream=stream)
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

    def __init__(
        self,
        estimator: EstimatorBase,
        rows: Rows,
        split: Split,
        stream: Stream,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(rows, split.tuning, weights)
        self.n_fitted = len(rows.labels[split.fitting])
        self.fit = _train(estimator, rows, split.fitting, stream)


class Prefitted(Procedure):
    """A model of other data, and its scores on all the rows."""

    def __init__(self, fit: FitBase, rows: Rows, weights: np.ndarray | None = None) -> None:
        super().__init__(rows, np.arange(len(rows.labels)), weights)
        self.fit, self.n_fitted = fit, 0


class CrossFitted(Procedure):
    """A model of all the rows, and each fold's scores by a model of the other rows.

    The folds are fitted when a rule first reads the sample. A row that is in several folds gets
    the mean of its scores, so that it still counts once.
    """

    def __init__(
        self,
        estimator: EstimatorBase,
        rows: Rows,
        folds: Sequence[Split],
        stream: Stream,
        weights: np.ndarray | None = None,
    ) -> None:
        self._times_scored = np.bincount(np.concatenate([fold.tuning for fold in folds]))
        super().__init__(rows, np.flatnonzero(self._times_scored), weights)
        self.folds, self._estimator, self._stream = folds, estimator, _Copying(stream)
        self.n_fitted = len(rows.labels)
        self.fit = _train(estimator, rows, np.arange(self.n_fitted), self._stream)

    def _scores(self) -> np.ndarray:
        totals = np.zeros(self.n_fitted)
        for number, fold in enumerate(self.folds, 1):
            if not len(scored := np.arange(self.n_fitted)[fold.tuning]):
                continue
            try:
                fit = _train(self._estimator, self.rows, fold.fitting, self._stream)
                np.add.at(totals, scored, fit.predict(self.rows.features(scored)))
            except DataError as error:
                raise type(error)(f"in fold {number} of {len(self.folds)}, {error}") from error
        return totals[self.tuning] / self._times_scored[self.tuning]


class _Copying(Stream):
    """Lends copies, or an estimator that is its own fit would end as the last fold's model."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream.generator)
        self._stream = stream

    def seeded(self) -> AbstractContextManager[None]:
        return self._stream.seeded()

    def lend(self, item: Item) -> Any:
        return item.private_copy()


def _train(estimator: EstimatorBase, rows: Rows, which: Any, stream: Stream) -> FitBase:
    labels = rows.labels[which]
    if not 0 < np.count_nonzero(labels) < len(labels):
        raise OneClassError("the training rows hold a single class")
    return estimator.train(rows.labelled(which), stream)
