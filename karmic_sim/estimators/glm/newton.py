"""Newton's method with step halving, for any link and for data that are hard to fit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

from karmic_sim.base.errors import DataError, SeparationError
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.scaling import triangular_factor
from karmic_sim.estimators.glm.separation import REMEDY, separating_direction
from karmic_sim.formulas.encoder import INTERCEPT
from karmic_sim.formulas.values import listing

_ORDINARY_STEPS = 15
_MAX_STEPS = 300


class Surface(NamedTuple):
    """An objective near some coefficients."""

    height: float
    gradient: np.ndarray
    root: np.ndarray
    """A matrix A such that AᵀA is minus the second derivative."""


Objective = Callable[[np.ndarray], Surface]


def likelihood(cases: Cases, params: np.ndarray) -> Surface:
    height, slope, curvature = cases.derivatives(cases.predictor(params))
    return Surface(height.sum(), slope @ cases.matrix, cases.matrix * np.sqrt(curvature)[:, None])


def maximise(cases: Cases, names: Sequence[str]) -> np.ndarray:
    """The maximum likelihood estimate, for independent and well scaled columns.

    Settling quickly, with information in every direction, proves that it exists. Only other fits
    pay for the linear programme.
    """
    matrix, signs, objective = cases.matrix, cases.signs, partial(likelihood, cases)
    params, factor = climb(cases, objective, None, _ORDINARY_STEPS)
    if factor is not None:
        relative = factor.diagonal() / triangular_factor(matrix).diagonal()
        if np.abs(relative).min() > 1e-3:
            return params
    if (signs * (matrix @ params)).min() > 1e-6:
        raise _separated(matrix, signs, params, names)
    if (direction := separating_direction(matrix, signs)) is not None:
        raise _separated(matrix, signs, direction, names)
    params, factor = climb(cases, objective, params, _MAX_STEPS)
    if factor is None:
        raise DataError(
            "the fit does not settle: the classes barely overlap, or columns are nearly collinear. "
            "Use fewer terms, or GLM(penalty='ridge')."
        )
    return params


def climb(
    cases: Cases,
    objective: Objective,
    start: np.ndarray | None,
    steps: int,
    tolerance: float = 1e-7,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The coefficients reached and, if they have settled, the factor of the curvature."""
    params = _cold_start(cases) if start is None else start
    here, index = objective(params), cases.predictor(params)
    for _ in range(steps):
        factor = triangular_factor(here.root)
        step, _ = dpotrs(factor, here.gradient)
        if not np.abs(step).max() < 1e100:
            break
        move = cases.matrix @ step
        if (np.abs(move) < tolerance * (1 + np.abs(index))).all():
            return params + step, factor
        floor = here.height - 1e-9 * abs(here.height)
        for _ in range(60):
            here = objective(params + step)
            if here.height >= floor:
                break
            step, move = step / 2, move / 2
        params, index = params + step, index + move
    return params, None


def _cold_start(cases: Cases) -> np.ndarray:
    """Zero, unless an offset would then put the probabilities where the likelihood is flat."""
    if cases.offset is None:
        return np.zeros(cases.matrix.shape[1])
    return np.linalg.lstsq(cases.matrix, -cases.offset)[0]


def _separated(
    matrix: np.ndarray, signs: np.ndarray, direction: np.ndarray, names: Sequence[str]
) -> SeparationError:
    margins = signs * (matrix @ direction)
    decided = np.count_nonzero(margins > 1e-8 * np.abs(direction).max())
    sizes = np.abs(direction)
    order = [at for at in np.argsort(-sizes, kind="stable") if sizes[at] > 1e-6 * sizes.max()]
    causes = [names[at] for at in order if names[at] != INTERCEPT]
    return SeparationError(
        f"the classes are separated: {listing(causes, 4)} can predict {decided:,} of "
        f"{len(signs):,} rows without error, so the maximum likelihood estimate is infinite. "
        + REMEDY
    )
