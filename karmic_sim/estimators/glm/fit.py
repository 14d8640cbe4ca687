"""A fitted generalised linear model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, special

from karmic_sim.estimators.base import FitBase
from karmic_sim.estimators.glm.losses import LOG_LIKELIHOODS, expected_information
from karmic_sim.estimators.glm.scaling import rescale, triangular_factor
from karmic_sim.estimators.summary import Summary
from karmic_sim.formulas.columns import listing
from karmic_sim.formulas.encoder import PlainEncoder
from karmic_sim.links import LINKS, LinearIndex

if TYPE_CHECKING:
    import pandas as pd

    from karmic_sim.estimators.glm.model import GLM
    from karmic_sim.formulas.array_frame import ArrayFrame
    from karmic_sim.formulas.formula import ModelData


class GLMFit(FitBase):
    """The result of `GLM.fit`.

    Attributes
    ----------
    response
        The response's name and its two levels, the positive one second.
    n_dropped
        How many rows were left out for missing values.
    """

    def __init__(
        self, model: GLM, data: ModelData, params: np.ndarray, kept: np.ndarray | None = None
    ) -> None:
        self._model = model
        self._data = data
        self._params = params
        self._kept = kept
        self.response = data.response
        self.n_dropped = data.n_dropped

    @property
    def params(self) -> pd.Series:
        """The coefficients. As in R, that of a column which repeats earlier ones is NaN."""
        import pandas as pd

        return pd.Series(np.where(self._aliased(), np.nan, self._params), self._data.columns)

    def predict(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        """The probability of the positive class in each row; NaN where a feature is missing."""
        encoder, params = self._data.encoder, self._params
        if isinstance(encoder, PlainEncoder) and encoder.intercept:
            index = encoder.features(frame) @ params[1:]
            index += params[0]
        else:
            index = encoder.transform(frame) @ params
        if self._model.link != "logit":
            return LINKS[self._model.link].to_probability(index)
        # NumPy's vectorised exp makes this several times faster than scipy's expit.
        odds = np.exp(np.minimum(index, 40.0, out=index), out=index)
        return np.divide(odds, odds + 1.0, out=odds)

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

    def summary(self) -> Summary:
        """The coefficients with Wald tests and 95% limits (in `.table`), and the deviance."""
        import pandas as pd

        data, link = self._data, self._model.link
        index = data.matrix @ self._params
        deviance = -2 * LOG_LIKELIHOODS[link](index, np.where(data.labels, 1.0, -1.0))[0].sum()
        params, errors = self.params, self._standard_errors(index)
        margin = special.ndtri(0.975) * errors
        table = pd.DataFrame(
            {
                "estimate": params,
                "std_error": errors,
                "z": params / errors,
                "p_value": 2 * special.ndtr(-np.abs(params / errors)),
                "low": params - margin,
                "high": params + margin,
            }
        )
        facts = {
            "Response": str(self.response),
            "Rows": f"{len(index):,} used, {self.n_dropped:,} dropped for missing values",
            "Deviance": f"{deviance:.6g} on {len(index) - params.count():,} degrees of freedom",
            "AIC": f"{deviance + 2 * params.count():.6g}",
        }
        notes = ["low and high are 95% Wald limits."]
        if aliased := params.index[params.isna()].tolist():
            notes.append(f"Not estimated, being collinear with earlier terms: {listing(aliased)}.")
        return Summary(f"GLM {self._model.formula} ({link} link)", facts, table, tuple(notes))

    def _aliased(self) -> np.ndarray:
        aliased = np.ones(len(self._params), dtype=bool)
        aliased[slice(None) if self._kept is None else self._kept] = False
        return aliased

    def _standard_errors(self, index: np.ndarray) -> np.ndarray:
        matrix, kept, to_original = rescale(self._data.matrix, self._data.encoder.intercept)
        matrix *= np.sqrt(expected_information(index, self._model.link))[:, None]
        root = linalg.solve_triangular(triangular_factor(matrix), to_original.T, trans="T")
        errors = np.full(len(self._params), np.nan)
        errors[kept] = np.hypot.reduce(np.abs(root), axis=0)
        return errors

    def __repr__(self) -> str:
        return (
            f"<GLM fit of {self._model.formula!r}, {self._model.link} link: {self.response}, "
            f"{len(self._data.labels):,} rows, {self.n_dropped:,} dropped>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
