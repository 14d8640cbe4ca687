"""Means over seeds with their Monte Carlo errors. Every table, figure and verdict gets them here.

Seeds lie along the last axis. A *control* is a number of each replication whose mean is known to
be zero, so any multiple of it can be taken from the values without changing their expectation.
*Parts* say how far each value moves on each independent part of a reference sample, whose error
all the seeds share.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.distributions.integrals.points import GROUPS

FOLDS = 10
LEAST_SEEDS = 20
"""An adjusted mean needs so many seeds."""
_SEEDS_PER_CONTROL = 5
_SEEDS_TO_FIT = 2_000
"""More would improve the slopes by under 1% of the variance."""
_WORTHWHILE = 0.85
"""The share of the variance that the controls must get below."""
_FOR_SLOPES, _FOR_SKEW = 0.6, 14.0
"""The sizes of the two allowances in an adjusted mean's error. They were set by its coverage."""
_IMPLAUSIBLE = 6.0
"""An adjustment of so many plain standard errors shows that the seeds were not a fair sample."""
_FOR_FEW_PARTS = special.stdtrit(GROUPS - 1, 0.975) / special.ndtri(0.975)
"""A reference sample's error is found from few parts. So widened, its 95% limits are Student's."""
BY_TURNS = np.resize([1, -1], GROUPS) * np.sqrt(GROUPS - 1)
"""Parts that lie to either side by turns, so that their mean has a standard error of 1."""
_SMALL_GAIN, _OFF_CENTRE = 2.0, 3.0
"""Below this gain, every control's mean must lie within so many standard errors of zero."""

NO_CONTROLS = "no controls for this estimator or law"
INCOMPLETE = "some replications have no value"
CONTROLS_INCOMPLETE = "some replications have no controls"
SELECTED = "some seeds were left out"
TOO_FEW = "too few seeds"
NO_HELP = "the controls do not help"


class Means(NamedTuple):
    mean: np.ndarray
    error: np.ndarray
    """The standard error from the seeds alone, which more of them would lower."""
    used: np.ndarray
    gain: np.ndarray
    """The variance of the plain mean over that of this one."""
    plain_because: np.ndarray
    """Empty where the mean is adjusted."""
    skew: np.ndarray
    """The skewness of an adjusted mean, for which `error` has been widened; otherwise 0."""

    def meets(self, precision: float) -> np.ndarray:
        """Whether the standard error is below this share of the mean. It never is of zero."""
        return self.error < precision * np.abs(self.mean)

    def seeds_needed(self, precision: float, floor: Any = 0.0) -> np.ndarray:
        """The seeds with a value at which the standard error would be this share of the mean.

        `floor` is a further error, which no number of seeds lowers.
        """
        with np.errstate(all="ignore"):
            room = np.sqrt(np.maximum((precision * self.mean) ** 2 - floor**2, 0))
            return np.maximum(np.ceil(self.used * (self.error / room) ** 2), 2)


class SharedError(NamedTuple):
    """What a reference sample does to means over seeds."""

    shifts: np.ndarray
    """How far each mean moves on each part. The parts lie along the last axis."""
    noise: np.ndarray
    """The variance in that which comes from the seeds, and so is in their own error already."""

    @classmethod
    def of(cls, parts: np.ndarray, used: np.ndarray) -> "SharedError":
        """From parts along the first axis, at the seeds that are `used`."""
        shifts, errors, _ = moments(np.where(used, parts, np.nan))
        noise = np.nan_to_num(errors**2).mean(axis=0) / (GROUPS - 1)
        return cls(np.nan_to_num(np.moveaxis(shifts, 0, -1)), noise)

    @property
    def variance(self) -> np.ndarray:
        return np.maximum((self.shifts**2).mean(axis=-1) / (GROUPS - 1) - self.noise, 0)

    @property
    def error(self) -> np.ndarray:
        return _FOR_FEW_PARTS * np.sqrt(self.variance)


