"""The rules that turn estimates into verdicts. `docs/theory.md` gives their reasons."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from karmic_sim.claims import regime
from karmic_sim.claims.findings import Decision, Finding, Verdict
from karmic_sim.claims.log_means import LogMeans

TOLERANCE = 0.05
MIN_N = 256
MIN_SEEDS = 10
MIN_SIZES = 3
MOST_FAILED = 0.1
MOST_COARSE = 0.1
FAMILY_LEVEL = 0.05
_SLOWER = "It is slower than claimed on this grid"
FINER_INTEGRALS = (
    "Keep to smaller sizes, or raise integration_points. That leaves the error of a reference "
    "sample, which a law of your own avoids if it has from_uniform and confusion."
)


def judge_slope(
    series: LogMeans,
    predicted: float,
    *,
    log_power: float = 0.0,
    tolerance: float = TOLERANCE,
    one_sided: bool = False,
    least_seeds: int = MIN_SEEDS,
) -> Decision:
    """Judge the bound n^predicted·(log n)^log_power. With `one_sided`, all that meet it `hold`."""
    found = _undecided(series, predicted, least_seeds)
    obstacle = found.reason
    if len(series.sizes) < 2 or not np.isfinite(series.logs).all():
        return found
    weights = series.slope_weights()
    slope = series.combine(weights)
    low, high = slope.value - slope.margin(), slope.value + slope.margin()
    found = replace(found, estimate=slope.value, low=low, high=high)
    if math.isnan(predicted):
        return replace(found, reason="No rate is known here, so nothing is predicted.")

    with_log = predicted
    if log_power:
        with_log += log_power * float(weights @ np.log(np.log(series.sizes)))
    fast = -math.inf if one_sided else min(predicted, with_log) - tolerance
    slow = max(predicted, with_log) + tolerance
    found = replace(found, band=(fast, slow))
    if obstacle:
        return found

    # A true claim may have any slope up to this edge, if its curve starts near its ceiling.
    edge = slow + regime.flattening(series, weights, predicted) if slope.value > slow else slow
    p_value = regime.p_value(series, predicted, slow) if slope.value > slow else 1.0
    found = replace(found, p_value=p_value)
    is_slower = low > slow or slow < slope.value <= edge
    if is_slower and (doubt := regime.doubt(series, predicted, slow, tolerance)):
        return replace(found, reason=f"{_SLOWER}, but {doubt}")

    lower, upper = series.halves()
    bend, late = series.combine(upper - lower), float(upper @ series.logs)
    moved_zone = np.digitize(late, (fast, slow)) != np.digitize(slope.value, (fast, slow))
    if abs(bend.value) - bend.margin(0.99) > tolerance and moved_zone:
        return replace(
            found,
            reason=f"The slope has not settled: it is {late - bend.value:.2f} over the smaller "
            f"sizes and {late:.2f} over the larger. Add larger {series.along}, or raise min_n.",
        )
    if low <= slow < high:
        needed = seeds_to_settle(series.seeds, slope.margin(), slope.value - edge)
        return replace(found, reason=_zone(low, high, fast, slow)[1], seeds_needed=needed)

    down, up = series.reach_of_failures(weights)
    verdict, reason = _zone(low - down, high + up, fast, slow)
    if verdict == "inconclusive":
        reach = f"the slope anywhere from {low - down:.2f} to {high + up:.2f}"
        return replace(found, reason=_failures_matter(series, reach))
    if log_power and verdict in ("tight", "holds"):
        verdict, reason = _with_log_factor(series, found, log_power, tolerance) or (verdict, reason)
    return replace(found, verdict=verdict, reason=reason)


def _zone(low: float, high: float, fast: float, slow: float) -> tuple[Verdict, str]:
    """Where an interval for a slope lies against the band of the prediction."""
    if low > slow:
        return "violated", f"The slope is above {slow:.2f}, the most that the claim allows."
    if high > slow:
        return "inconclusive", f"The interval spans {slow:.2f}, the most that the claim allows."
    if math.isinf(fast):
        return "holds", "The ratio does not grow."
    if high < fast:
        return "loose", "The decay is faster than the bound."
    if low >= fast:
        return "tight", f"The slope is within [{fast:.2f}, {slow:.2f}], the band of the claim."
    return "holds", "The decay is as fast as the bound, or faster."


def _with_log_factor(
    series: LogMeans, found: Decision, log_power: float, tolerance: float
) -> tuple[Verdict, str] | None:
    """The verdict on a slope in the part of the band that only the log factor opens, if it is.

    There a different power of n has the same slope, and only the factor's bend tells them apart.
    """
    sign, factor = math.copysign(1, log_power), log_power * np.log(np.log(series.sizes))
    if sign * ((found.high if sign > 0 else found.low) - found.predicted) <= 2 * tolerance:
        return None
    lower, upper = series.halves()
    bend = series.combine(upper - lower)
    expected = float((upper - lower) @ factor)
    if -sign * bend.value > bend.margin() and abs(bend.value - expected) <= bend.margin(0.99):
        return None
    own_slope = found.predicted + float(series.slope_weights() @ factor)
    power = f"a plain power of {found.estimate:.2f}"
    if found.low > max(own_slope, found.predicted + tolerance):
        return "inconclusive", (
            f"{_SLOWER}, where the bound's slope is {own_slope:.2f}. That is within the tolerance, "
            f"but nothing tells it from {power}. Sizes up to {64 * series.sizes[-1]:,.0f} may."
        )
    return "holds", (
        f"The slope agrees with the bound's, {own_slope:.2f} on this grid, but nothing tells the "
        f"log factor from {power}."
    )


def _failures_matter(series: LogMeans, reach: str) -> str:
    place = series.place(np.argmax(series.rise + series.fall))
    return (
        f"The failed replications ({series.n_failed:,}, and those at {place} most of all) "
        f"could put {reach}. Mend what km.failures lists, or leave out the sizes where they fail."
    )


def judge_limit(
    series: LogMeans, band: tuple[float, float], inside: Verdict, tolerance: float = TOLERANCE
) -> Decision:
    """Judge that a ratio, predicted to be 1, lies in `band` for large n."""
    found = replace(_undecided(series, 1.0), band=band)
    if not len(series.sizes) or not np.isfinite(series.logs).all():
        return found
    largest = np.eye(len(series.sizes))[-1]
    last = series.combine(largest)
    value, low, high = np.exp(last.value + last.margin() * np.array([0, -1, 1])).tolist()
    found = replace(found, estimate=value, low=low, high=high)
    if found.reason:
        return found
    edge = min(np.log(band), key=lambda edge: abs(edge - last.value))
    found = replace(found, p_value=1.0 if band[0] <= value <= band[1] else last.p_value(edge))
    ratio, limits = f"At n = {series.sizes[-1]:,.0f} the ratio", f"[{band[0]:g}, {band[1]:g}]"
    is_inside, is_outside = band[0] <= low and high <= band[1], low > band[1] or high < band[0]
    if not (is_inside or is_outside):
        needed = seeds_to_settle(series.seeds, last.margin(), last.value - edge)
        reason = f"{ratio}'s interval spans an edge of {limits}."
        return replace(found, reason=reason, seeds_needed=needed)

    down, up = series.reach_of_failures(largest)
    least, most = low * math.exp(-down), high * math.exp(min(up, 100))
    could_leave = least < band[0] or most > band[1]
    could_enter = least <= band[1] and most >= band[0]
    trend = series.combine(series.slope_weights())
    outwards = math.copysign(1, last.value) * trend.value
    verdict: Verdict = "inconclusive"
    if could_leave if is_inside else could_enter:
        reason = _failures_matter(series, f"the ratio anywhere from {least:.3g} to {most:.3g}")
    elif is_inside and outwards - trend.margin() > tolerance:
        reason = f"{ratio} is in {limits}, but on its way out. Add larger n."
    elif is_inside:
        verdict, reason = inside, f"{ratio} is in {limits}."
    elif regime.is_saturated(series):
        reason = f"{ratio} is outside {limits}, but {regime.saturation_in_words(series)}"
    elif outwards + trend.margin() < 0:
        reason = f"{ratio} is still approaching {limits}. Add larger n."
    elif outwards - trend.margin() < -abs(last.value) / 4:
        # A ratio that tends to 1 like n^(−1/4) has a slope of a quarter of its logarithm.
        reason = f"{ratio} may yet approach {limits}. Add seeds or larger n."
    else:
        verdict, reason = "violated", f"{ratio} is outside {limits}, and not nearing it."
    return replace(found, verdict=verdict, reason=reason)


def judge_inequality(value: float, limit: float, error: float, what: str) -> Decision:
    """Judge value ≤ limit, where `error` bounds the numerical error of the value."""
    if math.isnan(value):
        return Decision("inconclusive", f"{what} could not be computed.", limit)
    verdict: Verdict = "holds"
    reason = f"{what} is {value:.3g}, and the claim allows {limit:g}."
    if value - error > limit:
        verdict = "violated"
        reason = f"{what} is {value:.3g}, above {limit:g} by more than the numerical error."
    low, high = value - error, value + error
    return Decision(verdict, reason, limit, value, low, high, band=(-math.inf, limit))


def judge_exact_slope(
    scales: np.ndarray, values: np.ndarray, predicted: float, tolerance: float, *, one_sided: bool
) -> Decision:
    """Judge the slope of a curve known by quadrature, as `scales` grows.

    The interval spans the slopes of the two halves, which differ until the limit is reached.
    """
    if len(scales) < 4:
        return Decision("inconclusive", "Too few points are above the numerical error.", predicted)
    exact = LogMeans.of(scales, values[:, None])
    slope = float(exact.slope_weights() @ exact.logs)
    slopes = [slope, *(float(weights @ exact.logs) for weights in exact.halves())]
    low, high = min(slopes), max(slopes)
    fast, slow = -math.inf if one_sided else predicted - tolerance, predicted + tolerance
    verdict, reason = _zone(low, high, fast, slow)
    if math.isnan(predicted):
        verdict, reason = "inconclusive", "The law states no exponent, so nothing is predicted."
    return Decision(verdict, reason, predicted, slope, low, high, band=(fast, slow))


def _undecided(series: LogMeans, predicted: float, seeds: int = MIN_SEEDS) -> Decision:
    """Its reason is empty if the series can support a verdict."""
    obstacle = obstacle_to(series, MIN_SIZES, seeds)
    return Decision("inconclusive", obstacle, predicted, **series.counts)


def obstacle_to(series: LogMeans, sizes: int, seeds: int = MIN_SEEDS) -> str:
    """Why the series cannot support a verdict; empty if it can."""
    if len(series.sizes) < sizes:
        return (
            f"Too few sizes: {len(series.sizes)} at or above min_n ({MIN_N} by default), and a "
            f"verdict needs {sizes}."
        )
    if series.infinite.any():
        at = int(series.infinite.argmax())
        return (
            f"The value is infinite in {series.infinite[at]:,} of {series.tried[at]:,} "
            f"replications at {series.place(at)}, and so is its mean. Mend the measure, "
            "or make the claim of a bounded one."
        )
    failed = series.tried - series.kept
    if (failed > MOST_FAILED * series.tried).any():
        at = int((failed / series.tried).argmax())
        return (
            f"Too many failed replications: {failed[at]:,} of {series.tried[at]:,} have no value "
            f"at {series.place(at)}, and the rest may not be typical. Mend what "
            "km.failures lists, or leave out that size."
        )
    if series.kept.min() < seeds:
        return f"Too few seeds: {series.kept.min()}, and a verdict needs {seeds}."
    if (coarse := series.coarseness > MOST_COARSE).any():
        return (
            f"The error of the integration is {series.coarseness[coarse][0]:.0%} of the mean "
            f"excess at {series.place(coarse.argmax())}, and a verdict allows "
            f"{MOST_COARSE:.0%}. {FINER_INTEGRALS}"
        )
    if not np.isfinite(series.logs).all():
        place = series.place(np.isfinite(series.logs).argmin())
        hint = " The integration may not resolve an excess so small." if series.is_excess else ""
        return f"The mean is zero or negative at {place}, so it has no logarithm.{hint}"
    return ""


def seeds_to_settle(seeds: int, margin: float, distance: float) -> float:
    """The seeds at which the interval would clear the edge, if the estimate stayed where it is."""
    if not distance:
        return math.nan
    return regime.rounded_up(max(seeds * (margin / distance) ** 2, seeds + 1))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Which hypotheses Holm's procedure rejects. NaN is no test."""
    levels, order = _holm_levels(p_values), np.argsort(p_values, kind="stable")
    rejected = np.zeros(len(p_values), dtype=bool)
    rejected[order] = np.logical_and.accumulate((p_values <= levels)[order])
    return rejected


