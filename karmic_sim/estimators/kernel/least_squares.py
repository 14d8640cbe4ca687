"""Many small weighted polynomial fits at once, from their sums.

With u the offset of a datum from the point of the fit and w its weight, the sums are
`moments[a]` = Σ w·uᵃ and `responses[a]` = Σ w·y·uᵃ, each an array over the points.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

Term = tuple[int, ...]
"""A monomial as its coordinates in order, with repeats: (0, 0, 1) is u₀²·u₁, and () is 1."""

Sums = dict[Term, np.ndarray]

SINGULAR = 1e-10
"""A term is redundant when the earlier ones leave less than this share of its sum of squares."""

ROUNDING = 1e-13
"""The noise in such a share, which each small share before it magnifies."""


@cache
def terms(dim: int, degree: int) -> tuple[Term, ...]:
    """The monomials up to a total degree, lowest first."""
    return tuple(
        term
        for order in range(degree + 1)
        for term in combinations_with_replacement(range(dim), order)
    )


@dataclass(frozen=True)
class LocalFits:
    """The solutions. All but `degree` have no meaning in an empty window."""

    value: np.ndarray
    leverage: np.ndarray
    """The weight in `value` of a datum that lies at the point itself."""
    degree: np.ndarray
    """The highest at which the system is regular, or −1 in an empty window."""
    pivots: Sums
    """Each term's weighted sum of squares, once the earlier terms are projected out."""


def solve(moments: Sums, responses: Sums, dim: int, degree: int) -> LocalFits:
    """The intercept of each fit, at the highest degree up to `degree` that its data support.

    Elimination in order of degree makes the fit a sum with one part for each term, so the fits of
    lower degree are its partial sums. All is elementwise: no point affects another's rounding.
    """
    basis = terms(dim, degree)
    lower = [
        [moments[tuple(sorted(row + column))] for column in basis[: i + 1]]
        for i, row in enumerate(basis)
    ]
    right = [responses[term] for term in basis]
    at_point: list[np.ndarray | float] = [float(not term) for term in basis]

    shape = moments[()].shape
    value, leverage = np.zeros(shape), np.zeros(shape)
    reached = np.full(shape, -1, dtype=np.int8)
    regular = moments[()] > 0
    least_share: np.ndarray | float = 1.0
    value_so_far: np.ndarray | float = 0.0
    leverage_so_far: np.ndarray | float = 0.0

    with np.errstate(all="ignore"):
        for j, term in enumerate(basis):
            pivot = lower[j][j]
            if term:
                share = pivot / moments[tuple(sorted(term + term))]
                regular &= (share > SINGULAR) & (share * least_share > ROUNDING)
                least_share = np.minimum(least_share, share)
            gain = at_point[j] / pivot
            value_so_far = value_so_far + gain * right[j]
            leverage_so_far = leverage_so_far + gain * at_point[j]
            if j + 1 == len(basis) or len(basis[j + 1]) > len(term):
                np.copyto(value, value_so_far, where=regular)
                np.copyto(leverage, leverage_so_far, where=regular)
                reached += regular
            for i in range(j + 1, len(basis)):
                factor = lower[i][j] / pivot
                right[i] = right[i] - factor * right[j]
                at_point[i] = at_point[i] - factor * at_point[j]
                for k in range(j + 1, i + 1):
                    lower[i][k] = lower[i][k] - factor * lower[k][j]

    return LocalFits(value, leverage, reached, {t: lower[j][j] for j, t in enumerate(basis)})
