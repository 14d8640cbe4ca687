"""P(Y=1 | score) as a smooth curve in the scores' ranks."""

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
    quantiles = _binormal_quantiles(rows, positives)
    places = (quantiles - quantiles[0]) / (quantiles[-1] - quantiles[0])

    bins = (places * splines * _BINS_A_SPLINE).astype(int)
    trials, successes, moments = (np.bincount(bins, x) for x in (rows, positives, rows * places))
    used = trials > 0
    centres = moments[used] / trials[used]
    logits, evidence = _fit(_basis(centres, splines), trials[used], successes[used])
    curves = (special.expit(np.interp(places, centres, curve)) for curve in logits)
    return sum(map(np.multiply, special.softmax(evidence), curves), np.zeros(len(rows)))


def _binormal_quantiles(rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """The ranks as quantiles of two unit normals, mixed to have the data's prevalence and AUC.

    If the classes are two such normals on any scale, the log-odds are a straight line in these.
    """
    ranks, prevalence = (rows.cumsum() - rows / 2) / rows.sum(), positives.sum() / rows.sum()
    auc = (ranks @ positives / positives.sum() - prevalence / 2) / (1 - prevalence)
    gap = np.sqrt(2) * special.ndtri(np.clip(auc, 0.5, 0.999))
    grid = np.linspace(-6, 6 + gap, 2_000)
    mixture = (1 - prevalence) * special.ndtr(grid) + prevalence * special.ndtr(grid - gap)
    return np.interp(ranks, mixture, grid)


def _basis(places: np.ndarray, splines: int) -> np.ndarray:
    """Cubic B-splines on even knots over [0, 1]."""
    distance = np.abs(places[:, None] * (splines - 3) + 1 - np.arange(splines))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _fit(
    basis: np.ndarray, trials: np.ndarray, successes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty, the fitted logits and Laplace's log marginal likelihood."""
    splines = basis.shape[1]
    bends = np.diff(np.eye(splines), 2, axis=0)
    roughness = (splines - 3) ** 3 * bends.T @ bends
    precision = _PENALTIES[:, None, None] * roughness + _RIDGE * np.eye(splines)
    coefficients = np.zeros((len(_PENALTIES), splines))
    for _ in range(100):
        logits = coefficients @ basis.T
        rates = special.expit(logits)
        curvature = basis.T * (trials * rates * (1 - rates))[:, None] @ basis + precision
        pull = np.einsum("kij,kj->ki", precision, coefficients)
        gradient = (successes - trials * rates) @ basis - pull
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        if (step * gradient).sum(axis=1).max() < 1e-8:
            break
        # Newton's full step can overshoot where a rate is near 0 or 1.
        reach = (np.abs(step @ basis.T) / (4 + np.abs(logits) / 2)).max(axis=1, keepdims=True)
        coefficients += step / np.maximum(reach, 1)
    likelihood = logits @ successes - np.logaddexp(0, logits) @ trials
    volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(curvature)[1]
    return logits, likelihood + (volume - (pull * coefficients).sum(axis=1)) / 2
