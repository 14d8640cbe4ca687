"""The two steps, for a study, for `TwoStep` and for `TwoStepClassifier` alike."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from karmic_sim.base.errors import DataError, OneClassError
from karmic_sim.base.items import Item
from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.classifiers.splits import Split
from karmic_sim.estimators.base import EstimatorBase, FitBase
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.metrics.base import Metric

_ROWS_TO_ALIGN = 5_000
_REFIT_EFFECT = 4 / 3
"""An allowance: a refitted forest's rate at a cut had up to 1.3 times the binomial variance."""


class Rows(Protocol):
    """Labelled data, of which the procedure takes parts."""

    @property
    def labels(self) -> np.ndarray: ...

    def labelled(self, which: Any) -> Any:
        """Some rows with their response, as the estimator takes them."""

    def features(self, which: Any) -> Any:
        """Some rows without it, as the fit takes them."""

    def frame(self, which: Any) -> Any:
        """Some rows' features as a DataFrame, for a rule; None if they have no such form."""


class Procedure:
    """A `fit`, and scores of the rows at `tuning` by models that did not see those rows."""

    fit: FitBase
    n_fitted: int
    _design_effect = 1.0
    _held_out: slice | np.ndarray

    def __init__(self, rows: Rows, weights: np.ndarray | None) -> None:
        self.rows, self._weights = rows, weights

    @property
    def tuning(self) -> slice | np.ndarray:
        """The held-out rows, less any with a weight of zero."""
        held_out, weights = self._held_out, self._weights
        if weights is None:
            return held_out
        return np.arange(len(weights))[held_out][weights[held_out] > 0]

    def _scores(self, aligned: bool) -> np.ndarray:
        return self.fit.predict(self.rows.features(self.tuning))

    def sample(self, rule: RuleBase, stream: Stream) -> ScoredSample:
        """The tuning rows, scored and sorted once for every rule and metric."""
        return self._sample(stream, False)

    @shared
    def _sample(self, stream: Stream, aligned: bool) -> ScoredSample:
        labels, frame = self.rows.labels[self.tuning], partial(self.rows.frame, self.tuning)
        if not len(labels):
            raise DataError("no row is left to tune on")
        scores = self._scores(aligned)
        weights = None if self._weights is None else self._weights[self.tuning]
        sample = ScoredSample(scores, labels, weights=weights, features=frame, stream=stream)
        sample.design_effect = self._design_effect
        if sample.has_nan:
            raise DataError(
                f"the model predicts NaN for {np.isnan(scores).sum():,} of {len(scores):,} tuning "
                "rows. Drop or fill in any rows with missing features."
            )
        return sample

    def threshold(self, rule: RuleBase, metric: Metric, stream: Stream) -> float:
        sample: Any = self.sample(rule, stream) if rule.reads_sample else None
        if rule.reads_labels and not 0 < sample.positives < sample.size:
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
        super().__init__(rows, weights)
        self._held_out, self.n_fitted = split.tuning, len(rows.labels[split.fitting])
        self.fit = _train(estimator, rows, split.fitting, stream)


class Prefitted(Procedure):
    """A model of other data, and its scores on all the rows."""

    def __init__(self, fit: FitBase, rows: Rows, weights: np.ndarray | None = None) -> None:
        super().__init__(rows, weights)
        self.fit, self.n_fitted, self._held_out = fit, 0, np.arange(len(rows.labels))


class CrossFitted(Procedure):
    """A model of all the rows, and each fold's scores by a model of the other rows.

    The folds are made and fitted when a rule first reads the sample. A row that is in several
    folds gets the mean of its scores, so that it still counts once. Without `copies` the model
    gets the rows themselves, which it must not change.
    """

    def __init__(
        self,
        estimator: EstimatorBase,
        rows: Rows,
        make_folds: Callable[[], Sequence[Split]],
        stream: Stream,
        weights: np.ndarray | None = None,
        each: Callable[..., Iterable[FitBase]] = map,
        copies: bool = True,
    ) -> None:
        super().__init__(rows, weights)
        self._each = each
        self._design_effect = 1.0 if estimator.linear_link() else _REFIT_EFFECT
        self._make_folds, self._estimator, self._stream = make_folds, estimator, _Copying(stream)
        self.n_fitted = len(rows.labels)
        everyone = np.arange(self.n_fitted) if copies else slice(None)
        self.fit = _train(estimator, rows, everyone, self._stream)

    @cached_property
    def folds(self) -> Sequence[Split]:
        return self._make_folds()

    @cached_property
    def _times_scored(self) -> np.ndarray:
        return np.bincount(np.concatenate([fold.tuning for fold in self.folds]))

    @cached_property
    def _held_out(self) -> np.ndarray:  # type: ignore[override]
        return (self._times_scored > 0).nonzero()[0]

    def sample(self, rule: RuleBase, stream: Stream) -> ScoredSample:
        return self._sample(stream, rule.aligns_folds)

    @shared
    def _scorers(self) -> list[Callable[..., np.ndarray]]:
        """Each fold's model, as a function from positions of rows to their scores."""
        if quick := self.fit.refitted([fold.fitting for fold in self.folds]):
            return quick
        train = partial(_train_fold, self._estimator, self.rows, self._stream)
        fits = self._each(train, range(1, len(self.folds) + 1), self.folds)
        return [partial(_predict_fold, self.rows, *each) for each in enumerate(fits, 1)]

    def _scores(self, aligned: bool) -> np.ndarray:
        totals, final = np.zeros(self.n_fitted), np.full(self.n_fitted, np.nan)
        if aligned:
            some = slice(None, None, math.ceil(self.n_fitted / _ROWS_TO_ALIGN))
            final[some] = self.fit.predict(self.rows.features(some))
        is_known = ~np.isnan(final)
        for (fitted, scored), scorer in zip(self.folds, self._scorers(), strict=True):
            if not len(scored):
                continue
            seen = fitted.compress(is_known.take(fitted))
            both = scorer(np.concatenate([scored, seen]))
            scores, own = both[: len(scored)], both[len(scored) :].copy()
            np.add.at(totals, scored, _rescaled(scores, own, final[seen]) if len(seen) else scores)
        return totals[self.tuning] / self._times_scored[self.tuning]


def _rescaled(scores: np.ndarray, own: np.ndarray, final: np.ndarray) -> np.ndarray:
    """A fold model's scores on the final model's scale, by matching their quantiles.

    `own` and `final` are the two models' scores of rows that both were fitted to, so that
    overfitting moves both alike. Both are sorted in place.
    """
    own.sort()
    final.sort()
    if np.count_nonzero(own[1:] == own[:-1]):
        own, firsts, ties = np.unique(own, return_index=True, return_counts=True)
        final = final[firsts + ties // 2]
    matched, order = np.empty(len(scores)), scores.argsort()
    matched[order] = np.interp(scores[order], own, final)  # In order, look-ups are much quicker.
    if scores[order[-1]] > own[-1]:
        np.maximum(scores, matched, out=matched, where=scores > own[-1])
    if scores[order[0]] < own[0]:
        np.minimum(scores, matched, out=matched, where=scores < own[0])
    return matched


@contextmanager
def _in_fold(number: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise type(error)(f"in fold {number}, {error}") from error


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


def _train_fold(
    estimator: EstimatorBase, rows: Rows, stream: Stream, number: int, fold: Split
) -> FitBase:
    with _in_fold(number), keeping_separated():
        return _train(estimator, rows, fold.fitting, stream)


def _predict_fold(rows: Rows, number: int, fit: FitBase, which: np.ndarray) -> np.ndarray:
    with _in_fold(number):
        return fit.predict(rows.features(which))
