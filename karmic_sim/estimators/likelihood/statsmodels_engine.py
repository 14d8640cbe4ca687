"""The fit by statsmodels. Importing this module imports that library."""

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

_LINKS = {
    "logit": families.links.Logit,
    "probit": families.links.Probit,
    "cloglog": families.links.CLogLog,
}


class _FullRankGLM(GLM):
    """Spares the singular value decomposition that would count columns known to be independent."""

    def initialize(self) -> None:
        self.wnobs, width = self.exog.shape
        self.df_model = width - 1
        self.df_resid = self.wnobs - width


def fit_from(start: np.ndarray, matrix: np.ndarray, labels: np.ndarray, link: str) -> np.ndarray:
    """The coefficients of statsmodels' `GLM.fit`, which needs one iteration from a good start."""
    family = families.Binomial(_LINKS[link]())
    model = _FullRankGLM(labels.astype(float), matrix, family, hasconst=False)
    return model.fit(start_params=start, maxiter=1, wls_method="qr").params