def limits(
    mean: np.ndarray, error: np.ndarray, used: np.ndarray, *, positive: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Student's 95% limits. Those of a positive variable, with its long tail, are on logs."""
    with np.errstate(all="ignore"):
        margin = special.stdtrit(used - 1.0, 0.975) * error
        on_logs, factor = positive & (error < mean), np.exp(margin / mean)
        low = np.where(on_logs, mean / factor, mean - margin)
        return low, np.where(on_logs, mean * factor, mean + margin)


def widening(skew: Any) -> Any:
    """The factor on a standard error that keeps intervals honest for a mean of this skewness."""
    return np.sqrt(1 + np.minimum(_FOR_SKEW * skew**2, 1))


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plain mean, its standard error and the count of the finite values."""
    valid = np.isfinite(values)
    used = valid.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.where(valid, values, 0).sum(axis=-1) / used
        squares = (np.where(valid, values - mean[..., None], 0) ** 2).sum(axis=-1)
        return mean, np.where(used > 1, np.sqrt(squares / (used * (used - 1.0))), np.nan), used


def estimate(
    values: np.ndarray, controls: Sequence[np.ndarray] = (), planned: np.ndarray | bool = True
) -> Means:
    """The mean of the finite values at the `planned` seeds, adjusted wherever that is sound.

    The controls have the shape of the values. Their means are zero over all replications, and not
    over those that succeed, so one planned seed without a value leaves the mean plain.
    """
    planned = np.broadcast_to(planned, values.shape)
    mean, error, used = map(np.array, moments(np.where(planned, values, np.nan)))
    gain, reasons = np.ones(used.shape), np.full(used.shape, NO_CONTROLS, dtype=object)
    skew = np.zeros(used.shape)
    for cell in np.ndindex(used.shape) if controls else ():
        seeds = planned[cell]
        table = np.array([control[cell][seeds] for control in controls])
        recorded = np.isfinite(table)
        if used[cell] and not recorded.any():
            continue
        table = table[recorded.all(axis=1)]
        if used[cell] < max(seeds.sum(), 1):
            reasons[cell] = INCOMPLETE
        elif not len(table):
            reasons[cell] = CONTROLS_INCOMPLETE
        elif used[cell] < LEAST_SEEDS:
            reasons[cell] = TOO_FEW
        else:
            better, its_error, its_skew = _adjusted(values[cell][seeds], table)
            its_gain = (error[cell] / max(its_error, 1e-100)) ** 2
            is_plausible = abs(better - mean[cell]) < _IMPLAUSIBLE * error[cell]
            if its_gain > 1 and is_plausible and (its_gain > _SMALL_GAIN or _are_centred(table)):
                gain[cell], reasons[cell] = its_gain, ""
                mean[cell], error[cell], skew[cell] = better, its_error, its_skew
            else:
                reasons[cell] = NO_HELP
    return Means(mean, error, used, gain, reasons, skew)


def estimate_ratio(
    top: np.ndarray,
    bottom: np.ndarray,
    controls: Sequence[np.ndarray] = (),
    planned: np.ndarray | bool = True,
) -> Means:
    """The ratio of two means over the same seeds, with the error of the delta method.

    It is NaN unless both means are positive.
    """
    paired = np.isfinite(top) & np.isfinite(bottom)
    top, bottom = np.where(paired, top, np.nan), np.where(paired, bottom, np.nan)
    base = estimate(bottom, controls, planned).mean
    with np.errstate(all="ignore"):
        plain = moments(np.where(planned, top, np.nan))[0]
        plain = plain / moments(np.where(planned, bottom, np.nan))[0]
        # The gap has the ratio's own noise, so the controls are chosen for that.
        gap = estimate(top - plain[..., None] * bottom, controls, planned)
        ratio = plain + np.where(gap.gain > 1, gap.mean / base, 0)
        ratio = np.where((ratio > 0) & (base > 0), ratio, np.nan)
        return gap._replace(mean=ratio, error=gap.error / base)


def _are_centred(controls: np.ndarray) -> bool:
    """Whether the controls' means are near zero.

    Near separation they have rare huge values, which most studies lack. Their means are then far
    from zero, and a slope that was fitted without those values moves the mean by too much.
    """
    mean, error, _ = moments(controls)
    return bool((np.abs(mean) <= _OFF_CENTRE * error).all())


def _adjusted(values: np.ndarray, controls: np.ndarray) -> tuple[float, float, float]:
    """The mean, its standard error and its skewness; NaN if no control helps.

    Each seed is adjusted with slopes that were fitted without its fold. They are then independent
    of its controls, and so the mean is unbiased.
    """
    controls = controls[np.ptp(controls, axis=1) > 0]
    if not len(controls) or not np.ptp(values):
        return np.nan, np.nan, np.nan
    controls = controls / np.abs(controls).max(axis=1, keepdims=True)
    slopes = _slopes(values[:_SEEDS_TO_FIT], controls[:, :_SEEDS_TO_FIT])
    if not slopes.any():
        return np.nan, np.nan, np.nan
    count = len(values)
    adjusted = values - np.einsum("sc,cs->s", slopes[np.arange(count) % FOLDS], controls)
    variance = adjusted.var(ddof=1) / count
    # Where the seeds lack the rare large values, their spread is too small and the controls' means
    # are far from zero. The jackknife variance of the adjustment is large just then.
    of_slopes = (FOLDS - 1) * (slopes @ controls.mean(axis=1)).var()
    error = np.sqrt(variance + min(_FOR_SLOPES * of_slopes, variance / 2))
    skew = np.sum(((adjusted - adjusted.mean()) / (count * error)) ** 3) if error else 0.0
    return adjusted.mean(), error * widening(skew), skew


def _slopes(values: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """By fold, the least squares slopes on the other folds, with 0 for the controls not chosen.

    Controls enter in the order of their correlation with the values. As many are kept as give the
    least error of prediction when each seed in turn is left out.
    """
    inside = (np.arange(len(values)) % FOLDS != np.arange(FOLDS)[:, None])[:, None, :]
    count = inside.sum(axis=-1, keepdims=True)
    y, x = (
        (part - (part * inside).sum(axis=-1, keepdims=True) / count) * inside
        for part in (values, controls)
    )
    lengths = np.maximum(np.sqrt((x * x).sum(axis=-1)), 1e-8)
    order = np.argsort(-np.abs((x @ y.mT)[..., 0]) / lengths, axis=-1, kind="stable")
    chosen = np.arange(FOLDS)[:, None], order[:, : len(values) // _SEEDS_PER_CONTROL]
    x = x[chosen] / lengths[chosen][..., None]

    # On orthonormal controls, the fit with the first few of them is a partial sum.
    whitening = np.linalg.inv(np.linalg.cholesky(x @ x.mT + 1e-9 * np.eye(x.shape[1])))
    basis = whitening @ x
    effects, first_few = basis @ y.mT, np.tri(x.shape[1])
    residuals = y - first_few @ (effects * basis)
    room = np.maximum(1 - 1 / count - first_few @ basis**2, 1e-6)
    errors = ((residuals / room) ** 2).sum(axis=-1)
    plain = ((y / (1 - 1 / count)) ** 2).sum(axis=-1)
    kept = first_few[errors.argmin(axis=-1)] * (errors.min(axis=-1)[:, None] < _WORTHWHILE * plain)
    slopes = np.zeros(lengths.shape)
    slopes[chosen] = (whitening.mT @ (effects * kept[..., None]))[..., 0] / lengths[chosen]
    return slopes
