"""Means over seeds at each n, on the log scale, with their Monte Carlo errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.claims.findings import Curve
from karmic_sim.distributions.integrals.points import GROUPS
from karmic_sim.results.means import (
    SharedError,
    estimate,
    estimate_ratio,
    limits,
    moments,
    widening,
)

_UNBOUNDED = 1e3
"""The change in a log where the mean could reach zero."""
_CANCELS_IF_STOPPED = 0.5

_Logs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The logs, their variances and their skews."""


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
    """The log of a mean, a ratio of means or a quantile at each size."""

    sizes: np.ndarray
    logs: np.ndarray
    """NaN where a mean is not positive, or not finite."""
    variances: np.ndarray
    skews: np.ndarray
    """The skews of adjusted means. Errors are widened last, since skews cancel in a slope."""
    shifts: np.ndarray
    noise: np.ndarray
    """These two are the `SharedError` of the logs, which a reference sample gives all sizes."""
    tried: np.ndarray
    kept: np.ndarray
    separated: np.ndarray
    infinite: np.ndarray
    not_positive: np.ndarray
    fall: np.ndarray
    rise: np.ndarray
    """How far the log would move, down and up, if the failed replications had extreme values."""
    directions: np.ndarray
    """A unit vector for each size, whose products are the correlations of the logs."""
    coarseness: np.ndarray
    """The mean error of the integration over the mean excess; NaN where it has no bearing."""
    saturation: np.ndarray
    """The mean excess over the attainable gain; NaN if that is not known."""
    is_excess: bool = False
    """Whether `saturation` is of this very quantity, and so says how near its ceiling it is."""
    positive: bool = True
    """Whether the limits of a mean are found on the log scale."""
    along: str = "n"
    """The dimension of the sizes.

    Each n has its own samples, and along any other they are shared.
    """

    @classmethod
    def of(
        cls,
        sizes: np.ndarray,
        values: np.ndarray,
        over: np.ndarray | None = None,
        *,
        quantile: float | None = None,
        planned: np.ndarray | bool = True,
        controls: Sequence[np.ndarray] = (),
        worst: np.ndarray | float = math.nan,
        separated: np.ndarray | bool = False,
        parts: tuple[Any, Any] = (0.0, 0.0),
        along: str = "n",
    ) -> "LogMeans":
        """From values by size and seed. `over` is a denominator from the same replications.

        Only the `planned` replications count. One of them that has no value is taken to lie
        between the others at its size, or to reach its `worst` if that is larger. `parts` are those
        of the values and of `over`. A quantile is taken to move by the same share as the mean.
        """
        is_ratio, over = over is not None, np.ones_like(values) if over is None else over
        planned = np.broadcast_to(planned, values.shape)
        valid = planned & np.isfinite(values) & np.isfinite(over)
        infinite = planned & (np.isinf(values) | np.isinf(over))
        least = values.min(axis=1, keepdims=True, where=valid, initial=math.inf)
        most = np.fmax(values.max(axis=1, keepdims=True, where=valid, initial=-math.inf), worst)

        def statistic(top: np.ndarray, bottom: np.ndarray, controls: Sequence[np.ndarray]) -> _Logs:
            if quantile:
                return _log_quantile(top, planned & np.isfinite(top), quantile)
            return _log_mean(top, bottom if is_ratio else None, controls, planned)

        with np.errstate(all="ignore"):
            logs, variances, skews = statistic(values, over, controls)
            typical = over.sum(axis=1, where=valid) / valid.sum(axis=1)
            filled = np.where(valid, over, typical[:, None])
            ends = (statistic(np.where(valid, values, end), filled, ())[0] for end in (least, most))
            # Only a complete size is ever adjusted, and there nothing can move.
            is_complete = (valid == planned).all(axis=1) & np.isfinite(logs)
            fall, rise = (np.where(is_complete, 0.0, end - logs) for end in ends)
            top, bottom = (
                moments(np.where(valid, it, np.nan))[0][:, None] for it in (values, over)
            )
            moved = parts[0] / top - parts[1] / bottom
            shared = SharedError.of(moved if moved.ndim == 3 else moved[None], valid)
            directions = np.eye(len(sizes))
            if along != "n":
                moving = (
                    values <= np.exp(logs)[:, None] if quantile else values / top - over / bottom
                )
                centred = np.where(
                    valid, moving - moments(np.where(valid, moving, np.nan))[0][:, None], 0
                )
                directions = np.nan_to_num(centred / np.linalg.norm(centred, axis=1, keepdims=True))
        columns = {
            "sizes": np.asarray(sizes, float),
            "logs": np.where(infinite.any(axis=1), np.nan, logs),
            "variances": variances,
            "skews": skews,
            "shifts": shared.shifts,
            "noise": shared.noise,
            "tried": planned.sum(axis=1),
            "kept": valid.sum(axis=1),
            "separated": (valid & separated).sum(axis=1),
            "infinite": infinite.sum(axis=1),
            "not_positive": np.isnan(logs) & valid.any(axis=1),
            "fall": np.nan_to_num(-fall, nan=_UNBOUNDED),
            "rise": np.nan_to_num(rise, nan=_UNBOUNDED),
            "directions": directions,
            "coarseness": np.full(len(sizes), np.nan),
            "saturation": np.full(len(sizes), np.nan),
        }
        return cls(**columns, is_excess=False, along=along)._at(np.argsort(sizes))

    def place(self, at: Any) -> str:
        """Such as "n = 1,024"."""
        return f"{self.along} = {self.sizes[at]:,.12g}"

    def _at(self, rows: np.ndarray) -> "LogMeans":
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def root(self, power: float) -> "LogMeans":
        return replace(
            self,
            logs=self.logs / power,
            variances=self.variances / power**2,
            shifts=self.shifts / power,
            noise=self.noise / power**2,
            fall=self.fall / power,
            rise=self.rise / power,
        )

    def times(self, factors: np.ndarray | float) -> "LogMeans":
        return replace(self, logs=self.logs + np.log(factors))

    def from_size(self, least: float) -> "LogMeans":
        """The sizes from `least` up, but for those that are not part of the design."""
        return self._at((self.sizes >= least) & (self.tried > 0))

    @property
    def seeds(self) -> int:
        return int(self.tried.max(initial=0))

    @property
    def n_failed(self) -> int:
        return int((self.tried - self.kept).sum())

    @property
    def counts(self) -> dict[str, Any]:
        """The fields of a decision that count replications."""
        separated = int(self.separated.sum())
        return {"seeds": self.seeds, "n_failed": self.n_failed, "n_separated": separated}

    def reach_of_failures(self, weights: np.ndarray) -> tuple[float, float]:
        """How far the failed replications could move a combination of the logs, down and up."""
        added, taken = np.maximum(weights, 0), np.maximum(-weights, 0)
        return (
            float(added @ self.fall + taken @ self.rise),
            float(added @ self.rise + taken @ self.fall),
        )

    def combine(self, weights: np.ndarray) -> Estimate:
        """A linear combination of the logs, with Satterthwaite's degrees of freedom."""
        terms = weights**2 * self.variances
        shared = float(SharedError(weights @ self.shifts, weights**2 @ self.noise).variance)
        spread = float((terms**2 / np.maximum(self.kept - 1, 1)).sum()) + shared**2 / (GROUPS - 1)
        freedom = (terms.sum() + shared) ** 2 / spread if spread else math.inf
        error = math.sqrt(terms.sum())
        if self.along != "n":
            error = float(np.linalg.norm((weights * np.sqrt(self.variances)) @ self.directions))
            freedom = min(freedom, max(self.kept.min() - 1, 1))
        elif error:
            error *= float(widening((np.sign(weights) * (terms / error**2) ** 1.5) @ self.skews))
        error = math.hypot(error, math.sqrt(shared))
        return Estimate(float(weights @ self.logs), error, freedom)

    def slope_weights(self, part: slice = slice(None)) -> np.ndarray:
        """The weights of unweighted least squares on log n, over a part of the sizes."""
        weights, x = np.zeros(len(self.sizes)), np.log(self.sizes[part])
        weights[part] = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
        return weights

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope weights of the lower and upper half, which share the middle of an odd grid."""
        count = (len(self.sizes) + 1) // 2
        return self.slope_weights(slice(count)), self.slope_weights(slice(-count, None))

    def curve(self, label: str = "simulated") -> Curve:
        errors = np.sqrt(self.variances) * widening(self.skews)
        errors = np.hypot(errors, SharedError(self.shifts, self.noise).error)
        means = np.exp(self.logs)
        low, high = limits(means, means * errors, self.kept, positive=self.positive)
        return Curve(
            label, self.sizes, np.where(self.not_positive, 0, means), "measured", low, high
        )

    def guide(self, label: str, exponent: float = 0.0, log_power: float = 0.0) -> Curve:
        """A curve of that rate, from the first mean.

        Through the middle of the means, a bound that is met would seem broken at one end.
        """
        shape = self.sizes**exponent * np.log(self.sizes) ** log_power
        heights = (np.exp(self.logs) / shape)[np.isfinite(self.logs)]
        return Curve(label, self.sizes, shape * next(iter(heights), math.nan), "predicted")


def _log_mean(
    top: np.ndarray, bottom: np.ndarray | None, controls: Sequence[np.ndarray], planned: np.ndarray
) -> _Logs:
    """With the variance of the delta method."""
    if bottom is None:
        found = estimate(top, controls, planned)
    else:
        found = estimate_ratio(top, bottom, controls, planned)
    # Stopping early turns some of the skew into a bias, which differs by size and does not cancel.
    skews = np.where(planned.all(axis=1), found.skew, _CANCELS_IF_STOPPED * found.skew)
    variances = (found.error / widening(skews) / found.mean) ** 2
    return np.log(np.where(found.mean > 0, found.mean, np.nan)), variances, skews


def _log_quantile(values: np.ndarray, used: np.ndarray, level: float) -> _Logs:
    """With Woodruff's variance: the binomial limits of the level, read off the sample."""
    logs, variances = np.full((2, len(values)), np.nan)
    for at in np.flatnonzero(used.any(axis=1)):
        row = values[at, used[at]]
        margin = 2 * math.sqrt(level * (1 - level) / len(row))
        found = np.quantile(row, np.clip([level - margin, level, level + margin], 0, 1))
        if found[0] > 0:
            logs[at], variances[at] = np.log(found[1]), (np.log(found[2] / found[0]) / 4) ** 2
    return logs, variances, np.zeros(len(values))
