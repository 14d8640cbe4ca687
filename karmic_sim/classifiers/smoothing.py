"""P(Y=1 | score) as a smooth curve in the scores' ranks."""

import math
from functools import cache

import numpy as np
from scipy import special
from scipy.linalg.blas import dsbmv, idamax
from scipy.linalg.lapack import dpbsv

# On the integral of the squared second derivative. The last leaves almost a straight line.
_PENALTIES = np.array([3e-6, 3e-4, 3e-3, 3e-2, 0.3, 30.0])
_RIDGE = 1e-4
_BINS_A_SPLINE = 16
_GRID = np.linspace(0, 1, 2_000)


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
    splines = min(max(int(3 * rows.sum() ** 0.2), 10), 48)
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
    shares = np.exp(evidence - evidence.max())
    odds = _interpolated(places, centres, np.minimum(-logits, 700))
    np.exp(odds, out=odds)
    odds += 1
    return (shares / shares.sum()).dot(np.reciprocal(odds, out=odds))


def _interpolated(places: np.ndarray, knots: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """`np.interp` of each row of `curves`, at places that increase from 0 to 1."""
    knots = np.concatenate([[-1.0], knots, [2.0]])
    curves = np.concatenate([curves[:, :1], curves, curves[:, -1:]], axis=1)
    edges = places.searchsorted(knots)
    counts = edges[1:] - edges[:-1]
    found = ((curves[:, 1:] - curves[:, :-1]) / (knots[1:] - knots[:-1])).repeat(counts, axis=1)
    found *= places - knots[:-1].repeat(counts)
    found += curves[:, :-1].repeat(counts, axis=1)
    return found


def _binormal_quantiles(rows: np.ndarray, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranks as quantiles of two unit normals, mixed to have the data's prevalence and AUC.

    If the classes are two such normals on any scale, the log-odds are a straight line in these.
    Its values at the first and the last come second.
    """
    total, ones = float(rows.sum()), float(positives.sum())
    ranks, prevalence = (rows.cumsum() - rows / 2) / total, ones / total
    auc = (ranks.dot(positives) / ones - prevalence / 2) / (1 - prevalence)
    gap = math.sqrt(2) * special.ndtri(min(max(auc, 0.5), 0.999))
    grid = _GRID * (12 + gap) - 6
    first, last = grid.searchsorted([special.ndtri(ranks[0]), special.ndtri(ranks[-1]) + gap])
    grid = grid[max(first - 1, 0) : last + 1]  # No rank has its quantile outside.
    mixture = (1 - prevalence) * special.ndtr(grid) + prevalence * special.ndtr(grid - gap)
    quantiles = np.interp(ranks, mixture, grid)
    return quantiles, special.logit(prevalence) + gap * (quantiles[[0, -1]] - gap / 2)


def _basis(places: np.ndarray, splines: int) -> tuple[np.ndarray, np.ndarray]:
    """Cubic B-splines on even knots over [0, 1], and each one's products with itself and the next.

    A spline overlaps only three later ones, so those products make up the band of the curvature.
    """
    distance = np.abs(places * (splines - 3) - np.arange(-1.0, splines + 2)[:, None])
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    basis = (outer * outer * outer - 4 * inner * inner * inner) / 6
    products = basis[:splines, None] * basis[np.arange(splines)[:, None] + np.arange(4)]
    return basis[:splines], products.reshape(-1, len(places))


@cache
def _precisions(splines: int) -> tuple[np.ndarray, np.ndarray]:
    """The priors' precision matrices as the blocks of one band, and their log determinants."""
    bends = np.diff(np.eye(splines), 2, axis=0)
    roughness = (splines - 3) ** 3 * bends.T @ bends
    precision = _PENALTIES[:, None, None] * roughness + _RIDGE * np.eye(splines)
    band = [np.pad(precision.diagonal(at, 1, 2), ((0, 0), (0, at))).ravel() for at in range(4)]
    return np.asfortranarray(band), np.linalg.slogdet(precision)[1]


def _fit(
    places: np.ndarray, splines: int, trials: np.ndarray, successes: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty, the fitted logits and Laplace's log marginal likelihood.

    Each starts from the straight line with these ends. One banded system gives all their steps.
    """
    (basis, products), (precision, prior_volume) = _basis(places, splines), _precisions(splines)
    coefficients = np.empty((len(_PENALTIES), splines))
    coefficients[:] = ends[0] + (ends[1] - ends[0]) / (splines - 3) * np.arange(-1, splines - 1)
    for _ in range(100):
        logits = coefficients.dot(basis)
        rates = special.expit(logits)
        expected = trials * rates
        curvature = (expected - expected * rates).dot(products.T).reshape(-1, 4).T + precision
        pull = dsbmv(3, 1.0, precision, coefficients.ravel(), lower=1).reshape(-1, splines)
        gradient = (successes - expected).dot(basis.T) - pull
        factor, step, _ = dpbsv(curvature, gradient.ravel(), lower=1)
        step = step.reshape(-1, splines)
        if max(np.vecdot(step, gradient).tolist()) < 1e-8:
            break
        # Newton's full step can overshoot where a rate is near 0 or 1.
        if abs(step.item(idamax(step.ravel()))) > 4:
            reach = np.abs(step.dot(basis)) / (4 + np.abs(logits) / 2)
            step = step / reach.max(axis=1, keepdims=True, initial=1)
        coefficients += step
    likelihood = logits.dot(successes) - np.logaddexp(0, logits).dot(trials)
    volume = prior_volume - 2 * np.log(factor[0]).reshape(-1, splines).sum(axis=1)
    return logits + step.dot(basis), likelihood + (volume - np.vecdot(pull, coefficients)) / 2
