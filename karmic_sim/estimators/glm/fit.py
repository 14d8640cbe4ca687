"""A fitted generalised linear model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from scipy import special

from karmic_sim.base.errors import SeparationError, SpecificationError
from karmic_sim.base.links import LINKS, LinearIndex, expit
from karmic_sim.estimators.base import FitBase
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.losses import information_and_rise
from karmic_sim.estimators.glm.quick_logistic import QuickLogistic
from karmic_sim.estimators.glm.scaling import rescale, triangular_factor
from karmic_sim.estimators.summary import Summary
from karmic_sim.formulas.columns import pandas_frame
from karmic_sim.formulas.values import listing

if TYPE_CHECKING:
    import pandas as pd

    from karmic_sim.formulas.array_frame import ArrayFrame
    from karmic_sim.formulas.formula import ModelData

STATSMODELS = "karmic_sim.estimators.glm.statsmodels_engine"


class Specification(Protocol):
    """What a fit reads of its `GLM`."""

    @property
    def formula(self) -> str: ...
    @property
    def link(self) -> str: ...
    @property
    def penalty(self) -> str | None: ...
    @property
    def strength(self) -> float | None: ...


class GLMFit(FitBase):
    """The result of `GLM.fit`.

    Attributes
    ----------
    response
        The response's name and its two levels, the positive one second.
    n_dropped
        How many rows were left out for missing values.
    separated
        Whether the classes were separated, which only a study or a fold allows. The coefficients
        and their standard errors are then those at which R's `glm` stops.
    """

    def __init__(
        self,
        model: Specification,
        data: ModelData,
        params: np.ndarray,
        last_errors: np.ndarray | None = None,
        quick: QuickLogistic | None = None,
    ) -> None:
        self._model = model
        self._data = data
        self._estimates = params
        self._params = np.where(np.isnan(params), 0.0, params)
        self._last_errors = last_errors
        self._quick = quick if data.weights is None and data.kept is None else None
        self.separated = last_errors is not None
        self.response = data.response
        self.n_dropped = data.n_dropped

    @property
    def params(self) -> pd.Series:
        """The coefficients. As in R, that of a column which repeats earlier ones is NaN."""
        import pandas as pd

        return pd.Series(self._estimates, self._data.columns, copy=True)

    def predict(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        """The probability of the positive class in each row; NaN where a feature is missing."""
        index = self._index(frame)
        if self._model.link != "logit":
            return LINKS[self._model.link].to_probability(index)
        # NumPy's vectorised exp makes this several times faster than scipy's expit.
        odds = np.exp(np.minimum(index, 40.0, out=index), out=index)
        return np.divide(odds, odds + 1.0, out=odds)

    def log_odds(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        """The logit of `predict`, which stays finite where that rounds to 0 or 1."""
        return LINKS[self._model.link].to_log_odds(self._index(frame))

    def _index(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        encoder, params, frame = self._data.encoder, self._params, pandas_frame(frame)
        if encoder.plain is not None and encoder.intercept:
            index = encoder.features(frame) @ params[1:]
            index += params[0]
        else:
            index = encoder.transform(frame) @ params
            if self._data.offset is not None:
                index += encoder.offset(frame)
        return index

    def linear_index(self) -> LinearIndex | None:
        """The intercept, slopes and link, if every term is a numeric column as it stands."""
        encoder = self._data.encoder
        if encoder.plain is None:
            return None
        slopes = self._params.tolist()
        intercept = slopes.pop(0) if encoder.intercept else 0.0
        return LinearIndex(
            intercept, dict(zip(encoder.plain, slopes, strict=True)), self._model.link
        )

    def refitted(self, subsets: list[np.ndarray]) -> list[Callable[..., np.ndarray]] | None:
        """An ordinary logistic fit has a quick way, unless a term learns from its rows."""
        if self._quick is None or self._data.encoder.learned:
            return None
        found = self._quick.on_subsets(subsets)
        return [partial(_at_rows, self._data.matrix, params) for params in found] if found else None

    def terms(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        """The model matrix of some rows, with 0 for what is missing."""
        matrix = self._data.encoder.transform(frame)
        return np.where(np.isnan(matrix), 0.0, matrix)

    def score_terms(self, eta: np.ndarray) -> np.ndarray:
        """For each row that it was given, the weights of y − η in the score, were η the fit."""
        terms, link = self._data.matrix, self._model.link
        if self._data.kept is not None:
            terms = np.zeros((len(eta), terms.shape[1]))
            terms[self._data.kept] = self._data.matrix
        if link == "logit":
            return terms
        eta = np.clip(eta, 1e-6, 1 - 1e-6)
        information, _ = information_and_rise(LINKS[link].to_index(eta), link)
        return terms * np.sqrt(information / (eta * (1 - eta)))[:, None]

    def to_statsmodels(self, **options: Any) -> Any:
        """statsmodels' `GLMResults` of this fit, for robust errors, marginal effects and the rest.

        The options go to its `GLM.fit`, as in `to_statsmodels(cov_type="HC0")`; it takes "HC1" and
        "HC3" for that too. Rows of weight 0 and columns that were not estimated are left out.
        """
        if self._model.penalty is not None:
            raise SpecificationError(
                f"statsmodels has no results for a fit with penalty={self._model.penalty!r}."
            )
        if self.separated:
            raise SeparationError("statsmodels has no results for a fit to separated classes.")
        engine = import_module(STATSMODELS)
        return engine.results(self._data, self._model.link, self.params, options)

    def summary(self) -> Summary:
        """The coefficients with Wald tests and 95% limits (in `.table`), and the deviance."""
        data, model, params = self._data, self._model, self.params
        cases = Cases.of(data, model.link)
        index = cases.predictor(self._params)
        height = cases.derivatives(index)[0].sum()
        saturated, combinations = _grouping_terms(data)
        rows = len(data.labels) if data.weights is None else np.count_nonzero(data.weights)
        facts = {
            "Response": str(self.response),
            "Rows": f"{rows:,} used, {self.n_dropped:,} dropped for missing values",
            "Deviance": f"{2 * (saturated - height):.6g}",
        }
        table = params.to_frame("estimate")
        if model.penalty == "ridge":
            facts["Penalty"] = f"ridge of strength {model.strength or 1:g}"
            notes = ["A ridge biases the estimates, so Wald tests and limits would mislead."]
        else:
            facts["Deviance"] += f" on {rows - params.count():,} degrees of freedom"
            if model.penalty == "firth":
                facts["Penalty"] = "Firth's"
            else:
                facts["AIC"] = f"{2 * (params.count() - height - combinations):.6g}"
            errors = self._last_errors
            if errors is None:
                errors = self._standard_errors(cases, index)
            margin = special.ndtri(0.975) * errors
            table = table.assign(
                std_error=errors,
                z=params / errors,
                p_value=2 * special.ndtr(-np.abs(params / errors)),
                low=params - margin,
                high=params + margin,
            )
            notes = ["low and high are 95% Wald limits."]
        if self.separated:
            notes.append("The classes are separated: these are the values at which R's glm stops.")
        if aliased := params.index[params.isna()].tolist():
            notes.append(f"Not estimated, being collinear with earlier terms: {listing(aliased)}.")
        return Summary(f"GLM {model.formula} ({model.link} link)", facts, table, tuple(notes))

    def _standard_errors(self, cases: Cases, index: np.ndarray) -> np.ndarray:
        scaled = rescale(cases.matrix, self._data.encoder.intercept)
        root = np.sqrt(cases.weighted(information_and_rise(index, cases.link)[0]))
        return scaled.standard_errors(triangular_factor(scaled.matrix * root[:, None]))

    def __repr__(self) -> str:
        penalty = f", {self._model.penalty} penalty" if self._model.penalty else ""
        return (
            f"<GLM fit of {self._model.formula!r}, {self._model.link} link{penalty}: "
            f"{self.response}, {len(self._data.labels):,} rows, {self.n_dropped:,} dropped>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _at_rows(matrix: np.ndarray, params: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return expit(matrix.dot(params).take(rows))


def _grouping_terms(data: ModelData) -> tuple[float, float]:
    """The saturated model's log-likelihood, and the sum of the log binomial coefficients."""
    if data.weights is None:
        return 0.0, 0.0
    share = data.labels.astype(float)
    trials = data.weights if data.trials is None else data.trials
    repeats = np.divide(data.weights, trials, out=np.zeros(len(trials)), where=trials > 0)
    ways = -np.log1p(trials) - special.betaln(1 + trials * share, 1 + trials * (1 - share))
    return -data.weights @ (special.entr(share) + special.entr(1 - share)), repeats @ ways
