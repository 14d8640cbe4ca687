"""A fitted kernel estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from karmic_sim.estimators.base import FitBase
from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.grid import Grid
from karmic_sim.estimators.summary import Summary
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.columns import pandas_frame
from karmic_sim.formulas.formula import ModelData

if TYPE_CHECKING:
    import pandas as pd


class KernelFit(FitBase):
    """The result of `NadarayaWatson.fit` or `LocalPolynomial.fit`.

    Attributes
    ----------
    columns
        The columns that are smoothed over: the formula's, less any that is constant.
    bandwidth
        One number for each of them, in its own units.
    response
        The response's name and its two levels, the positive one second.
    n_dropped
        How many rows were left out for missing values.
    """

    def __init__(
        self,
        description: str,
        data: ModelData,
        varying: np.ndarray,
        bandwidth: np.ndarray,
        smoother: Grid | ExactSmoother | None,
    ) -> None:
        self._description = description
        self._encoder = data.encoder
        self._rows = len(data.labels)
        self._mean = np.count_nonzero(data.labels) / self._rows
        self._varying = slice(None) if varying.all() else varying
        self._constant = [name for name, v in zip(data.columns, varying, strict=True) if not v]
        self._smoother = smoother
        self.columns = tuple(name for name, v in zip(data.columns, varying, strict=True) if v)
        self.bandwidth: tuple[float, ...] = tuple(bandwidth.tolist())
        self.response = data.response
        self.n_dropped = data.n_dropped

    def predict(self, frame: pd.DataFrame | ArrayFrame) -> np.ndarray:
        """The probability of the positive class in each row; NaN where a feature is missing."""
        queries = self._encoder.transform(pandas_frame(frame)).T
        missing = np.isnan(queries)
        if not missing.any():
            return self._probabilities(queries)
        known = ~missing.any(axis=0)
        values = np.full(len(known), np.nan)
        values[known] = self._probabilities(queries[:, known])
        return values

    def _probabilities(self, queries: np.ndarray) -> np.ndarray:
        if self._smoother is None:
            return np.full(queries.shape[1], self._mean)
        values = self._smoother.predict(queries[self._varying])
        return np.clip(values, 0.0, 1.0, out=values)

    def _summary(self) -> Summary:
        widths = zip(self.columns, self.bandwidth, strict=True)
        facts = {
            "Response": str(self.response),
            "Rows": f"{self._rows:,} used, {self.n_dropped:,} dropped for missing values",
            "Bandwidth": ", ".join(f"{width:.4g} for {name}" for name, width in widths),
            "Ignored as constant": ", ".join(self._constant),
        }
        return Summary(self._description, {name: text for name, text in facts.items() if text})

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()
