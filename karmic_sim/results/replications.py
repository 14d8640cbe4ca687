"""The replications of one outcome, and its estimate with its error and limits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.results.means import (
    NO_CONTROLS,
    Means,
    SharedError,
    estimate,
    estimate_ratio,
    limits,
    moments,
)
from karmic_sim.results.outcome import SHARE
from karmic_sim.results.quantiles import quantile, quantile_limits, resampled_quantiles
from karmic_sim.results.variables import Variable

MOST_MISSING = 0.05
"""A summary that lacks more of its replications is not stated or ranked."""
_ROUNDING = 1e-10


class Estimates(NamedTuple):
    """Summaries over seeds, with their standard errors and 95% limits."""

    value: np.ndarray
    error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    used: np.ndarray
    skew: Any = 0.0
    """The skewness of each estimate, where its error does not allow for that."""

    def statistic(self, null: Any = 0.0) -> np.ndarray:
        """Student's t against `null`, or the form of Hall (1992) where that is nearer to zero.

        A skewed sample that lacks its rare large values has a low mean and a small error at once.
        Hall's form allows for that.
        """
        with np.errstate(all="ignore"):
            plain = np.where(self.value == null, 0.0, (self.value - null) / self.error)
            third = self.skew * plain / 3
            corrected = plain * (1 + third + third**2 / 3) + self.skew / 6
            return np.sign(plain) * np.fmin(np.abs(plain), np.abs(corrected))


def p_value(statistic: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Two-sided, by Student's law."""
    return 2 * special.stdtr(used - 1.0, -np.abs(statistic))


