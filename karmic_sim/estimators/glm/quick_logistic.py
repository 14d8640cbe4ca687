"""Newton's method for an ordinary logistic fit, in as few array operations as it takes.

With the coefficients β and q = 1 / (1 + exp(Xβ)), the chance of a negative, the score is
Xᵀ(q − 1 + y) and the information Xᵀ diag(q − q²) X.
"""

import math
from operator import truediv
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot, idamax
from scipy.linalg.lapack import dposv, dpotrf, dpotrs

_TOLERANCE = 4e-9
"""The bound on the root mean square error of the linear predictor."""
_REUSE = 0.02
"""The information is reused until some row's linear predictor has moved this far."""
_MAX_STEPS = 14
_BLOCK = 16_384


class QuickLogistic:
    """The maximum likelihood estimate `params`, which is None if the data call for more care.

    An estimate proves that the classes are not separated: under separation every Newton step
    moves some row's linear predictor by at least 1, so the steps never become small.
    Any weights have a mean of 1, and none is so small that its row could move unnoticed.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, intercept: bool
    ) -> None:
        self.params: np.ndarray | None = None
        self._matrix, self._labels, products = matrix, labels, gram(matrix, weights)
        self._root, failed = dpotrf(products)
        pivots, squares = self._root.diagonal().tolist(), products.diagonal().tolist()
        if failed or not (min(squares) > 1e-100 and sum(squares) < 1e100):
            return
        if min(map(truediv, pivots, map(math.sqrt, squares))) < 1e-2:
            return
        negatives = (1.0 - labels if weights is None else weights * ~labels).dot(matrix)
        if intercept:
            start = _discriminant(self._root, products[0] - 2 * negatives, len(matrix))
        else:
            start = np.zeros(len(squares))
        self.params, self._factor = self._solve(matrix, negatives, weights, start)

    @np.errstate(all="ignore")
    def on_subsets(self, subsets: list[np.ndarray]) -> list[np.ndarray] | None:
        """The estimate on each subset of unweighted rows, or None if one calls for more care.

        Each takes a first step from the fit to all the rows, with its share of their information.
        """
        assert self.params is not None
        columns, is_negative = self._matrix.T, 1.0 - self._labels
        residuals = 1 / (1 + np.exp(self._matrix.dot(self.params))) - is_negative
        found = []
        for rows in subsets:
            matrix = columns.take(rows, axis=1).T
            step, _ = dpotrs(self._factor, residuals.take(rows).dot(matrix))
            start = self.params + step * (len(residuals) / max(len(rows), 1))
            params, _ = self._solve(matrix, is_negative.take(rows).dot(matrix), None, start)
            if params is None:
                return None
            found.append(params)
        return found

    def _solve(
        self, matrix: np.ndarray, negatives: np.ndarray, weights: Any, params: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """The estimate on some of the rows, and the Cholesky factor of the information near it."""
        index, factor, drift = matrix.dot(params), self._root, math.inf
        for _ in range(_MAX_STEPS):
            against = np.exp(index)
            against += 1.0
            np.reciprocal(against, against)
            expected = against if weights is None else against * weights
            score = expected.dot(matrix) - negatives
            if drift < _REUSE:
                step, _ = dpotrs(factor, score)
            else:
                factor, step, failed = dposv(gram(matrix, expected - expected * against), score)
                drift = 0.0
                if failed:
                    break
            params += step
            move = matrix.dot(step)
            furthest = abs(move.item(idamax(move)))
            # On the way no weight is off by more than this share, and so neither is the step.
            if (drift + furthest / 2) * math.sqrt(ddot(move, move) / len(move)) < _TOLERANCE:
                # Weights that have rounded to zero could hide a separating direction.
                is_sound = min((factor.diagonal() / self._root.diagonal()).tolist()) > 5e-3
                return params if is_sound else None, factor
            index += move
            drift += furthest
        return None, factor


def _discriminant(root: np.ndarray, signed: np.ndarray, rows: int) -> np.ndarray:
    """Linear discriminant analysis, whose slopes are a multiple of least squares on labels ±1."""
    least_squares, mean = dpotrs(root, signed)[0], signed.item(0) / rows
    variance = 1 - mean * mean
    start = least_squares * (2 / max(1 - ddot(least_squares, signed) / rows, 0.05 * variance))
    start[0] += 2 * (math.atanh(mean) - mean / variance)
    return start


def gram(matrix: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Xᵀ diag(weights) X."""
    rows, width = matrix.shape
    if rows > _BLOCK:
        blocks = (slice(start, start + _BLOCK) for start in range(0, rows, _BLOCK))
        parts = (gram(matrix[at], None if weights is None else weights[at]) for at in blocks)
        return sum(parts, np.zeros((width, width)))
    columns = matrix.T
    if rows < 2_000 or width > 10:
        return (columns if weights is None else columns * weights).dot(matrix)
    # On a few long columns BLAS's matrix product takes twice as long as these.
    found = np.empty((width, width))
    for at, column in enumerate(columns):
        weighted = column if weights is None else column * weights
        found[at:, at] = found[at, at:] = columns[at:].dot(weighted)
    return found
