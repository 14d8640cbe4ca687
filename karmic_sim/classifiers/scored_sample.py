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
            at = self._counts[0].searchsorted(threshold, "right")
            return tuple(float(cell[at]) for cell in self.confusions)  # type: ignore[return-value]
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
    def _counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct scores in order, and the weight of the positives and negatives at each."""
        is_edge = np.ones(self.size + 1, dtype=bool)
        np.greater(self._all[1:], self._all[:-1], out=is_edge[1:-1])
        edges = is_edge.nonzero()[0]
        distinct = self._all[edges[:-1]]
        if self.weights is None:
            positive = np.bincount(distinct.searchsorted(self._positive), minlength=len(distinct))
            return distinct, positive, edges[1:] - edges[:-1] - positive
        by_class = (self.weights * [self.labels, ~self.labels])[:, self.scores.argsort()]
        positive, negative = np.add.reduceat(by_class, edges[:-1], axis=1)
        return distinct, positive, negative

    @cached_property
    def thresholds(self) -> np.ndarray:
        """One for each distinct rule, midway between scores."""
        padded = np.concatenate([[0.0], self._counts[0], [1.0]])
        below, above = padded[:-1], padded[1:]
        middle = (below + above) / 2
        # Between neighbouring floats the midpoint can round up, and change the rule.
        thresholds = np.where(middle < above, middle, below)
        if above[0] <= 0:
            thresholds[0] = np.nextafter(above[0], -1)
        return thresholds

    @cached_property
    def confusions(self) -> Confusion:
        """The matrix at each of the thresholds."""
        return _accumulated(*self._counts[1:])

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
        """The same matrices, with each label replaced by a smooth estimate of its mean."""
        _, positive, negative = self._counts
        scale = 1.0 if self.weights is None else self.effective_size / self.weights.sum()
        rows = (positive + negative) * scale
        expected = rows * smoothed_rates(rows, positive * scale)
        return _accumulated(expected, rows - expected)


def _accumulated(positive: np.ndarray, negative: np.ndarray) -> Confusion:
    """TP, FP, FN and TN at each cut, from the weights of the two classes in order of score."""
    cells = np.zeros((4, len(positive) + 1))
    cells[2, 1:], cells[3, 1:] = positive.cumsum(), negative.cumsum()
    np.subtract(cells[2:, -1:], cells[2:], out=cells[:2])
    cells /= cells[0, 0] + cells[1, 0]
    return cells[0], cells[1], cells[2], cells[3]
