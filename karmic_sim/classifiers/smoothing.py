"""P(Y=1 | score) as a smooth curve in the scores' ranks."""

from functools import cache

import numpy as np
from scipy import special

# On the integral of the squared second derivative. The last leaves almost a straight line.
_PENALTIES = np.array([3e-6, 3e-4, 3e-3, 3e-2, 0.3, 30.0])
_RIDGE = 1e-4
_BINS_A_SPLINE = 16


def smoothed_rates(rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """The chance of a positive at each distinct score, from its counts, in order of score.

    It is a logistic regression on a penalised spline in the binormal quantiles of the ranks.
    Several penalties are averaged by their marginal likelihoods. The number of splines grows with
    the rows, so that any curve is followed in the end.
    """
    has_positive, has_negative = positives > 0, positives < rows * (1 - 1e-9)
    separated = not (np.logical_or.accumulate(has_positive) & has_negative).any()
    if len(rows) < 3 or separated:
        return positives / np.maximum(rows, 1e-300)
    splines = int(np.clip(3 * rows.sum() ** 0.2, 10, 48))
    quantiles, guess = _binormal_quantiles(rows, positives)
    places = (quantiles - quantiles[0]) / (quantiles[-1] - quantiles[0])

    bins = (places * splines * _BINS_A_SPLINE).astype(int)
    firsts = np.flatnonzero(np.concatenate([[True], bins[1:] != bins[:-1]]))
    trials, successes, moments = (
        np.add.reduceat(x, firsts) for x in (rows, positives, rows * places)
    )
    used = trials > 0
    centres = moments[used] / trials[used]
    logits, evidence = _fit(centres, splines, trials[used], successes[used], guess)
    shares, rates = np.exp(evidence - evidence.max()), np.zeros(len(rows))
    for share, curve in zip(shares / shares.sum(), -logits.clip(min=-700), strict=True):
        odds = np.exp(np.interp(places, centres, curve))
        odds += 1
        rates += np.divide(share, odds, out=odds)
    return rates


def _binormal_quantiles(rows: np.ndarray, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranks as quantiles of two unit normals, mixed to have the data's prevalence and AUC.

    If the classes are two such normals on any scale, the log-odds are a straight line in these.
    Its values at the first and the last come second.
    """
    ranks, prevalence = (rows.cumsum() - rows / 2) / rows.sum(), positives.sum() / rows.sum()
    auc = (ranks @ positives / positives.sum() - prevalence / 2) / (1 - prevalence)
    gap = np.sqrt(2) * special.ndtri(np.clip(auc, 0.5, 0.999))
    grid = np.linspace(-6, 6 + gap, 2_000)
    mixture = (1 - prevalence) * special.ndtr(grid) + prevalence * special.ndtr(grid - gap)
    quantiles = np.interp(ranks, mixture, grid)
    return quantiles, special.logit(prevalence) + gap * (quantiles[[0, -1]] - gap / 2)


def _basis(places: np.ndarray, splines: int) -> np.ndarray:
    """Cubic B-splines on even knots over [0, 1]."""
    distance = np.abs(places[:, None] * (splines - 3) + 1 - np.arange(splines))
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


@cache
def _precisions(splines: int) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty, the prior's precision matrix and its log determinant."""
    bends = np.diff(np.eye(splines), 2, axis=0)
    roughness = (splines - 3) ** 3 * bends.T @ bends
    precision = _PENALTIES[:, None, None] * roughness + _RIDGE * np.eye(splines)
    return precision, np.linalg.slogdet(precision)[1]


def _fit(
    places: np.ndarray, splines: int, trials: np.ndarray, successes: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty, the fitted logits and Laplace's log marginal likelihood.

    Each starts from the straight line with these ends.
    """
    basis, (precision, prior_volume) = _basis(places, splines), _precisions(splines)
    columns = basis.T.copy()
    line = ends[0] + (ends[1] - ends[0]) * np.arange(-1, splines - 1) / (splines - 3)
    coefficients = np.tile(line, (len(_PENALTIES), 1))
    for _ in range(100):
        logits = coefficients @ columns
        rates = special.expit(logits)
        expected = trials * rates
        weighted = (columns * (expected * (1 - rates))[:, None]).reshape(-1, len(places))
        curvature = (weighted @ basis).reshape(precision.shape) + precision
        pull = np.vecdot(precision, coefficients[:, None])
        gradient = (successes - expected) @ basis - pull
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        if np.vecdot(step, gradient).max() < 1e-8:
            break
        # Newton's full step can overshoot where a rate is near 0 or 1.
        reach = (np.abs(step @ columns) / (4 + np.abs(logits) / 2)).max(axis=1, keepdims=True)
        coefficients += step / np.maximum(reach, 1)
    likelihood = logits @ successes - np.logaddexp(0, logits) @ trials
    volume = prior_volume - np.linalg.slogdet(curvature)[1]
    return logits + step @ columns, likelihood + (volume - np.vecdot(pull, coefficients)) / 2
