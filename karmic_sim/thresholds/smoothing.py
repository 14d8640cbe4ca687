"""P(Y=1 | score) as a smooth curve in the scores' ranks."""

import numpy as np
from scipy import special

_SPLINES = 10
_PENALTIES = np.array([0.1, 1.0, 10.0, 100.0, 1e4])
_RIDGE = 1e-4
_BINS = 64


def smoothed_rates(rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """The chance of a positive at each distinct score, from its counts, in order of score.

    It is a logistic regression on a penalised spline in the normal quantiles of the ranks.
    Several penalties are averaged by their marginal likelihoods.
    """
    if len(rows) < 3:
        return positives / rows
    quantiles = special.ndtri((np.cumsum(rows) - rows / 2) / rows.sum())
    places = (quantiles - quantiles[0]) / (quantiles[-1] - quantiles[0])
    bins = np.unique((places * _BINS).astype(int), return_inverse=True)[1]
    trials, successes = np.bincount(bins, rows), np.bincount(bins, positives)
    centres = np.bincount(bins, rows * places) / trials
    coefficients, evidence = _fit(_basis(centres), trials, successes)
    grid = np.linspace(0, 1, 8 * _BINS)
    curve = special.softmax(evidence) @ special.expit(coefficients @ _basis(grid).T)
    return np.interp(places, grid, curve)


def _basis(places: np.ndarray) -> np.ndarray:
    """Cubic B-splines on even knots over [0, 1]."""
    distance = np.abs(places[:, None] * (_SPLINES - 3) + 1 - np.arange(_SPLINES))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _fit(
    basis: np.ndarray, trials: np.ndarray, successes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty, the coefficients and Laplace's log marginal likelihood."""
    bends = np.diff(np.eye(_SPLINES), 2, axis=0)
    precision = _PENALTIES[:, None, None] * (bends.T @ bends) + _RIDGE * np.eye(_SPLINES)
    coefficients = np.zeros((len(_PENALTIES), _SPLINES))
    for _ in range(50):
        rates = special.expit(coefficients @ basis.T)
        curvature = basis.T * (trials * rates * (1 - rates))[:, None] @ basis + precision
        pull = np.einsum("kij,kj->ki", precision, coefficients)
        gradient = (successes - trials * rates) @ basis - pull
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        coefficients += step
        if np.abs(step).max() < 1e-6:
            break
    logits = coefficients @ basis.T
    likelihood = logits @ successes - np.logaddexp(0, logits) @ trials
    volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
    return coefficients, likelihood + (volume - (pull * coefficients).sum(axis=1)) / 2
