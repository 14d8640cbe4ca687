"""A model matrix in units that a solver can trust, less the columns that repeat earlier ones."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

_ALIASED = 1e-7
"""The share of a column that must be new, as in R's `lm`."""
_SAMPLE = 1_001


class Scaled(NamedTuple):
    """Independent columns of moderate size."""

    matrix: np.ndarray
    kept: np.ndarray
    """The position of each among the original columns."""
    to_original: np.ndarray
    """The map from their coefficients to those of the original columns that are kept."""
    width: int
    """The number of the original columns."""

    def params(self, found: np.ndarray) -> np.ndarray:
        """Coefficients of the original columns, with NaN for those that were left out."""
        return self._padded(self.to_original @ found)

    def standard_errors(self, factor: np.ndarray) -> np.ndarray:
        """The errors of those coefficients, from the triangular factor of the information."""
        root = solve_triangular(factor, self.to_original.T, trans="T")
        return self._padded(np.hypot.reduce(np.abs(root), axis=0))

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padded = np.full(self.width, np.nan)
        padded[self.kept] = values
        return padded


def rescale(matrix: np.ndarray, intercept: bool) -> Scaled:
    """Centre and scale by medians, which one wild value cannot drag away from the other rows."""
    sample = matrix[:: -(-len(matrix) // _SAMPLE)]
    middle = len(sample) // 2
    centre = np.zeros(matrix.shape[1])
    if intercept:
        centre[1:] = np.partition(sample[:, 1:], middle, axis=0)[middle]
    scaled = np.subtract(matrix, centre, order="F")
    largest = np.maximum(scaled.max(axis=0), -scaled.min(axis=0))
    typical = np.partition(np.abs(sample - centre), middle, axis=0)[middle]
    spread = np.where(typical > 1e-15 * largest, typical, largest)
    # What varies only in its last bits, such as 0.3 beside 0.1 + 0.2, is a constant.
    spread[largest <= 1e-15 * np.abs(centre)] = np.inf
    scaled /= spread

    kept = _independent(triangular_factor(scaled))
    to_original = np.diag(1 / spread[kept])
    if intercept:
        to_original[0] -= centre[kept] / spread[kept]
    independent = scaled if len(kept) == len(spread) else scaled.T[kept].T
    return Scaled(independent, kept, to_original, len(spread))


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """Upper triangular R with RᵀR = XᵀX: by Cholesky where that is accurate, else by QR."""
    gram = matrix.T @ matrix
    factor, failed = lapack.dpotrf(gram)
    if not failed and (factor.diagonal() ** 2 > 1e-6 * gram.diagonal()).all():
        return factor
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _independent(factor: np.ndarray) -> np.ndarray:
    """The columns that add to those before them."""
    lengths = np.linalg.norm(factor, axis=0)
    if len(factor) == len(lengths) and (np.abs(factor.diagonal()) > _ALIASED * lengths).all():
        return np.arange(len(lengths))
    basis = np.empty((len(lengths), len(factor)))
    kept: list[int] = []
    for at, rest in enumerate(factor.T):
        earlier = basis[: len(kept)]
        for _ in range(2):  # The second pass removes the rounding error of the first.
            rest = rest - (earlier @ rest) @ earlier
        if (length := np.linalg.norm(rest)) > _ALIASED * lengths[at]:
            basis[len(kept)] = rest / length
            kept.append(at)
    return np.array(kept, dtype=int)
