"""Generalised linear models for a binary response."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from karmic_sim.base.errors import (
    DataError,
    SeparationError,
    SeparationWarning,
    SpecificationError,
    unknown,
)
from karmic_sim.base.links import LINKS
from karmic_sim.base.text import Words
from karmic_sim.base.validation import number_between
from karmic_sim.estimators.base import FormulaEstimator
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.fit import STATSMODELS, GLMFit
from karmic_sim.estimators.glm.irls import irls
from karmic_sim.estimators.glm.newton import maximise
from karmic_sim.estimators.glm.penalties import firth, ridge
from karmic_sim.estimators.glm.quick_logistic import QuickLogistic
from karmic_sim.estimators.glm.scaling import rescale
from karmic_sim.estimators.glm.separation import KEEPS_SEPARATED, pure_baseline
from karmic_sim.formulas.formula import Formula, ModelData

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from karmic_sim.base.truth import Truth
    from karmic_sim.formulas.array_frame import ArrayFrame

_ENGINES = ("statsmodels", "newton")
_PENALTIES = ("firth", "ridge")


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
        raise the same errors. A penalised fit does not use statsmodels.
    penalty
        "firth" adds ½ log det(information) to the log-likelihood. "ridge" subtracts
        ½ `strength` ‖β‖², where β is all but the intercept, in the columns' own units. Both give
        finite coefficients when the classes are separated.
    strength
        Of the ridge; 1 by default. It is 1/C in scikit-learn's `LogisticRegression`.
    weights
        The column of case weights, as in R: a row of weight 3 counts as three such rows.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.GLM("y ~ x").fit(frame)
    >>> round(fit.params["x"])  # The law's slope is its separation.
    2
    >>> separated = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 0, 1, 1]})
    >>> km.GLM("y ~ x", penalty="firth").fit(separated).predict(separated).round(2).tolist()
    [0.17, 0.17, 0.83, 0.83]
    """

    formula: str = "y ~ ."
    _: KW_ONLY
    link: str = "logit"
    engine: str = "statsmodels"
    penalty: str | None = None
    strength: float | None = None
    weights: str | None = None

    revision: ClassVar[int] = 1
    has_terms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.parsed_formula()
        if self.link not in tuple(LINKS):
            raise unknown("link", self.link, LINKS)
        if self.engine not in _ENGINES:
            raise unknown("engine", self.engine, _ENGINES)
        if self.penalty not in (None, *_PENALTIES):
            raise unknown("penalty", self.penalty, _PENALTIES)
        if self.strength is not None:
            if self.penalty != "ridge":
                raise SpecificationError("strength is for penalty='ridge' only.")
            object.__setattr__(self, "strength", number_between("strength", self.strength, 0))

    def parsed_formula(self) -> Formula:
        return Formula(self.formula, self.weights)

    def fit(
        self,
        frame: pd.DataFrame | ArrayFrame,
        *,
        rng: Any = None,
        weights: ArrayLike | str | None = None,
    ) -> GLMFit:
        """Fit to the complete rows. Nothing is random, so `rng` is not used.

        `weights` is one case weight for each row, in order, or the name of their column. It takes
        the place of the model's own.

        Separated classes are an error. In a study or a fold they give the fit of R's `glm`.
        """
        formula = self.parsed_formula()
        if isinstance(weights, str):
            formula, weights = Formula(self.formula, weights), None
        data = formula.model_data(frame, weights=weights, counts=True)
        cases, intercept = Cases.of(data, self.link), data.encoder.intercept
        rows, width = cases.matrix.shape
        if not width or (width > rows and self.penalty != "ridge"):
            raise DataError(
                f"the formula {self.formula!r} has {width:,} coefficients, and there are "
                f"{rows:,} complete rows. It needs at least one and, without penalty='ridge', no "
                "more than there are rows."
            )
        if self.penalty == "ridge":
            return GLMFit(self, data, ridge(cases, self.strength or 1.0, intercept))
        if self.link == "logit" and cases.offset is None and self.penalty is None:
            even = cases.with_mean_weight_one()
            if even.weights is None or even.weights.min() > 1e-3:
                quick = QuickLogistic(even.matrix, even.labels, even.weights, intercept)
                if quick.params is not None:
                    return GLMFit(self, data, self._finish(quick.params, even), quick=quick)
        try:
            return self._fit_with_care(data, cases)
        except SeparationError as error:
            if not KEEPS_SEPARATED.get():
                raise pure_baseline(data) or error from None
        warnings.warn(
            "the classes are separated, so the maximum likelihood estimate is infinite. The fit "
            "is the one at which R's glm stops.",
            SeparationWarning,
            stacklevel=2,
        )
        return GLMFit(self, data, *irls(data, self.link))

    def _fit_with_care(self, data: ModelData, cases: Cases) -> GLMFit:
        scaled = rescale(cases.matrix, data.encoder.intercept)
        if not len(scaled.kept):
            raise DataError(f"every column of the formula {self.formula!r} is zero.")
        cases = replace(cases, matrix=scaled.matrix)
        if self.penalty == "firth":
            found = firth(cases)
        else:
            cases = cases.with_mean_weight_one()
            found = self._finish(maximise(cases, [data.columns[at] for at in scaled.kept]), cases)
        return GLMFit(self, data, scaled.params(found))

    def _finish(self, start: np.ndarray, cases: Cases) -> np.ndarray:
        if self.engine == "newton":
            return start
        return import_module(STATSMODELS).fit_from(start, cases)

    @property
    def title(self) -> str:
        return LINKS[self.link].regression

    def words(self, varied: Collection[str]) -> Words:
        kind = "a GLM" if "link" in varied else self.title
        phrase = f"{kind} on {self.terms_in_words(varied)}"
        if "penalty" in varied:
            return Words(phrase)
        strength = f" of {self.strength:g}" if self.strength and "strength" not in varied else ""
        how = {"firth": "with Firth's penalty", "ridge": f"with a ridge penalty{strength}"}
        return Words(f"{phrase}, fitted {how.get(self.penalty or '', 'by maximum likelihood')}")

    def load_libraries(self) -> None:
        """Import what `fit` will need."""
        if self.engine == "statsmodels" and self.penalty is None:
            import_module(STATSMODELS)

    def linear_link(self) -> str | None:
        return self.link if self.penalty is None and self.weights is None else None

    def rate(self, truth: Truth) -> float:
        """1, the parametric rate, if the model contains the true η; otherwise NaN.

        A ridge has none, since its strength decides from which n that rate holds.
        """
        linear = Formula(self.formula).spans_lines(truth.relevant, truth.columns)
        return 1.0 if linear and truth.link == self.link and self.penalty != "ridge" else math.nan
