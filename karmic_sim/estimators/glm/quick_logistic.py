"""Newton's method for an ordinary logistic fit, in as few array operations as it takes.

With signs s = ±1, half the coefficients γ and t = tanh(Xγ), the score is Xᵀ(s − t) and the
information Xᵀ diag(1 − t²) X, up to factors that cancel in the step.
"""

import math
from operator import truediv

import numpy as np
from scipy.linalg.blas import ddot, dsymv, idamax
from scipy.linalg.lapack import dposv, dpotrs

_TOLERANCE = 2e-9
"""The bound on the root mean square error of half the linear predictor."""
_REUSE = 0.01
"""The information is reused until some row's value of Xγ has moved this far."""
_MAX_STEPS = 14
_BLOCK = 16_384


def quick_logistic(matrix: np.ndarray, labels: np.ndarray, intercept: bool) -> np.ndarray | None:
    """The maximum likelihood estimate, or None if the data call for more care.

    An estimate proves that the classes are not separated: under separation every Newton step
    moves some row's linear predictor by at least 1, so the steps never become small.
    """
    rows, columns = len(matrix), matrix.T
    with np.errstate(all="ignore"):
        target = columns.dot(np.where(labels, 1.0, -1.0))
        gram = upper_gram(matrix, None)
    factor, half, failed = dposv(gram, target)
    pivots, squares = factor.diagonal().tolist(), gram.diagonal().tolist()
    if failed or not (min(squares) > 1e-100 and sum(squares) < 1e100):
        return None
    if min(map(truediv, pivots, map(math.sqrt, squares))) < 1e-2:
        return None
    if intercept:
        half = _discriminant(half, target, rows)

    enough, root_rows = _TOLERANCE * math.sqrt(rows), math.sqrt(rows)
    anchor, size = target, math.inf
    for _ in range(_MAX_STEPS):
        index = matrix.dot(half)
        fitted = np.tanh(index)
        score = target - columns.dot(fitted)
        drift = math.inf
        if size < _REUSE * root_rows:
            moved = index - anchor
            drift = abs(moved.item(idamax(moved)))
        if drift < _REUSE:
            step, _ = dpotrs(factor, score)
        else:
            fitted *= fitted
            factor, step, failed = dposv(upper_gram(matrix, 1.0 - fitted), score)
            if failed:
                return None
            anchor, drift = index, 0.0
        half += step
        # The step's length ‖X·step‖ bounds each row's move. On the way no weight is off by more
        # than a share of about 2·drift + size on average, and so neither is the step.
        size = math.sqrt(abs(ddot(step, dsymv(1.0, gram, step))))
        if (2 * drift + size) * size < enough:
            # Weights that have rounded to zero could hide a separating direction.
            sound = min(map(truediv, factor.diagonal().tolist(), pivots)) > 1e-2
            return half + half if sound else None
    return None


def _discriminant(least_squares: np.ndarray, target: np.ndarray, rows: int) -> np.ndarray:
    """Half the coefficients of linear discriminant analysis, a multiple of least squares."""
    mean = target.item(0) / rows
    variance = 1 - mean * mean
    start = least_squares / max(1 - ddot(least_squares, target) / rows, 0.05 * variance)
    start[0] += math.atanh(mean) - mean / variance
    return start


def upper_gram(matrix: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Xᵀ diag(weights) X, of which only the upper triangle may be read."""
    rows, width = matrix.shape
    if rows > _BLOCK:
        blocks = (slice(start, start + _BLOCK) for start in range(0, rows, _BLOCK))
        parts = (upper_gram(matrix[at], None if weights is None else weights[at]) for at in blocks)
        return sum(parts, np.zeros((width, width)))
    columns = matrix.T
    if rows < 2_000 or width > 10:
        return (columns if weights is None else columns * weights).dot(matrix)
    # On a few long columns BLAS's matrix product takes twice as long as these.
    gram = np.zeros((width, width))
    for at, column in enumerate(columns):
        columns[at:].dot(column if weights is None else column * weights, gram[at, at:])
    return gram
