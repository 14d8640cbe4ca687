"""The rules that turn estimates into verdicts. `docs/theory.md` gives their reasons."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from karmic_sim.claims.findings import Decision, Finding, Verdict
from karmic_sim.claims.log_means import LogMeans

TOLERANCE = 0.05
MIN_N = 256
MIN_SEEDS = 10
MIN_SIZES = 3
MOST_FAILED = 0.1
FAMILY_LEVEL = 0.05


def judge_slope(
    series: LogMeans,
    predicted: float,
    *,
    log_power: float = 0.0,
    tolerance: float = TOLERANCE,
    one_sided: bool = False,
) -> Decision:
    """Judge the bound n^predicted·(log n)^log_power. With `one_sided`, all that meet it `hold`."""
    found = _undecided(series, predicted)
    obstacle = found.reason
    if len(series.sizes) < 2 or not np.isfinite(series.logs).all():
        return found
    weights = series.slope_weights()
    slope = series.combine(weights)
    low, high = slope.value - slope.margin(), slope.value + slope.margin()
    found = replace(found, estimate=slope.value, low=low, high=high)
    if math.isnan(predicted):
        return replace(found, reason="No rate is known here, so nothing is predicted.")

    with_log = predicted + log_power * float(weights @ np.log(np.log(series.sizes)))
    fast = -math.inf if one_sided else min(predicted, with_log) - tolerance
    slow = max(predicted, with_log) + tolerance
    found = replace(found, band=(fast, slow))
    if obstacle:
        return found
    found = replace(found, p_value=slope.p_value(slow) if slope.value > slow else 1.0)

    lower, upper = series.halves()
    bend, late = series.combine(upper - lower), float(upper @ series.logs)
    moved_zone = np.digitize(late, (fast, slow)) != np.digitize(slope.value, (fast, slow))
    if abs(bend.value) - bend.margin(0.99) > tolerance and moved_zone:
        return replace(
            found,
            reason=f"The slope has not settled: it is {late - bend.value:.2f} over the smaller "
            f"sizes and {late:.2f} over the larger. Add larger n, or raise min_n.",
        )
    verdict, reason = _zone(low, high, fast, slow)
    if verdict == "inconclusive":
        found = replace(
            found, seeds_needed=seeds_to_settle(series.seeds, slope.margin(), slope.value - slow)
        )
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
        return "tight", "The slope is the predicted one, within the tolerance."
    return "holds", "The decay is as fast as the bound, or faster."


def judge_limit(
    series: LogMeans, band: tuple[float, float], inside: Verdict, tolerance: float = TOLERANCE
) -> Decision:
    """Judge that a ratio, predicted to be 1, lies in `band` for large n."""
    found = replace(_undecided(series, 1.0), band=band)
    if not len(series.sizes) or not np.isfinite(series.logs).all():
        return found
    last = series.combine(np.eye(len(series.sizes))[-1])
    value, low, high = np.exp(
        [last.value, last.value - last.margin(), last.value + last.margin()]
    ).tolist()
    found = replace(found, estimate=value, low=low, high=high)
    if found.reason:
        return found
    edge = min(np.log(band), key=lambda edge: abs(edge - last.value))
    found = replace(found, p_value=1.0 if band[0] <= value <= band[1] else last.p_value(edge))
    where = f"At n = {series.sizes[-1]:,.0f} the ratio"
    limits = f"[{band[0]:g}, {band[1]:g}]"
    trend = series.combine(series.slope_weights())
    outwards = math.copysign(1, last.value) * trend.value
    if low >= band[0] and high <= band[1]:
        if outwards - trend.margin() > tolerance:
            return replace(
                found, reason=f"{where} is in {limits}, but on its way out. Add larger n."
            )
        return replace(found, verdict=inside, reason=f"{where} is in {limits}.")
    if low > band[1] or high < band[0]:
        if outwards + trend.margin() < 0:
            return replace(found, reason=f"{where} is still approaching {limits}. Add larger n.")
        # A ratio that tends to 1 like n^(−1/4) has a slope of a quarter of its logarithm.
        if outwards - trend.margin() < -abs(last.value) / 4:
            return replace(
                found, reason=f"{where} may yet approach {limits}. Add seeds or larger n."
            )
        return replace(
            found, verdict="violated", reason=f"{where} is outside {limits}, and not nearing it."
        )
    needed = seeds_to_settle(series.seeds, last.margin(), last.value - edge)
    return replace(
        found, reason=f"{where}'s interval spans an edge of {limits}.", seeds_needed=needed
    )


def judge_inequality(value: float, limit: float, error: float, what: str) -> Decision:
    """Judge value ≤ limit, where `error` bounds the numerical error of the value."""
    if math.isnan(value):
        return Decision("inconclusive", f"{what} could not be computed.", limit)
    broken = value - error > limit
    return Decision(
        "violated" if broken else "holds",
        f"{what} is {value:.3g}, {'above' if broken else 'and the claim allows'} {limit:g}"
        + (" by more than the numerical error." if broken else "."),
        limit,
        value,
        value - error,
        value + error,
        band=(-math.inf, limit),
    )


def judge_exact_slope(
    scales: np.ndarray, values: np.ndarray, predicted: float, tolerance: float, *, one_sided: bool
) -> Decision:
    """Judge the slope of a curve known by quadrature, as `scales` grows.

    The interval spans the slopes of the two halves, which differ until the limit is reached.
    """
    if len(scales) < 4:
        return Decision("inconclusive", "Too few points are above the numerical error.", predicted)
    exact = LogMeans(scales, np.log(values), np.zeros(len(scales)), np.full(len(scales), 2), 2)
    slope = float(exact.slope_weights() @ exact.logs)
    slopes = [slope, *(float(weights @ exact.logs) for weights in exact.halves())]
    low, high = min(slopes), max(slopes)
    fast, slow = -math.inf if one_sided else predicted - tolerance, predicted + tolerance
    verdict, reason = _zone(low, high, fast, slow)
    if math.isnan(predicted):
        verdict, reason = "inconclusive", "The law states no exponent, so nothing is predicted."
    return Decision(verdict, reason, predicted, slope, low, high, band=(fast, slow))


def _undecided(series: LogMeans, predicted: float) -> Decision:
    """Its reason is empty if the series can support a verdict."""
    obstacle = obstacle_to(series, MIN_SIZES)
    return Decision(
        "inconclusive", obstacle, predicted, n_failed=series.n_failed, seeds=series.seeds
    )


def obstacle_to(series: LogMeans, sizes: int) -> str:
    """Why the series cannot support a verdict; empty if it can."""
    if len(series.sizes) < sizes:
        return (
            f"Too few sizes: {len(series.sizes)} at or above min_n ({MIN_N} by default), and a "
            f"verdict needs {sizes}."
        )
    worst = int(series.kept.argmin())
    failed = series.seeds - int(series.kept[worst])
    if failed > MOST_FAILED * series.seeds:
        return (
            f"Too many failed replications: {failed:,} of {series.seeds:,} have no value at "
            f"n = {series.sizes[worst]:,.0f}, and the rest may not be typical."
        )
    if series.kept[worst] < MIN_SEEDS:
        return f"Too few seeds: {series.kept[worst]}, and a verdict needs {MIN_SEEDS}."
    if not np.isfinite(series.logs).all():
        size = series.sizes[~np.isfinite(series.logs)][0]
        return f"The mean is zero or negative at n = {size:,.0f}, so it has no logarithm."
    return ""


def seeds_to_settle(seeds: int, margin: float, distance: float) -> float:
    """The seeds at which the interval would clear the edge, if the estimate stayed where it is."""
    if not distance:
        return math.nan
    needed = max(seeds * (margin / distance) ** 2, seeds + 1)
    unit = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return float(math.ceil(needed / unit) * unit)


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
