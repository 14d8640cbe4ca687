"""Newton's method for an ordinary logistic fit, in as few array operations as it takes.

With the coefficients β and q = 1 / (1 + exp(Xβ)), the chance of a negative, the score is
Xᵀ(q − 1 + y) and the information Xᵀ diag(q − q²) X.
"""

import math
from collections.abc import Sequence
from operator import truediv
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot, dsymv, idamax
from scipy.linalg.lapack import dposv, dpotrf, dpotrs

from karmic_sim.estimators.glm.cases import Cases

_TOLERANCE = 4e-9
"""The bound on the root mean square error of the linear predictor."""
_REUSE = 0.02
"""The information is reused until some row's linear predictor has moved this far."""
_MOST_SUBSET_NUMBERS = 2**23
_MAX_STEPS = 14
_BLOCK = 16_384


@np.errstate(all="ignore")
def quick_logistic(cases: Cases, intercept: bool) -> np.ndarray | None:
    """The maximum likelihood estimate, or None if the data call for more care.

    An estimate proves that the classes are not separated: under separation every Newton step
    moves some row's linear predictor by at least 1, so the steps never become small.
    Any weights have a mean of 1, and none is so small that its row could move unnoticed.
    """
    matrix, weighted = cases.matrix, cases.weighted
    rows, columns = len(matrix), matrix.T
    signed = columns.dot(weighted(np.where(cases.labels, 1.0, -1.0)))
    negatives, gram = columns.dot(weighted(1.0 - cases.labels)), upper_gram(matrix, cases.weights)
    factor, half, failed = dposv(gram, signed)
    pivots, squares = factor.diagonal().tolist(), gram.diagonal().tolist()
    if failed or not (min(squares) > 1e-100 and sum(squares) < 1e100):
        return None
    if min(map(truediv, pivots, map(math.sqrt, squares))) < 1e-2:
        return None
    params = 2 * (_discriminant(half, signed, rows) if intercept else half)

    enough, root_rows = _TOLERANCE * math.sqrt(rows), math.sqrt(rows)
    anchor, size = signed, math.inf
    for _ in range(_MAX_STEPS):
        index = matrix.dot(params)
        against = np.exp(index)
        against += 1.0
        np.reciprocal(against, against)
        score = columns.dot(weighted(against)) - negatives
        drift = math.inf
        if size < _REUSE * root_rows:
            moved = index - anchor
            drift = abs(moved.item(idamax(moved)))
        if drift < _REUSE:
            step, _ = dpotrs(factor, score)
        else:
            against -= against * against
            factor, step, failed = dposv(upper_gram(matrix, weighted(against)), score)
            if failed:
                return None
            anchor, drift = index, 0.0
        params += step
        # The step's length ‖X·step‖ bounds each row's move. On the way no weight is off by more
        # than a share of about drift + size / 2 on average, and so neither is the step.
        size = math.sqrt(abs(ddot(step, dsymv(1.0, gram, step))))
        if (drift + size / 2) * size < enough:
            # Weights that have rounded to zero could hide a separating direction.
            sound = min(map(truediv, factor.diagonal().tolist(), pivots)) > 5e-3
            return params if sound else None
    return None


@np.errstate(all="ignore")
def on_subsets(
    matrix: np.ndarray, labels: np.ndarray, params: np.ndarray, subsets: Sequence[Any]
) -> np.ndarray | None:
    """The log odds of every row under the fit to each subset, or None if one calls for more care.

    All start from the fit to every row, `params`, and keep the information that they have there.
    """
    rows, columns = len(matrix), matrix.T
    if rows * len(subsets) > _MOST_SUBSET_NUMBERS:
        return None
    everyone = np.arange(rows)
    counts = np.array([np.bincount(everyone[it], minlength=rows) for it in subsets], dtype=float)
    against = 1 / (1 + np.exp(matrix.dot(params)))
    weights = against - against * against
    whole, inverses = upper_gram(matrix, weights), []
    pivots = dpotrf(whole)[0].diagonal()
    for own in counts:
        out = np.flatnonzero(own != 1)
        lost = upper_gram(columns.take(out, axis=1).T, (1 - own[out]) * weights[out])
        factor, inverse, failed = dposv(whole - lost, np.eye(len(params)))
        if failed or not (factor.diagonal() > 0.1 * pivots).all():
            return None
        inverses.append(inverse)

    negatives, stacked = (counts * ~labels).dot(matrix), np.array(inverses)
    found, counted, last = np.tile(params, (len(counts), 1)), counts * against, math.nan
    for _ in range(2 * _MAX_STEPS):
        scores = counted.dot(matrix) - negatives
        steps = np.vecdot(stacked, scores[:, None])
        found += steps
        index = np.dot(found, columns, counted)
        size = math.sqrt(abs(np.vdot(steps, scores)) / (len(counts) * weights.sum()))
        # The steps shrink geometrically, so the next is about size² / last.
        if size < _TOLERANCE or (size < 1e-5 and size * size < _TOLERANCE * last):
            return index
        np.exp(index, counted)
        counted += 1.0
        np.divide(counts, counted, counted)
        last = size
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
