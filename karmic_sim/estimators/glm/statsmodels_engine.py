"""The fit by statsmodels. Importing this module imports that library."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrs
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from karmic_sim.base.errors import DataError
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.newton import likelihood
from karmic_sim.estimators.glm.quick_logistic import upper_gram
from karmic_sim.estimators.glm.scaling import triangular_factor
from karmic_sim.formulas.formula import ModelData

_LINKS = {
    "logit": families.links.Logit,
    "probit": families.links.Probit,
    "cloglog": families.links.CLogLog,
}
_MAX_ITERATIONS = 50
_SETTLED = 1e-14
"""A bound on scoreᵀ information⁻¹ score for each row. The columns' units do not change it."""


class _Bernoulli(families.Binomial):
    """One trial a row, which spares the three log-gamma functions of a binomial coefficient."""

    def loglike_obs(
        self, endog: np.ndarray, mu: np.ndarray, var_weights: Any = 1.0, scale: float = 1.0
    ) -> np.ndarray:
        return var_weights * np.log(np.abs(1 - endog - mu))


class _LeanGLM(GLM):
    """statsmodels' model for one fit by Fisher scoring, less the work that it would repeat."""

    def initialize(self) -> None:
        # The columns are known to be independent, so no decomposition needs to count them.
        self.wnobs, width = self.exog.shape
        self.df_model = width - 1
        self.df_resid = self.wnobs - width
        self._latest: dict[str, tuple[bytes, Any]] = {}
        self._curvature: tuple[np.ndarray, np.ndarray] | None = None

    def _once(self, compute: Callable[..., Any], params: np.ndarray, **options: Any) -> Any:
        name, key = compute.__name__, params.tobytes()
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, compute(params, **options)
        return self._latest[name][1]

    def predict(self, params: np.ndarray) -> np.ndarray:
        return self._once(super().predict, params)

    def loglike(self, params: np.ndarray) -> float:
        return self._once(self._height, params)

    def _height(self, params: np.ndarray) -> float:
        return self.family.loglike(self.endog, self.predict(params), self.var_weights)

    def score_factor(self, params: np.ndarray, scale: Any = None) -> np.ndarray:
        if not self._is_canonical:
            return super().score_factor(params, scale)
        return (self.endog - self.predict(params)) * self.iweights

    def hessian_factor(self, params: np.ndarray, scale: Any, observed: bool) -> np.ndarray:
        if not self._is_canonical:
            return super().hessian_factor(params, scale, observed)
        mean = self.predict(params)
        return (mean - mean * mean) * self.iweights

    @property
    def _is_canonical(self) -> bool:
        """Whether the link's derivative and the variance cancel."""
        return type(self.family.link) is families.links.Logit

    def hessian(self, params: np.ndarray, observed: bool = False) -> np.ndarray:
        """The last one serves again after a step of rounding size, as that from a good start is."""
        if self._curvature is None or not _are_close(params, self._curvature[0]):
            upper = upper_gram(self.exog, self.hessian_factor(params, 1.0, observed=False))
            self._curvature = params.copy(), -np.where(_lower(len(upper)), upper.T, upper)
        return self._curvature[1]


@lru_cache(maxsize=16)
def _lower(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool)


def _are_close(params: np.ndarray, others: np.ndarray) -> bool:
    pairs = zip(params.tolist(), others.tolist(), strict=True)
    return all(abs(one - other) <= 1e-8 * (1 + abs(other)) for one, other in pairs)


def fit_from(start: np.ndarray, cases: Cases) -> np.ndarray:
    """The coefficients at which statsmodels' `GLM.fit` converges, in one step from a good start.

    Its steps are Fisher scoring, as in the default IRLS, without that method's two decompositions
    of the whole matrix and with a third of its memory.
    """
    model = _LeanGLM(
        cases.labels.astype(float),
        cases.matrix,
        _Bernoulli(_LINKS[cases.link]()),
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
        if report["converged"] and abs(remaining) < _SETTLED and _are_close(params, start):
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
    model = GLM(endog, exog, families.Binomial(_LINKS[link]()), offset, var_weights=weights)
    start = params[estimated].to_numpy()
    found = model.fit(**{"start_params": start, **options})
    if not np.allclose(exog @ found.params, exog @ start, rtol=1e-4, atol=1e-4):
        raise DataError(
            "statsmodels loses the maximum on these columns: their scales are extreme, or some "
            "probabilities round to 0 or 1. Standardise them, as with scale(x)."
        )
    return found
