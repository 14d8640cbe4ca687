"""Means over seeds at each n, on the log scale, with their Monte Carlo errors."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from karmic_sim.claims.findings import Curve


class Estimate(NamedTuple):
    value: float
    error: float
    freedom: float = math.inf

    def margin(self, confidence: float = 0.95) -> float:
        return float(special.stdtrit(self.freedom, (1 + confidence) / 2)) * self.error

    def p_value(self, edge: float) -> float:
        """Two-sided, against the true value being `edge`."""
        if not self.error:
            return float(self.value == edge)
        return float(2 * special.stdtr(self.freedom, -abs(self.value - edge) / self.error))


@dataclass(frozen=True)
class LogMeans:
    """The log of a mean, or of a ratio of means, at each size. Sizes are independent."""

    sizes: np.ndarray
    logs: np.ndarray
    """NaN where a mean is not positive."""
    variances: np.ndarray
    kept: np.ndarray
    seeds: int

    @classmethod
    def of(
        cls, sizes: np.ndarray, values: np.ndarray, over: np.ndarray | None = None
    ) -> "LogMeans":
        """From values by size and seed. `over` is a denominator from the same replications.

        The variance is that of the delta method, with the two taken as pairs.
        """
        over = np.ones_like(values) if over is None else over
        valid = np.isfinite(values) & np.isfinite(over)
        kept = valid.sum(axis=1)
        with np.errstate(all="ignore"):
            top, bottom = (np.where(valid, part, 0.0) for part in (values, over))
            means = [part.sum(axis=1) / kept for part in (top, bottom)]
            influence = top / means[0][:, None] - bottom / means[1][:, None]
            variances = np.where(
                kept > 1, (influence**2).sum(axis=1) / (kept * (kept - 1.0)), np.nan
            )
            logs = np.where((means[0] > 0) & (means[1] > 0), np.log(means[0] / means[1]), np.nan)
        order = np.argsort(sizes)
        ordered = np.asarray(sizes, float)[order]
        return cls(ordered, logs[order], variances[order], kept[order], values.shape[1])

    def root(self, power: float) -> "LogMeans":
        return replace(self, logs=self.logs / power, variances=self.variances / power**2)

    def times(self, factors: np.ndarray | float) -> "LogMeans":
        return replace(self, logs=self.logs + np.log(factors))

    def from_size(self, least: float) -> "LogMeans":
        at = self.sizes >= least
        return LogMeans(
            self.sizes[at], self.logs[at], self.variances[at], self.kept[at], self.seeds
        )

    @property
    def n_failed(self) -> int:
        return int((self.seeds - self.kept).sum())

    def combine(self, weights: np.ndarray) -> Estimate:
        """A linear combination of the logs, with Satterthwaite's degrees of freedom."""
        terms = weights**2 * self.variances
        spread = float((terms**2 / np.maximum(self.kept - 1, 1)).sum())
        freedom = terms.sum() ** 2 / spread if spread else math.inf
        return Estimate(float(weights @ self.logs), math.sqrt(terms.sum()), freedom)

    def slope_weights(self, part: slice = slice(None)) -> np.ndarray:
        """Those of unweighted least squares on log n, over a part of the sizes."""
        weights, x = np.zeros(len(self.sizes)), np.log(self.sizes[part])
        weights[part] = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
        return weights

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope weights of the lower and upper half, which share the middle of an odd grid."""
        count = (len(self.sizes) + 1) // 2
        return self.slope_weights(slice(count)), self.slope_weights(slice(-count, None))

    def curve(self, label: str = "simulated") -> Curve:
        margin = special.stdtrit(np.maximum(self.kept - 1, 1), 0.975) * np.sqrt(self.variances)
        low, high = np.exp(self.logs - margin), np.exp(self.logs + margin)
        return Curve(label, self.sizes, np.exp(self.logs), "measured", low, high)

    def guide(self, label: str, shape: np.ndarray) -> Curve:
        """A curve of the given shape, at the height that fits the means best."""
        gaps = (self.logs - np.log(shape))[np.isfinite(self.logs)]
        height = math.exp(gaps.mean()) if len(gaps) else math.nan
        return Curve(label, self.sizes, height * shape, "predicted")
