"""Whether a grid has reached the regime of a rate. `docs/theory.md` gives the reasons.

The excess cannot pass the attainable gain by much, so near it the curve is flat whatever the rate:
about c·(n + n₀)^rate, where the *onset* n₀ is the size at which it has fallen to half the gain.
"""

import math

import numpy as np

from karmic_sim.claims.log_means import LogMeans

_SAFETY = 2.0
"""A true claim is allowed an onset this many times later than the one measured."""
_SETTLED = 20
"""At this multiple of the onset, the slope is within a twentieth of the rate."""
_HORIZON = 1000
"""The growth of n over which a drift of the slope is taken to go on."""
_SHORT_SPAN = 60
"""On a grid whose ends are closer than this factor, a slow start looks like a straight line."""


def onset(series: LogMeans) -> float:
    """n₀; 0 if the saturation is not known, and infinite if the excess never leaves the gain."""
    known = ~np.isnan(series.saturation)
    shares = np.minimum(series.saturation[known], 1.0)
    with np.errstate(divide="ignore"):
        return float((series.sizes[known] * shares / (1 - shares)).min()) if known.any() else 0.0


def flattening(series: LogMeans, weights: np.ndarray, predicted: float) -> float:
    """How much saturation could add to a slope with these weights, were the claim true."""
    if math.isinf(start := _SAFETY * onset(series)):
        return math.inf
    # A ratio has no rate of its own, but its two parts leave saturation at different paces.
    return -max(abs(predicted), 0.5) * float(weights @ np.log1p(start / series.sizes))


def p_value(series: LogMeans, predicted: float, edge: float) -> float:
    """Against a slope of `edge` that saturation has flattened.

    The larger sizes alone may speak too, since a grid can begin in saturation and leave it.
    """
    found = [1.0]
    for weights in (series.slope_weights(), series.halves()[1]):
        slope, most = series.combine(weights), edge + flattening(series, weights, predicted)
        if slope.value > most:
            found.append(slope.p_value(most))
    return min(found)


def is_saturated(series: LogMeans) -> bool:
    """Whether even the largest size is too near the onset to stand for a limit."""
    return bool(series.sizes[-1] < _SETTLED * onset(series))


def doubt(series: LogMeans, predicted: float, edge: float, tolerance: float) -> str:
    """Why a slope above `edge` may be that of a true claim on a short grid; empty if it cannot."""
    if p_value(series, predicted, edge) >= 0.05:
        return saturation_in_words(series)

    lower, upper = series.halves()
    late, bend = series.combine(upper), series.combine(upper - lower)
    early = late.value - bend.value
    drift = f"it is {early:.2f} over the smaller sizes and {late.value:.2f} over the larger"
    late_edge = edge + flattening(series, upper, predicted)
    steps = math.log(_HORIZON) / _distance(series, lower, upper)
    is_drifting = bend.value < -max(bend.margin(), tolerance)
    if late.value + is_drifting * steps * bend.value <= late_edge:
        return f"the slope has not settled: {drift}. {_remedy(series)}"

    if not series.is_excess and series.sizes[-1] < _SHORT_SPAN * series.sizes[0]:
        beyond = series.combine(2 * upper - lower)
        if beyond.value - beyond.margin() <= edge:
            return f"the sizes are too close to rule out a slow start: {drift}. {_remedy(series)}"
    return ""


def saturation_in_words(series: LogMeans) -> str:
    known = np.flatnonzero(~np.isnan(series.saturation))
    first, last = (
        f"{_percent(series.saturation[at])} at {series.place(at)}" for at in known[[0, -1]]
    )
    return (
        "the excess is near enough to the attainable gain for that to flatten it: "
        f"{first}, and {last}. {_remedy(series)}"
    )


def _percent(share: float) -> str:
    return "the whole gain" if share >= 0.995 else f"{100 * share:.2g}% of the gain"


def _remedy(series: LogMeans) -> str:
    settled, largest = _SETTLED * onset(series), series.sizes[-1]
    if math.isinf(settled):
        return f"It takes sizes of {rounded_up(_SETTLED * largest):,.0f} and more to settle it."
    least = rounded_up(max(settled, largest / 4))
    return (
        f"Sizes from {least:,.0f} to {64 * least:,.0f}, with min_n={least:.0f}, should settle it."
    )


def _distance(series: LogMeans, lower: np.ndarray, upper: np.ndarray) -> float:
    """In log n, between the places where two slopes are measured."""
    return float((upper - lower) @ np.log(series.sizes) ** 2) / 2


def rounded_up(value: float) -> float:
    """To a whole number with two leading digits."""
    unit = 10 ** max(math.floor(math.log10(value)) - 1, 0)
    return float(math.ceil(value / unit) * unit)
