"""Penalised likelihoods, whose maximum is finite even when the classes are separated."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dtrtrs

from karmic_sim.base.errors import DataError
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.losses import information_and_rise
from karmic_sim.estimators.glm.newton import Objective, Surface, climb, likelihood
from karmic_sim.estimators.glm.scaling import triangular_factor

_MAX_STEPS = 2_000
_MAX_FIRTH_STEPS = 50_000
"""Where two peaks are about to merge the top is nearly flat, and the climb takes thousands."""
_TOLERANCE = 1e-9
"""Tighter than for the likelihood, since the steps of Firth's fit shrink only geometrically."""
_NUDGE = 0.01
_BEYOND = 3.0


def firth(cases: Cases) -> np.ndarray:
    """The maximum of the log-likelihood plus ½ log det(information), for independent columns.

    That sum is not concave. On small samples it can have a second peak with steeper slopes, so a
    second climb starts from beyond the first peak.
    """
    objective = partial(_jeffreys, cases)
    near = _maximise(cases, objective, _MAX_FIRTH_STEPS)
    with np.errstate(all="ignore"):
        far, settled = climb(cases, objective, _BEYOND * near, _MAX_STEPS, _TOLERANCE)
        higher = settled is not None and objective(far).height > objective(near).height + 1e-6
    return far if higher else near


def ridge(cases: Cases, strength: float, intercept: bool) -> np.ndarray:
    """The maximum of the log-likelihood less ½ strength ‖β‖², where β leaves out the intercept."""
    strengths = np.full(cases.matrix.shape[1], strength)
    centre = np.zeros(len(strengths))
    if intercept:
        strengths[0], centre[1:] = 0.0, cases.matrix[:, 1:].mean(axis=0)
    centred = replace(cases, matrix=cases.matrix - centre)
    params = _maximise(centred, partial(_shrunk, centred, strengths), _MAX_STEPS)
    params[0] -= centre @ params
    return params


def _maximise(cases: Cases, objective: Objective, steps: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        params, factor = climb(cases, objective, None, steps, _TOLERANCE)
    if factor is None:
        raise DataError(
            "the penalised fit does not settle. Put the columns on moderate scales, as with "
            "scale(x), or use fewer terms or a stronger ridge."
        )
    return params


def _shrunk(cases: Cases, strengths: np.ndarray, params: np.ndarray) -> Surface:
    height, gradient, root = likelihood(cases, params)
    root = np.vstack([root, np.diag(np.sqrt(strengths))])
    return Surface(height - strengths @ params**2 / 2, gradient - strengths * params, root)


def _jeffreys(cases: Cases, params: np.ndarray) -> Surface:
    matrix, index = cases.matrix, cases.predictor(params)
    height, slope, curvature = cases.derivatives(index)
    information, rise = information_and_rise(index, cases.link)
    root = matrix * np.sqrt(cases.weighted(information))[:, None]
    factor = triangular_factor(root)
    leverage = np.square(dtrtrs(factor, root.T, trans=1)[0]).sum(axis=0)
    # With the leverages held fixed, the penalty bends at least as much as it really does. So a
    # step with that curvature does not overshoot.
    bend = np.maximum(rise - information_and_rise(index + _NUDGE, cases.link)[1], 0) / _NUDGE
    return Surface(
        height.sum() + np.log(np.abs(factor.diagonal())).sum(),
        (slope + leverage * rise / 2) @ matrix,
        matrix * np.sqrt(curvature + leverage * bend / 2)[:, None],
    )
