"""Generalised linear models for a binary response."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from karmic_sim.errors import DataError, unknown
from karmic_sim.estimators.base import FormulaEstimator
from karmic_sim.estimators.glm.fit import GLMFit
from karmic_sim.estimators.glm.newton import maximise
from karmic_sim.estimators.glm.quick_logistic import quick_logistic
from karmic_sim.estimators.glm.scaling import rescale
from karmic_sim.formulas.formula import Formula, ModelData
from karmic_sim.links import LINKS

if TYPE_CHECKING:
    import pandas as pd

    from karmic_sim.formulas.array_frame import ArrayFrame
    from karmic_sim.truth import Truth

_ENGINES = ("statsmodels", "newton")
_STATSMODELS = "karmic_sim.estimators.glm.statsmodels_engine"


@dataclass(frozen=True)
class GLM(FormulaEstimator):
    """Binomial regression by maximum likelihood, as R's `glm(formula, binomial(link))`.

    Parameters
    ----------
    formula
        An R-style formula. The response's second level is the positive class.
    link
        "logit", "probit" or "cloglog".
    engine
        "statsmodels", or "newton", which skips that library for speed. They agree to 1e-8 and
        raise the same errors.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.GLM("y ~ x").fit(frame)
    >>> round(fit.params["x"])  # The law's slope is its separation.
    2
    """

    formula: str = "y ~ ."
    _: KW_ONLY
    link: str = "logit"
    engine: str = "statsmodels"

    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        Formula(self.formula)
        if self.link not in tuple(LINKS):
            raise unknown("link", self.link, LINKS)
        if self.engine not in _ENGINES:
            raise unknown("engine", self.engine, _ENGINES)

    def fit(self, frame: pd.DataFrame | ArrayFrame, *, rng: Any = None) -> GLMFit:
        """Fit to the complete rows. Nothing is random, so `rng` is not used."""
        data = Formula(self.formula).model_data(frame)
        matrix, labels = data.matrix, data.labels
        rows, width = matrix.shape
        if not 0 < width <= rows:
            raise DataError(
                f"the formula {self.formula!r} has {width:,} coefficients, and there are "
                f"{rows:,} complete rows. It needs at least one, and no more than there are rows."
            )
        if self.link == "logit":
            params = quick_logistic(matrix, labels, data.encoder.intercept)
            if params is not None:
                return GLMFit(self, data, self._finish(params, matrix, labels))
        return self._fit_with_care(data)

    def _fit_with_care(self, data: ModelData) -> GLMFit:
        matrix, kept, to_original = rescale(data.matrix, data.encoder.intercept)
        if not len(kept):
            raise DataError(f"every column of the formula {self.formula!r} is zero.")
        start = maximise(matrix, data.labels, self.link, [data.columns[at] for at in kept])
        params = np.zeros(len(data.columns))
        params[kept] = to_original @ self._finish(start, matrix, data.labels)
        return GLMFit(self, data, params, kept)

    def _finish(self, start: np.ndarray, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.engine == "newton":
            return start
        return import_module(_STATSMODELS).fit_from(start, matrix, labels, self.link)

    def load_libraries(self) -> None:
        """Import what `fit` will need."""
        if self.engine == "statsmodels":
            import_module(_STATSMODELS)

    def linear_link(self) -> str:
        return self.link

    def rate(self, truth: Truth) -> float:
        """1, the parametric rate, if the model contains the true η; otherwise NaN."""
        linear = Formula(self.formula).spans_lines(truth.relevant, truth.columns)
        return 1.0 if linear and truth.link == self.link else math.nan
