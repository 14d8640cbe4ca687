"""The fit by statsmodels. Importing this module imports that library."""

from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from karmic_sim.links import LINKS

_LINKS = {
    "logit": families.links.Logit,
    "probit": families.links.Probit,
    "cloglog": families.links.CLogLog,
}


class _Bernoulli(families.Binomial):
    """One trial a row, which spares the three log-gamma functions of a binomial coefficient."""

    def loglike_obs(self, endog: np.ndarray, mu: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
        return np.log(np.abs(1 - endog - mu))


class _FullRankGLM(GLM):
    """Spares the singular value decomposition that would count columns known to be independent."""

    def initialize(self) -> None:
        self.wnobs, width = self.exog.shape
        self.df_model = width - 1
        self.df_resid = self.wnobs - width


def fit_from(start: np.ndarray, matrix: np.ndarray, labels: np.ndarray, link: str) -> np.ndarray:
    """The coefficients of statsmodels' `GLM.fit`, which needs one iteration from a good start.

    That iteration is Fisher scoring, as in the default IRLS, without its two decompositions of the
    whole matrix and with a third of its memory.
    """
    model = _FullRankGLM(labels.astype(float), matrix, _Bernoulli(_LINKS[link]()), hasconst=False)
    with np.errstate(all="ignore"):
        params = model.fit(
            start_params=start,
            method="newton",
            optim_hessian="eim",
            cov_type="eim",
            maxiter=1,
            ridge_factor=0,
            warn_convergence=False,
        ).params
    if not (np.abs(params - start) <= 1e-9 * (1 + np.abs(start))).all():
        # statsmodels clips probabilities near 0 and 1, and there steps away from the maximum.
        probabilities = LINKS[link].to_probability(matrix @ start)
        if min(probabilities.min(), 1 - probabilities.max()) < 1e-9:
            return start
    return params
