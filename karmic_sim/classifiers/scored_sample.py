"""The tuning sample: scores and labels, sorted once for every metric and rule."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.smoothing import smoothed_rates
from karmic_sim.metrics.base import Confusion

if TYPE_CHECKING:
    import pandas as pd


class ScoredSample:
    """`scores` (η̂) and bool `labels` of the tuning rows.

    `weights` are the rows' positive sample weights, or None. `features` and `rng` are made on
    first use, since few rules read them.
    """

    design_effect = 1.0
    """How many rows make one independent trial of a constraint."""

    def __init__(
        self,
        scores: np.ndarray,
        labels: np.ndarray,
        *,
        weights: np.ndarray | None = None,
        features: Callable[[], pd.DataFrame] | None = None,
        stream: Stream | None = None,
    ) -> None:
        self.scores = scores
        self.labels = labels
        self.weights = weights
        self.size = len(scores)
        self._make_features = features
        self.stream = stream or Stream(np.random.default_rng)
        self._all = scores.copy()
        self._all.sort()
        self._positive = scores.compress(labels)
        self._positive.sort()
        self.positives = len(self._positive)
        self._views = self._all.data, self._positive.data
        self._seen: dict[float, Confusion] = {}

    @cached_property
    def features(self) -> pd.DataFrame | None:
        """The rows' features, without the response."""
        return self._make_features() if self._make_features else None

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator of the rule's own."""
        return self.stream.generator()

    def private_copy(self) -> ScoredSample:
        """One that a user's rule may change, with a generator in its first state."""
        scores, labels = self.scores.copy(), self.labels.copy()
        weights = None if self.weights is None else self.weights.copy()
        return ScoredSample(
            scores, labels, weights=weights, features=self._make_features, stream=self.stream
        )

    @property
    def has_nan(self) -> bool:
        return math.isnan(self._all[-1])

    def confusion_at(self, threshold: float) -> Confusion:
        """The shares (TP, FP, FN, TN) of the rule `score > threshold`."""
        if self.weights is not None:
            return tuple(self._weighted[:, bisect_right(self._views[0], threshold)].tolist())
        confusion = self._seen.get(threshold)
        if confusion is None:
            # For one threshold, this is quicker than a call into NumPy.
            everyone, positive = self._views
            passed, fn = bisect_right(everyone, threshold), bisect_right(positive, threshold)
            tp, size = self.positives - fn, self.size
            confusion = self._seen[threshold] = (
                tp / size,
                (size - passed - tp) / size,
                fn / size,
                (passed - fn) / size,
            )
        return confusion

    @cached_property
    def cuts(self) -> tuple[np.ndarray, Confusion]:
        """One threshold for each distinct rule, midway between scores, and their matrices."""
        ordered = self._all
        passed = np.concatenate([[0], np.flatnonzero(ordered[1:] > ordered[:-1]) + 1, [self.size]])
        below, above = np.append(0.0, ordered)[passed], np.append(ordered, 1.0)[passed]
        middle = (below + above) / 2
        # Between neighbouring floats the midpoint can round up, and change the rule.
        thresholds = np.where(middle < above, middle, below)
        if ordered[0] <= 0:
            thresholds[0] = np.nextafter(ordered[0], -1)
        if self.weights is not None:
            return thresholds, tuple(self._weighted[:, passed])
        fn = self._positive.searchsorted(thresholds, "right")
        tp = self.positives - fn
        return thresholds, tuple(
            np.array([tp, self.size - passed - tp, fn, passed - fn]) / self.size
        )

    @cached_property
    def _weighted(self) -> np.ndarray:
        """In column k, the matrix of the rule that calls the k lowest scores negative."""
        assert self.weights is not None
        order = self.scores.argsort()
        shares, labels = self.weights[order] / self.weights.sum(), self.labels[order]
        return np.array(_accumulated(shares * labels, shares * ~labels))

    @property
    def effective_size(self) -> float:
        """How many unweighted rows hold as much information.

        Whole multiples of the least weight are read as counts of rows. For any other weights it
        is Kish's formula. So the scale of the weights never matters.
        """
        if self.weights is None:
            return self.size
        counts = self.weights / self.weights.min()
        if np.abs(counts - counts.round()).max() < 1e-9 and counts.max() < 1e6:
            return float(counts.sum())
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    @cached_property
    def expected_confusions(self) -> Confusion:
        """The matrices of `cuts`, with each label replaced by a smooth estimate of its mean."""
        _, _, fn, tn = self.cuts[1]
        shares, size = np.diff(fn + tn), self.effective_size
        rates = smoothed_rates(shares * size, np.diff(fn) * size)
        return _accumulated(shares * rates, shares * (1 - rates))


def _accumulated(positive: np.ndarray, negative: np.ndarray) -> Confusion:
    """The matrix at each cut, from the shares of the two classes in order of score."""
    fn, tn = np.append(0.0, positive.cumsum()), np.append(0.0, negative.cumsum())
    return fn[-1] - fn, tn[-1] - tn, fn, tn
