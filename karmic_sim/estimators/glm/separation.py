"""Whether a hyperplane separates the classes, by linear programming.

The maximum likelihood estimate exists unless some direction b has sᵢ·xᵢᵀb ≥ 0 in every row, with
signs s = ±1, and > 0 in some. That is so for every link here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from karmic_sim.base.errors import DataError, SeparationError
from karmic_sim.formulas.formula import ModelData

REMEDY = (
    "Use GLM(penalty='firth') or GLM(penalty='ridge'), drop the term, or merge rare categories."
)
_TIE = 1e-9
"""Rows closer than this to the hyperplane, in the columns' own spreads, lie on it."""
_ROWS_A_ROUND = 500
KEEPS_SEPARATED = ContextVar("keeps_separated", default=False)


@contextmanager
def keeping_separated() -> Iterator[None]:
    """Make `GLM.fit` warn of separated classes and return R's fit, whoever's code calls it.

    A study or a fold that refused such samples would leave out the worst fits.
    """
    token = KEEPS_SEPARATED.set(True)
    try:
        yield
    finally:
        KEEPS_SEPARATED.reset(token)


def separating_direction(matrix: np.ndarray, signs: np.ndarray) -> np.ndarray | None:
    """Such a direction, if there is one. The columns must be independent and well scaled.

    Few rows bind, so the programme starts with a sample and takes in those that it violates.
    """
    from scipy.optimize import linprog

    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    weights = signs / np.where(lengths > 0, lengths, 1.0)
    total = weights @ matrix
    active = np.zeros(len(matrix), dtype=bool)
    active[:: -(-len(matrix) // _ROWS_A_ROUND)] = True
    while True:
        # The solver's tolerances are absolute: larger rows put them well below that for a tie.
        rows = matrix[active] * (1e3 * weights[active, None])
        solution = linprog(-total, A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1))
        if solution.x is None:
            raise DataError(f"cannot tell whether the classes are separated: {solution.message}")
        margins = weights * (matrix @ solution.x)
        violated = np.flatnonzero((margins < -_TIE) & ~active)
        if not len(violated):
            # A direction that separates can be stretched until it meets the bounds.
            found = np.abs(solution.x).max() > 0.5 and margins.max() > _TIE
            return solution.x if found else None
        active[violated[np.argsort(margins[violated])[:_ROWS_A_ROUND]]] = True


def pure_baseline(data: ModelData) -> SeparationError | None:
    """The error for a baseline of one class. It has no column, so others would get the blame."""
    for variable, numbers in data.level_numbers.items():
        levels, rows = data.encoder.codings[variable].levels, numbers == 0
        if not (levels and data.encoder.intercept and (variable,) in data.encoder.terms.terms):
            continue
        labels = data.labels[rows if data.weights is None else rows & (data.weights > 0)]
        if len(labels) and (labels.min() == 1 or labels.max() == 0):
            return SeparationError(
                f"the classes are separated: {variable.label!r} is {levels[0]!r} in "
                f"{len(labels):,} of {len(rows):,} rows, all of one class, so the maximum "
                f"likelihood estimate is infinite. {REMEDY}"
            )
    return None
