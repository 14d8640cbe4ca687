"""The fit by statsmodels. Importing this module imports that library."""

import copy
import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrs
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from karmic_sim.base.errors import DataError
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.newton import likelihood
from karmic_sim.estimators.glm.quick_logistic import gram
from karmic_sim.estimators.glm.scaling import triangular_factor
from karmic_sim.formulas.formula import ModelData

_FAMILIES = {
    "logit": families.Binomial(families.links.Logit()),
    "probit": families.Binomial(families.links.Probit()),
    "cloglog": families.Binomial(families.links.CLogLog()),
}
_LAST_STEP = 1e-8
"""statsmodels stops after a step that is shorter than this."""
_MAX_ITERATIONS = 50
_SETTLED = 1e-14
"""A bound on scoreᵀ information⁻¹ score for each row. The columns' units do not change it."""


class _LeanGLM(GLM):
    """statsmodels' model for one fit by Fisher scoring, less the work that no step depends on."""

    def initialize(self) -> None:
        # The columns are known to be independent, so no decomposition needs to count them.
        self.wnobs, width = self.exog.shape
        self.df_model = width - 1
        self.df_resid = self.wnobs - width
        self._point = [math.inf] * width

    def loglike(self, params: np.ndarray) -> float:
        """Not computed: the steps and the test of convergence read only its derivatives."""
        return math.nan

    def score(self, params: np.ndarray) -> np.ndarray:
        self._move_to(params)
        return self._score

    def hessian(self, params: np.ndarray, observed: bool = False) -> np.ndarray:
        self._move_to(params)
        return self._hessian

    def _move_to(self, params: np.ndarray) -> None:
        """Compute both derivatives, unless the step that led here was the last."""
        if math.dist(params.tolist(), self._point) <= _LAST_STEP:
            return
        if self.family is _FAMILIES["logit"]:  # The link's derivative and the variance cancel.
            mean = self.predict(params)
            residuals = (self.endog - mean) * self.iweights
            weights = (mean - mean * mean) * self.iweights
        else:
            residuals = self.score_factor(params, 1.0)
            weights = self.hessian_factor(params, 1.0, observed=False)
        self._point = params.tolist()
        self._score, self._hessian = residuals.dot(self.exog), -gram(self.exog, weights)


def fit_from(start: np.ndarray, cases: Cases) -> np.ndarray:
    """The coefficients at which statsmodels' `GLM.fit` converges, in one step from a good start.

    Its steps are Fisher scoring, as in the default IRLS, without that method's two decompositions
    of the whole matrix and with a third of its memory.
    """
    model = _LeanGLM(
        cases.labels.astype(float),
        cases.matrix,
        _FAMILIES[cases.link],
        offset=cases.offset,
        var_weights=cases.weights,
        hasconst=False,
    )
    with np.errstate(all="ignore"):
        try:
            result = model.fit(
                start_params=start,
                method="newton",
                cov_type="eim",
                maxiter=_MAX_ITERATIONS,
                ridge_factor=0,
                warn_convergence=False,
            )
        except np.linalg.LinAlgError:
            return _at_maximum([start], cases)
        params, report = result.params, result.mle_retvals
        score = report["score"]  # Of the mean log-likelihood.
        remaining = len(cases.labels) * score @ result.normalized_cov_params @ score
        has_stayed = math.dist(params.tolist(), start.tolist()) <= _LAST_STEP
        if report["converged"] and abs(remaining) < _SETTLED and has_stayed:
            return params
        return _at_maximum([params, start], cases)


def _at_maximum(candidates: list[np.ndarray], cases: Cases) -> np.ndarray:
    """The candidate that best solves the exact likelihood equations, which it must solve.

    statsmodels clips probabilities near 0 and 1, and there it can step away from the maximum.
    """

    def remaining(params: np.ndarray) -> float:
        _, score, root = likelihood(cases, params)
        size = score @ dpotrs(triangular_factor(root), score)[0] / len(root)
        return size if size >= 0 else np.inf

    best = min(candidates, key=remaining)
    if remaining(best) > _SETTLED:
        raise DataError(
            "statsmodels does not converge: the classes barely overlap, or columns are nearly "
            "collinear. Use fewer terms, or GLM(penalty='ridge')."
        )
    return best


def results(data: ModelData, link: str, params: pd.Series, options: dict[str, Any]) -> Any:
    """statsmodels' own results, on named columns in their own units. NaN marks an aliased one."""
    estimated = params.notna().to_numpy()
    used = slice(None) if data.weights is None else data.weights > 0
    endog: Any = pd.Series(data.labels[used].astype(float), name=data.response.name)
    weights = None if data.weights is None else data.weights[used]
    if data.trials is not None:
        trials = data.trials[used]
        endog = pd.DataFrame({"successes": endog * trials, "failures": (1 - endog) * trials})
        weights = None if np.array_equal(weights, trials) else weights / trials  # type: ignore[arg-type]
    exog = pd.DataFrame(data.matrix[used][:, estimated], columns=params.index[estimated])
    offset = None if data.offset is None else data.offset[used]
    model = GLM(endog, exog, copy.deepcopy(_FAMILIES[link]), offset, var_weights=weights)
    start = params[estimated].to_numpy()
    found = model.fit(**{"start_params": start, **options})
    if not np.allclose(exog @ found.params, exog @ start, rtol=1e-4, atol=1e-4):
        raise DataError(
            "statsmodels loses the maximum on these columns: their scales are extreme, or some "
            "probabilities round to 0 or 1. Standardise them, as with scale(x)."
        )
    return found
