"""Newton's method with step halving, for any link and for data that are hard to fit."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrs

from karmic_sim.errors import DataError, SeparationError
from karmic_sim.estimators.glm.losses import LOG_LIKELIHOODS
from karmic_sim.estimators.glm.scaling import triangular_factor
from karmic_sim.estimators.glm.separation import separating_direction
from karmic_sim.formulas.columns import listing
from karmic_sim.formulas.encoder import INTERCEPT

_ORDINARY_STEPS = 15
_MAX_STEPS = 300


def maximise(matrix: np.ndarray, labels: np.ndarray, link: str, names: Sequence[str]) -> np.ndarray:
    """The maximum likelihood estimate, for independent and well scaled columns.

    Settling quickly, with information in every direction, proves that it exists. Only other fits
    pay for the linear programme.
    """
    signs = np.where(labels, 1.0, -1.0)
    params, factor = _climb(matrix, signs, link, np.zeros(len(names)), _ORDINARY_STEPS)
    if factor is not None:
        relative = factor.diagonal() / triangular_factor(matrix).diagonal()
        if np.abs(relative).min() > 1e-3:
            return params
    if (signs * (matrix @ params)).min() > 1e-6:
        raise _separated(matrix, signs, params, names)
    if (direction := separating_direction(matrix, signs)) is not None:
        raise _separated(matrix, signs, direction, names)
    params, factor = _climb(matrix, signs, link, params, _MAX_STEPS)
    if factor is None:
        raise DataError(
            "the fit does not settle: the classes barely overlap, or columns are nearly collinear. "
            "Use fewer terms, or a penalised model."
        )
    return params


def _climb(
    matrix: np.ndarray, signs: np.ndarray, link: str, params: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The coefficients reached and, if they have settled, the factor of the information."""
    derivatives = LOG_LIKELIHOODS[link]
    index = matrix @ params
    height, slope, curvature = derivatives(index, signs)
    for _ in range(steps):
        factor = triangular_factor(matrix * np.sqrt(curvature)[:, None])
        step, _ = dpotrs(factor, slope @ matrix)
        if not np.abs(step).max() < 1e100:
            break
        move = matrix @ step
        if (np.abs(move) < 1e-7 * (1 + np.abs(index))).all():
            return params + step, factor
        floor = height.sum() * (1 + 1e-9)
        for _ in range(60):
            height, slope, curvature = derivatives(index + move, signs)
            if height.sum() >= floor:
                break
            step, move = step / 2, move / 2
        params, index = params + step, index + move
    return params, None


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
        "Drop the term, merge rare categories, or use a penalised model such as scikit-learn's "
        "LogisticRegression."
    )