def _holm_levels(p_values: np.ndarray) -> np.ndarray:
    """The level that each p-value must meet; NaN for no test."""
    order = np.argsort(p_values, kind="stable")[: np.isfinite(p_values).sum()]
    levels = np.full(len(p_values), np.nan)
    levels[order] = FAMILY_LEVEL / np.arange(len(order), 0, -1)
    return levels


def control_false_violations(findings: list[Finding]) -> list[Finding]:
    """Holm's correction over all the statistical tests. It only ever demotes `violated`."""
    p_values = np.array([found.decision.p_value for found in findings])
    tested, levels, corrected = np.isfinite(p_values), _holm_levels(p_values), list(findings)
    for at in np.flatnonzero(tested & ~holm(p_values)):
        decision, level = findings[at].decision, levels[at]
        if decision.verdict == "violated":
            wanted, reached = (-float(special.ndtri(p / 2)) for p in (level, decision.p_value))
            demoted = replace(
                decision,
                verdict="inconclusive",
                reason=f"Alone this would be a violation (p = {decision.p_value:.2g}), but not "
                f"after Holm's correction for {tested.sum()} tests.",
                seeds_needed=seeds_to_settle(decision.seeds, wanted, reached),
            )
            corrected[at] = replace(findings[at], decision=demoted)
    return corrected
