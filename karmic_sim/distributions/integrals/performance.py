"""The usual measures and curves of predictions, from the joint law of the label and the score.

η stands in for the labels, so none of the noise of a test set's labels enters.
"""

import math
import sys
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.links import expit
from karmic_sim.distributions.integrals.points import Nodes

_NEWTON_STEPS = 500
NEAR = (-0.25, 0.25)
"""A prediction is near a risk if the difference of their log odds lies between these."""
RARE = 1e-3
"""A calibration curve has no value at a risk if a smaller share of the predictions is near it."""


class ScoreLaw:
    """Increasing log odds of an estimate, and their masses with Y=1 and with Y=0.

    The log odds are infinite where the estimate is 0 or 1. Where points stand for a continuous
    law, `points` counts them at each score. For one group of them, `whole` is the law on them all,
    from whose solutions the group's are sought.
    """

    def __init__(
        self, log_odds: np.ndarray, masses: np.ndarray, points: Any = None, whole: Any = None
    ) -> None:
        self.log_odds, self.masses = log_odds, masses / masses.sum()
        self._points, self._whole = points, whole
        self.positive, self.negative = self.masses
        # Newton's last step is shorter than this, and leaves an error of about its square.
        self._tolerance = 1e-6 if points is None else 3e-2 if whole else 3e-3

    def auc(self) -> float:
        """The chance that a positive has a higher score than a negative; a tie counts half."""
        ones, zeros = self._above[:, 0]
        return float(self.negative.dot(self._above_middles()[0]) / (ones * zeros))

    def average_precision(self) -> float:
        """The mean, over the positives, of the precision when the cut is just below their score."""
        tp, fp = self._called()
        return float(self.positive @ (tp / np.maximum(tp + fp, 1e-300)) / self.positive.sum())

    def brier(self) -> float:
        return float(self.positive @ (1 - self._risks) ** 2 + self.negative @ self._risks**2)

    def log_loss(self) -> float:
        """Infinite if the estimate rules out a label that can occur."""
        if self.positive[self.log_odds == -np.inf].any():
            return math.inf
        if self.negative[self.log_odds == np.inf].any():
            return math.inf
        return _loss(*self._uncertain)

    def certain_share(self) -> float:
        """The mass on which the estimate is 0 or 1."""
        return float(self.masses[:, np.isinf(self.log_odds)].sum())

    def calibration_slope(self) -> float:
        """b in the logistic regression of Y on a + b·logit(estimate), where 0 < estimate < 1.

        It is NaN if the estimate has only one value there, or separates the classes.
        """
        return self._line[1]

    def calibration_intercept(self) -> float:
        """a in that regression with b held at 1. It is negative where estimates are too high."""
        return self._shift

    def net_benefit(self, risks: Any) -> np.ndarray:
        tp, fp = self._above_risks(risks)
        return tp - fp * np.divide(risks, np.subtract(1, risks))

    def roc_curve(self, rates: Any) -> np.ndarray:
        """The sensitivity at these false positive rates. A coin decides among equal scores."""
        tp, fp = self._above[:, ::-1]
        return np.interp(rates, fp / fp[-1], tp / tp[-1])

    def calibration_curve(self, risks: Any) -> np.ndarray:
        """P(Y=1) at each predicted risk, by a straight line through the predictions near it."""
        first, last = self.log_odds.searchsorted(np.add.outer(NEAR, special.logit(risks)))
        mass, risk = self.positive + self.negative, self._risks
        terms = np.array([mass, mass * risk, mass * risk**2, self.positive, self.positive * risk])
        sums = _from_the_top(terms)
        near, *moments = sums[:, first] - sums[:, last]
        mean, square, rate, product = np.divide(moments, np.maximum(near, 1e-300))
        slope = (product - mean * rate) / (np.abs(square - mean**2) + 1e-12)
        within = np.clip(risks, risk.take(first, mode="clip"), risk.take(last - 1, mode="clip"))
        line = np.clip(rate + slope * (within - mean), 0, 1)
        return np.where(near > (0 if self._whole else RARE), line, np.nan)

    @cached_property
    def _risks(self) -> np.ndarray:
        return expit(self.log_odds)

    @cached_property
    def _above(self) -> np.ndarray:
        return _from_the_top(self.masses)

    def _above_risks(self, risks: Any) -> np.ndarray:
        """The mass of each class that has a prediction above each risk."""
        return self._above[:, self.log_odds.searchsorted(special.logit(risks), "right")]

    def _above_middles(self) -> np.ndarray:
        """The mass of each class above each score, with half of that at the score."""
        return self._above[:, 1:] + self.masses / 2

    def _called(self) -> np.ndarray:
        """The mass of each class at or above each score. A point lies amid those it stands for."""
        below = 0.0 if self._points is None else self.masses / (2 * self._points)
        return self._above[:, :-1] - below

    @cached_property
    def _uncertain(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The finite log odds, with their positive and negative masses."""
        kept = slice(*self.log_odds.searchsorted([-sys.float_info.max, math.inf]))
        return self.log_odds[kept], self.positive[kept], self.negative[kept]

    @cached_property
    def _line(self) -> tuple[float, float]:
        index, positive, negative = self._uncertain
        ups, downs = (positive > 0).nonzero()[0], (negative > 0).nonzero()[0]
        if not (len(ups) and len(downs) and ups[0] < downs[-1] and downs[0] < ups[-1]):
            return math.nan, math.nan
        if self._whole and math.isfinite(self._whole._line[1]):
            return _logistic(index, positive, negative, self._whole._line, self._tolerance)
        # Discriminant analysis gives a start that is exact if the classes are equally normal.
        ones, zeros = positive.sum(), negative.sum()
        high, low = positive @ index / ones, negative @ index / zeros
        scatter = positive @ (index - high) ** 2 + negative @ (index - low) ** 2
        slope = (high - low) / (scatter / (ones + zeros) + 1e-3 * (high - low) ** 2 + 1e-300)
        intercept = math.log(ones / zeros) - slope * (high + low) / 2
        return _logistic(index, positive, negative, (intercept, slope), self._tolerance)

    @cached_property
    def _shift(self) -> float:
        index, positive, negative = self._uncertain
        mass, rate, rest = positive + negative, positive.sum(), negative.sum()
        if not (rate and rest):
            return math.nan
        shift = self._whole._shift if self._whole else 0.0
        for _ in range(8):
            fitted = expit(shift + index)
            expected = mass * fitted
            gap, rise = rate - expected.sum(), expected @ (1 - fitted)
            if not abs(gap) < 3 * rise:  # Newton's method could overshoot.
                break
            shift += gap / rise
            if abs(gap) < self._tolerance * rise:
                return float(shift)
        from scipy import optimize

        # At these ends every point has a probability on one side of the mean of η.
        level = math.log(rate / rest)
        ends = level - 2 * abs(index[-1]) - 1, level + 2 * abs(index[0]) + 1
        return optimize.brentq(lambda a: mass @ expit(a + index) - rate, *ends, maxiter=2000)


def scores_at(nodes: Nodes, log_odds: np.ndarray) -> list[ScoreLaw]:
    """The law on all the points and then, if there are several groups, on each. One sort serves."""
    order = log_odds.argsort()
    levels = log_odds[order]
    masses = (np.array([nodes.eta, 1 - nodes.eta]) * nodes.weights).take(order, axis=1)
    if nodes.groups == 1:
        return [ScoreLaw(*_merged(levels, masses)[:2])]
    whole = ScoreLaw(*_merged(levels, masses))
    group = (order // (len(order) // nodes.groups)).astype(np.uint8)
    members = group.argsort(kind="stable").reshape(nodes.groups, -1)
    return [whole, *(ScoreLaw(*_merged(levels[at], masses.take(at, 1)), whole) for at in members)]


def _merged(levels: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    is_new = levels[1:] > levels[:-1]
    if is_new.all():
        return levels, masses, 1
    firsts = np.flatnonzero(np.append(True, is_new))
    return (
        levels[firsts],
        np.add.reduceat(masses, firsts, axis=1),
        np.diff(firsts, append=len(levels)),
    )


def _from_the_top(terms: np.ndarray) -> np.ndarray:
    """The sums of each row from each position on. The last is of no terms."""
    sums = np.zeros((len(terms), terms.shape[1] + 1))
    np.cumsum(terms[:, ::-1], axis=1, out=sums[:, -2::-1])
    return sums


def _loss(index: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> float:
    shared = (positive + negative) @ np.log1p(np.exp(-np.abs(index)))
    return float(shared + negative @ np.maximum(index, 0) - positive @ np.minimum(index, 0))


def _logistic(
    x: np.ndarray, positive: np.ndarray, negative: np.ndarray, start: Any, tolerance: float
) -> tuple[float, float]:
    """The regression on an increasing x, by Newton's method. NaN if there is no optimum."""
    mass, (intercept, slope) = positive + negative, start
    for _ in range(_NEWTON_STEPS):
        index = intercept + slope * x
        fitted = expit(index)
        expected = mass * fitted
        residual, weights = positive - expected, expected * (1 - fitted)
        total = float(weights.sum()) + 1e-300
        centre = float(weights @ x) / total
        centred = x - centre
        if not (spread := float((weights * centred) @ centred)) > 0:
            break
        tilt = float(residual @ centred) / spread
        lift = float(residual.sum()) / total - tilt * centre
        low, high = abs(lift + tilt * x[0]), abs(lift + tilt * x[-1])
        if max(low / (1 + abs(index[0])), high / (1 + abs(index[-1]))) < tolerance:
            return float(intercept + lift), float(slope + tilt)
        if max(low, high) > 1:  # Only so long a step can fail to gain.
            most = _loss(index, positive, negative) * (1 + 1e-12)
            while _loss(index + (lift + tilt * x), positive, negative) > most:
                lift, tilt = lift / 2, tilt / 2
        intercept, slope = intercept + lift, slope + tilt
    return math.nan, math.nan
