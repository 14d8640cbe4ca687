"""The usual measures of predictions, as integrals under the law.

Each takes weighted points with η and the estimate's log odds there, which are infinite where the
estimate is 0 or 1. η stands in for the labels, so none of the noise of a test set's labels enters.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from karmic_sim.distributions.integrals.points import Nodes

_NEWTON_STEPS = 100

Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


class Integral(NamedTuple):
    value: float
    error: float


def integrated(statistic: Statistic, nodes: Nodes, log_odds: np.ndarray) -> Integral:
    """The statistic, and its standard error from the spread over the groups of points."""
    columns = np.array([nodes.weights, nodes.eta, log_odds])
    value = statistic(*columns)
    if not math.isfinite(value):
        return Integral(value, math.nan)
    if nodes.groups == 1:
        return Integral(value, 0.0)
    by_group = [statistic(*part) for part in np.split(columns, nodes.groups, axis=1)]
    return Integral(value, float(np.std(by_group, ddof=1)) / math.sqrt(nodes.groups))


def auc(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    """The chance that a positive has a higher score than a negative; a tie counts half."""
    level = np.unique(log_odds, return_inverse=True)[1]
    positive, negative = np.bincount(level, weights * eta), np.bincount(level, weights * (1 - eta))
    below = negative.cumsum() - negative / 2
    return float(positive @ below / (positive.sum() * negative.sum()))


def brier(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    errors = special.expit(log_odds) - eta
    return float(np.average(errors**2 + eta * (1 - eta), weights=weights))


def log_loss(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    """Infinite if the estimate rules out a label that can occur."""
    certain = np.isinf(log_odds)
    if (eta[certain] != (log_odds[certain] > 0)).any():
        return math.inf
    return _loss(*_uncertain(weights / weights.sum(), eta, log_odds))


def certain_share(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    """The mass on which the estimate is 0 or 1."""
    return float(np.average(np.isinf(log_odds), weights=weights))


def calibration_slope(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    """b in the logistic regression of Y on a + b·logit(estimate), where 0 < estimate < 1.

    It is NaN if the estimate has only one value there.
    """
    weights, eta, index = _uncertain(weights, eta, log_odds)
    if not (0 < weights @ eta < weights.sum() and np.ptp(index)):
        return math.nan
    terms = np.array([np.ones(len(index)), (index - index.mean()) / index.std()])
    start = np.array([special.logit(np.average(eta, weights=weights)), 0.0])
    return float(_logistic(weights, eta, terms, start)[1] / index.std())


def calibration_intercept(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> float:
    """a in that regression with b held at 1. It is negative where the estimates are too high."""
    from scipy import optimize

    weights, eta, index = _uncertain(weights, eta, log_odds)
    if not 0 < (rate := weights @ eta) < weights.sum():
        return math.nan
    # At these ends every point has a probability on one side of the mean of η.
    level = special.logit(rate / weights.sum())
    ends = level - 2 * abs(index.max()) - 1, level + 2 * abs(index.min()) + 1
    return optimize.brentq(lambda a: weights @ special.expit(a + index) - rate, *ends, maxiter=1000)


def _uncertain(weights: np.ndarray, eta: np.ndarray, log_odds: np.ndarray) -> list[np.ndarray]:
    """The points at which the estimate is neither 0 nor 1."""
    kept = np.isfinite(log_odds)
    return [weights[kept], eta[kept], log_odds[kept]]


def _loss(weights: np.ndarray, eta: np.ndarray, index: np.ndarray) -> float:
    return float(weights @ (np.logaddexp(0, index) - eta * index))


def _logistic(
    weights: np.ndarray, eta: np.ndarray, terms: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Newton's method, with a step that is halved until it gains. NaN if there is no optimum."""
    found, loss = start, _loss(weights, eta, start @ terms)
    for _ in range(_NEWTON_STEPS):
        fitted = special.expit(found @ terms)
        information = (terms * (weights * fitted * (1 - fitted))) @ terms.T
        step = np.linalg.lstsq(information, terms @ (weights * (eta - fitted)))[0]
        if np.abs(step).max() < 1e-6:
            return found + step
        while (trial := _loss(weights, eta, (found + step) @ terms)) > loss * (1 + 1e-12):
            step /= 2
        found, loss = found + step, trial
    return np.full(len(start), math.nan)