@dataclass(frozen=True)
class Replications:
    """Values by cell and seed. Every array has the seeds on its last axis."""

    about: Variable
    values: np.ndarray
    planned: np.ndarray
    """Whether each should have a value, so that its absence counts as a failure."""
    status: np.ndarray
    controls: tuple[np.ndarray, ...]
    parts: np.ndarray
    """How far each value moves on each part of a reference sample. The parts come first."""

    def __getitem__(self, cells: Any) -> Replications:
        cells = cells if isinstance(cells, tuple) else (cells,)
        return Replications(
            self.about,
            self.values[cells],
            self.planned[cells],
            self.status[cells],
            tuple(control[cells] for control in self.controls),
            np.array([part[cells] for part in self.parts]),
        )

    @property
    def level(self) -> float | None:
        """The level of the quantile, if the summary is one."""
        summary = 0.5 if self.about.summary == "median" else self.about.summary
        return None if isinstance(summary, str) else summary

    @property
    def has_value(self) -> np.ndarray:
        return self.planned & ~np.isnan(self.values)

    @cached_property
    def summary(self) -> Means:
        """The outcome's summary, with the error of the seeds alone."""
        if self.level is None:
            return _with_infinite(estimate(self.values, self.controls, self.planned), self._present)
        used = self.has_value.sum(axis=-1)
        value, error = quantile(self._present, self.level), self._quantile_limits[2]
        plain = np.full(used.shape, NO_CONTROLS, dtype=object)
        return Means(value, error, used, np.ones(used.shape), plain, np.zeros(used.shape))

    @cached_property
    def shared_error(self) -> np.ndarray:
        """The error of the law's reference sample. A quantile is taken to move as the mean does."""
        return SharedError.of(self.parts, self.planned & np.isfinite(self.values)).error

    @cached_property
    def estimates(self) -> Estimates:
        value, own, used, gain, *_ = self.summary
        error = np.hypot(own, self.shared_error)
        if self.level is not None:
            low, high, _ = self._quantile_limits
        elif self.about.summary == SHARE:
            value = np.clip(value, 0, 1)
            low, high = _wilson(value, used * gain)
        else:
            low, high = limits(value, error, used, positive=self.about.positive)
            return Estimates(value, error, low, high, used, np.where(gain > 1, 0, self._skew))
        shared = special.ndtri(0.975) * self.shared_error
        with np.errstate(invalid="ignore"):
            low, high = (
                value - np.hypot(value - low, shared),
                value + np.hypot(high - value, shared),
            )
        if self.about.summary == SHARE:
            low, high = np.maximum(low, 0), np.minimum(high, 1)
        return Estimates(value, error, low, high, used)

    def against_value(self, null: float) -> tuple[np.ndarray, np.ndarray]:
        """The side of `null` on which each estimate lies, and the two-sided p-value.

        A share and a quantile are tested by counting, which is exact.
        """
        found = self.estimates
        side, by_t = np.sign(found.value - null), p_value(found.statistic(null), found.used)
        if self.level is not None:
            fewest, most = (
                (below(self._present, null)).sum(-1) for below in (np.less, np.less_equal)
            )
            chance = self.level
        elif self.about.summary == SHARE:
            fewest = most = (self._present == 1).sum(axis=-1)
            chance = float(np.clip(null, 0, 1))
        else:
            return side, by_t
        tails = (
            special.bdtr(most, found.used, chance),
            special.bdtrc(fewest - 1, found.used, chance),
        )
        exact = np.minimum(2 * np.minimum(*tails), 1)
        return side, np.where(self.shared_error > 0, np.fmax(exact, by_t), exact)

    def plus(self, weight: Any, other: Replications) -> Estimates:
        """This summary plus a multiple of the other's, on the seeds at which both have a value.

        Means are adjusted as one, or one side's adjustment could undo the pairing. Both sides are
        scored on the same parts, so most of a reference sample's error cancels in a difference.
        """
        weight = np.asarray(weight, dtype=float)[..., None]
        with np.errstate(all="ignore"):
            joint = Replications(
                replace(self.about, summary="mean", positive=False),
                self.values + weight * other.values,
                self.planned & other.planned,
                self.status,
                self.controls + other.controls,
                self.parts + weight * other.parts,
            )
            if self.level is None:
                return joint.estimates
            ours, theirs = self._paired_with(other)
            value = quantile(ours, self.level) + weight[..., 0] * quantile(theirs, self.level)
            draws = [resampled_quantiles(side, self.level) for side in (ours, theirs)]
            error = np.hypot((draws[0] + weight * draws[1]).std(axis=1), joint.shared_error)
        used = (~np.isnan(ours)).sum(axis=-1)
        error = np.where(used > 1, error, np.nan)
        return Estimates(value, error, *limits(value, error, used), used)

    def over(self, other: Replications) -> Estimates:
        """The ratio of this summary to the other's, by the delta method. Both must be positive."""
        ours, theirs = self._paired_with(other)
        used = (~np.isnan(ours)).sum(axis=-1)
        with np.errstate(all="ignore"):
            if self.level is None:
                planned, controls = self.planned & other.planned, self.controls + other.controls
                ratio, error, *_ = estimate_ratio(ours, theirs, controls, planned)
                ratio = np.where(np.isinf(ours + theirs).any(axis=-1), np.nan, ratio)
                moved = self.parts - ratio[..., None] * other.parts
                shared = SharedError.of(moved, np.isfinite(ours + theirs)).error
                error = np.hypot(error, shared / moments(theirs)[0])
            else:
                top, base = quantile(ours, self.level), quantile(theirs, self.level)
                ratio = np.where((top > 0) & (base > 0), top / base, np.nan)
                error = self.plus(-ratio, other).error / base
            spread = np.exp(special.stdtrit(used - 1.0, 0.975) * error / ratio)
            return Estimates(ratio, error, ratio / spread, ratio * spread, used)

    def lead_over(self, other: Replications, by: float = 0.0) -> tuple[Estimates, np.ndarray]:
        """How much better this summary is than the other's, and the t statistic against `by`.

        Where neither way is known to be better, the lower one leads. With a target, the lead is
        |B| − |A| in the two summaries' distances from it. That is the larger of min(B − A, B + A)
        and min(A − B, −A − B), so its limits and its test come from the difference and the sum.
        """
        rounding = _ROUNDING * np.nan_to_num(np.abs(self.estimates.value), posinf=0)
        gap = other.plus(-1, self)
        gap = gap._replace(error=np.hypot(gap.error, rounding))
        if not isinstance(target := self.about.target, float):
            lead = _negated(gap) if self.about.better == "higher" else gap
            return lead, lead.statistic(by)
        total = other.plus(1, self)
        total = total._replace(
            **{name: getattr(total, name) - 2 * target for name in ("value", "low", "high")}
        )
        sides = (gap, total), (_negated(gap), _negated(total))

        def combined(read: Any) -> np.ndarray:
            return np.maximum(*(np.minimum(read(one), read(two)) for one, two in sides))

        value, low, high = (combined(lambda it, at=at: it[at]) for at in (0, 2, 3))
        error = np.where(np.abs(gap.value) <= np.abs(total.value), gap.error, total.error)
        return Estimates(value, error, low, high, gap.used), combined(lambda it: it.statistic(by))

    def _paired_with(self, other: Replications) -> tuple[np.ndarray, np.ndarray]:
        both = self.has_value & other.has_value
        return np.where(both, self.values, np.nan), np.where(both, other.values, np.nan)

    @cached_property
    def _present(self) -> np.ndarray:
        return np.where(self.planned, self.values, np.nan)

    @cached_property
    def _quantile_limits(self) -> tuple[np.ndarray, ...]:
        assert self.level is not None
        return quantile_limits(self._present, self.level)

    @property
    def _skew(self) -> np.ndarray:
        mean, error, used = moments(self._present)
        with np.errstate(all="ignore"):
            steps = (self._present - mean[..., None]) / (used * error)[..., None]
            return np.sum(steps**3, axis=-1, where=np.isfinite(steps))


def _negated(found: Estimates) -> Estimates:
    return Estimates(-found.value, found.error, -found.high, -found.low, found.used, -found.skew)


def _wilson(share: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(all="ignore"):
        added = special.ndtri(0.975) ** 2 / count
        margin = np.sqrt(added * (share * (1 - share) + added / 4))
        return (share + added / 2 - margin) / (1 + added), (share + added / 2 + margin) / (
            1 + added
        )


def _with_infinite(found: Means, values: np.ndarray) -> Means:
    """One infinite value, as of a log loss, makes a mean infinite beyond doubt."""
    infinite = np.isinf(values)
    with np.errstate(invalid="ignore"):
        total = values.sum(axis=-1, where=infinite)
    return found._replace(
        mean=np.where(total == 0, found.mean, total),
        error=np.select([total == 0, np.isinf(total)], [found.error, 0.0], np.nan),
        used=found.used + infinite.sum(axis=-1),
    )
