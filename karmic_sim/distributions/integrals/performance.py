"""The usual measures of predictions, as integrals under the law.

Each takes weighted points with η and the estimate there. η stands in for the labels, so none of the
noise of a test set's labels enters.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from karmic_sim.distributions.integrals.points import Nodes

_LEAST = float(np.finfo(float).eps)
"""A probability is kept this far from 0 and 1 before its logarithm is taken, as in scikit-learn."""
_NEWTON_STEPS = 100

Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


class Integral(NamedTuple):
    value: float
    error: float


def integrated(statistic: Statistic, nodes: Nodes, estimate: np.ndarray) -> Integral:
    """The statistic, and its standard error from the spread over the groups of points."""
    columns = np.array([nodes.weights, nodes.eta, estimate])
    value = statistic(*columns)
    if nodes.groups == 1:
        return Integral(value, 0.0)
    by_group = [statistic(*part) for part in np.split(columns, nodes.groups, axis=1)]
    return Integral(value, float(np.std(by_group, ddof=1)) / math.sqrt(nodes.groups))


def auc(weights: np.ndarray, eta: np.ndarray, estimate: np.ndarray) -> float:
    """The chance that a positive has a higher score than a negative; a tie counts half."""
    level = np.unique(estimate, return_inverse=True)[1]
    positive, negative = np.bincount(level, weights * eta), np.bincount(level, weights * (1 - eta))
    below = negative.cumsum() - negative / 2
    return float(positive @ below / (positive.sum() * negative.sum()))


def brier(weights: np.ndarray, eta: np.ndarray, estimate: np.ndarray) -> float:
    return float(np.average((estimate - eta) ** 2 + eta * (1 - eta), weights=weights))


def log_loss(weights: np.ndarray, eta: np.ndarray, estimate: np.ndarray) -> float:
    return _loss(weights / weights.sum(), eta, _logit(estimate))


def calibration_slope(weights: np.ndarray, eta: np.ndarray, estimate: np.ndarray) -> float:
    """b in the logistic regression of Y on a + b·logit(estimate). NaN for a constant estimate."""
    index = _logit(estimate)
    if not np.ptp(index):
        return math.nan
    terms = np.array([np.ones(len(index)), (index - index.mean()) / index.std()])
    start = np.array([special.logit(np.average(eta, weights=weights)), 0.0])
    return float(_logistic(weights, eta, terms, start)[1] / index.std())


def calibration_intercept(weights: np.ndarray, eta: np.ndarray, estimate: np.ndarray) -> float:
    """a in that regression with b held at 1. It is negative where the estimates are too high."""
    from scipy import optimize

    index, rate = _logit(estimate), weights @ eta
    return float(optimize.brentq(lambda a: weights @ special.expit(a + index) - rate, -80, 80))


def _logit(estimate: np.ndarray) -> np.ndarray:
    return special.logit(np.clip(estimate, _LEAST, 1 - _LEAST))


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
