"""The fit that R's `glm` returns where the likelihood has no maximum.

Such a fit is wherever the iterations stop. So the start, the limits on the probabilities and the
test of convergence are all R's, and there is no step halving.
"""

import numpy as np
from scipy import linalg, special

from karmic_sim.base.links import LINKS
from karmic_sim.estimators.glm.scaling import rescale
from karmic_sim.formulas.formula import ModelData

_STEPS = 25
_TOLERANCE = 1e-8
_LEAST = float(np.finfo(float).eps)


def irls(data: ModelData, link: str) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their standard errors."""
    weights = np.ones(len(data.labels)) if data.weights is None else data.weights
    used = weights > 0
    trials = (weights if data.trials is None else data.trials)[used]
    weights, share = weights[used], data.labels[used].astype(float)
    offset = 0.0 if data.offset is None else data.offset[used]
    scaled = rescale(data.matrix[used], data.encoder.intercept)

    def deviance(mean: np.ndarray) -> float:
        return 2 * weights @ (special.rel_entr(share, mean) + special.rel_entr(1 - share, 1 - mean))

    index = LINKS[link].to_index((trials * share + 0.5) / (trials + 1))
    mean, slope = _mean_and_slope(index, link)
    for _ in range(_STEPS):
        root, before = slope * np.sqrt(weights / (mean * (1 - mean))), deviance(mean)
        working = index - offset + (share - mean) / slope
        rotated, factor = linalg.qr_multiply(scaled.matrix * root[:, None], root * working)
        found = linalg.solve_triangular(factor, rotated)
        index = scaled.matrix @ found + offset
        mean, slope = _mean_and_slope(index, link)
        if abs(deviance(mean) - before) < _TOLERANCE * (deviance(mean) + 0.1):
            break
    return scaled.params(found), scaled.standard_errors(factor)


def _mean_and_slope(index: np.ndarray, link: str) -> tuple[np.ndarray, np.ndarray]:
    """The probability and its derivative, kept from 0 and 1 as by R's `binomial(link)`."""
    if link == "logit":
        far = np.abs(index) > 30
        odds = np.where(far, _LEAST ** -np.sign(index), np.exp(np.clip(index, -30, 30)))
        return odds / (1 + odds), np.where(far, _LEAST, odds / (1 + odds) ** 2)
    if link == "probit":
        slope = np.exp(-(index**2) / 2) / np.sqrt(2 * np.pi)
    else:
        rate = np.exp(np.minimum(index, 700))
        slope = rate * np.exp(-rate)
    return np.clip(LINKS[link].to_probability(index), _LEAST, 1 - _LEAST), np.maximum(slope, _LEAST)
