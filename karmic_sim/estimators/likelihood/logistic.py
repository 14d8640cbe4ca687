"""Newton's method for an ordinary logistic fit, in as few array operations as it takes.

With signs s = ±1, half the coefficients γ and t = tanh(Xγ), the score is Xᵀ(s − t) and the
information Xᵀ diag(1 − t²) X, up to factors that cancel in the step.
"""

import math
from operator import truediv

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

_TOLERANCE = 2e-9
"""The bound on the root mean square error of half the linear predictor."""
_MAX_STEPS = 14
_BLOCK = 16_384


def quick_logistic(matrix: np.ndarray, labels: np.ndarray, intercept: bool) -> np.ndarray | None:
    """The maximum likelihood estimate, or None if the data call for more care.

    An estimate proves that the classes are not separated: under separation every Newton step
    moves some row's linear predictor by at least 1, so the steps never become small.
    """
    rows, width = matrix.shape
    columns = matrix.T
    target = columns.dot(np.where(labels, 1.0, -1.0))
    gram = _weighted_gram(matrix, None)
    factor, half, failed = dposv(gram, target)
    pivots = factor.diagonal().tolist()
    squares = gram.diagonal().tolist()
    if failed or not (min(squares) > 1e-100 and sum(squares) < 1e100):
        return None
    if min(map(truediv, pivots, map(math.sqrt, squares))) < 1e-2:
        return None
    if intercept:
        half = _discriminant(half, target, rows)

    enough = _TOLERANCE * math.sqrt(rows)
    drift = math.inf
    for _ in range(_MAX_STEPS):
        fitted = matrix.dot(half)
        np.tanh(fitted, out=fitted)
        score = target - columns.dot(fitted)
        if drift < 0.02:
            step, _ = dpotrs(factor, score)
        else:
            fitted *= fitted
            factor, step, failed = dposv(_weighted_gram(matrix, 1.0 - fitted), score)
            if failed:
                return None
            drift = 0.0
        half += step
        # No row has moved further than `drift` since the information was computed, so no weight
        # is off by more than a share of about 2·drift, nor is the step.
        size = math.sqrt(abs(step.dot(gram.dot(step))))
        drift += size
        if 2 * drift * size < enough:
            # Weights that have rounded to zero could hide a separating direction.
            sound = min(map(truediv, factor.diagonal().tolist(), pivots)) > 1e-2
            return half + half if sound else None
    return None


def _discriminant(least_squares: np.ndarray, target: np.ndarray, rows: int) -> np.ndarray:
    """Half the coefficients of linear discriminant analysis, a multiple of least squares."""
    mean = float(target[0]) / rows
    variance = 1 - mean * mean
    residual = max(1 - float(least_squares.dot(target)) / rows, 0.05 * variance)
    explained = 1 - residual / variance
    least_squares /= residual
    least_squares[0] += math.atanh(mean) - mean * (1 - 2 * explained) / residual
    return least_squares


def _weighted_gram(matrix: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if len(matrix) <= _BLOCK:
        # BLAS multiplies two narrow matrices much faster than one by its own transpose.
        weighted = matrix.T.copy() if weights is None else matrix.T * weights
        return weighted @ matrix
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(matrix), _BLOCK))
    return np.sum(
        [_weighted_gram(matrix[at], None if weights is None else weights[at]) for at in blocks], 0
    )
