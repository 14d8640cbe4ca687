"""Claims on the law and the metric alone, which are checked by quadrature."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from scipy import special

from karmic_sim.base.validation import number_between
from karmic_sim.claims.base import Claim, Text
from karmic_sim.claims.decisions import TOLERANCE, judge_exact_slope, judge_inequality
from karmic_sim.claims.findings import Curve, Evidence, Finding
from karmic_sim.claims.paper import assumptions as needs
from karmic_sim.claims.paper.assumptions import Assumption
from karmic_sim.claims.view import cells
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.settings import Setting, Settings
from karmic_sim.metrics.checks import DIP_TOLERANCE, deepest_dip
from karmic_sim.results.view import Results

THRESHOLDS = special.expit(np.linspace(-7, 7, 281))
_ROW_NOISE = 1e-4
"""The size of the steps in V where η takes finitely many values, or comes from a sample."""
_BAND_EDGES = np.array([0.02, 0.2, 0.6])
"""As shares of the way from δ* to an end of [0, 1]."""
_STANDARD_ERRORS = 8
"""How many of them a single one of many replications may be off by."""


def utility_curve(setting: Setting, thresholds: Any) -> Any:
    """V(δ)."""
    return setting.target.metric(setting.population.confusion(thresholds))


def utility_curves(plan: Plan, results: xr.Dataset) -> xr.DataArray | None:
    """V along `delta` for the laws and metrics of the results; None if they are not the plan's."""
    settings, thresholds = plan.settings, np.union1d(THRESHOLDS[::2], np.linspace(0, 1, 101)[1:-1])
    values = settings.map(lambda setting: utility_curve(setting, thresholds))
    axes = {dim: plan.coordinates[dim] for dim in settings.dims}
    known = xr.DataArray(plan.facts["bayes_utility"].values, axes, settings.dims)
    try:
        labels = {dim: results[dim].values for dim in settings.dims}
        gap = abs(known.sel(labels).fillna(0) - results["bayes_utility"]).max().fillna(0)
    except KeyError:
        return None
    curves = xr.DataArray(
        values, axes | {"delta": thresholds}, (*settings.dims, "delta"), "utility"
    )
    return curves.where(known.notnull()).sel(labels) if gap < 1e-9 else None


class BayesOptimality(Claim):
    id = "bayes_optimality"
    text = Text(
        "No classifier beats the best threshold",
        r"Every classifier $f$, random or not, has $U(f) \le U(\eta > \delta^*)$",
        "no classifier beats the best threshold on the true probability",
        "Theorem 3.1",
        r"The case “bands” cuts the range of $\eta$ into eight bands, and tries every rule that "
        "calls all, half or none of each band positive and is not a threshold. The case "
        "“simulated” tries every fitted rule.",
    )
    assumptions = (needs.KARMIC, needs.NO_ATOM)

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        long_names = {
            "gain": "best utility less U*, by the number of bands called otherwise than by f*",
            "noise": "numerical error of a utility",
        }
        return self.over_settings(settings, _rivals, long_names)

    def judge(self, results: Results) -> Iterator[Finding]:
        what = "The largest gain over the Bayes rule"
        for cell in cells(results, self.own("gain")):
            [gains] = self.stored(cell, "gain")
            decision = judge_inequality(float(gains.max()), 0.0, cell[self.own("noise")], what)
            changed = np.arange(1, len(gains) + 1)
            curves = (Curve("quadrature", changed, gains), Curve.level("Bayes rule", changed, 0))
            evidence = Evidence("bands called otherwise", "best $U - U^*$", curves, False, False)
            yield self.finding(cell, "bands", "gap", decision, evidence)
        for cell in cells(results, "excess"):
            gains = -cell.values("excess") - _STANDARD_ERRORS * cell.values("excess_error")
            noise = cell[self.own("noise")] + _STANDARD_ERRORS * cell.law.bayes_utility_error
            decision = judge_inequality(float(np.fmax.reduce(gains, axis=None)), 0.0, noise, what)
            yield self.finding(cell, "simulated", "gap", decision, None)


def _rivals(setting: Setting) -> dict[str, Any]:
    """A classifier's confusion matrix depends only on how often it says yes at each value of η."""
    metric, bayes = setting.target.metric, setting.target.bayes
    centre, rate = bayes.threshold, bayes.positive_rate
    edges = np.r_[centre * (1 - _BAND_EDGES[::-1]), centre, centre + (1 - centre) * _BAND_EDGES]
    above = np.column_stack([(rate, 1 - rate), setting.population.confusion(edges)[:2], (0, 0)])
    calls = np.array(list(product((0, 0.5, 1), repeat=len(edges) + 1)))
    is_threshold = (np.diff(calls) >= 0).all(axis=1) & (calls != 0.5).all(axis=1)
    calls, bands = calls[~is_threshold], np.maximum(-np.diff(above), 0)
    utilities = metric((*(bands @ calls.T), *(bands @ (1 - calls).T)))
    changed = (calls != (np.r_[0, edges] >= centre)).sum(axis=1)
    best = [np.nanmax(utilities[changed == count]) for count in range(1, calls.shape[1] + 1)]
    size = np.abs(utilities[np.isfinite(utilities)]).max()
    return {
        "gain": np.subtract(best, bayes.utility),
        "noise": size * (1e-9 if setting.population.is_smooth else _ROW_NOISE),
    }


class BayesThreshold(Claim):
    id = "bayes_threshold"
    text = Text(
        "The Bayes rule is a threshold at a fixed point",
        r"The best threshold $\delta^*$ solves $H(\delta) = 0$; the utility has the derivative "
        r"$V'(\delta) = H(\delta)\,p_\eta(\delta)$; and $V$ has a single peak",
        "the best threshold solves a fixed-point equation",
        "Theorem 3.2, Lemma A.1, Proposition 3.1",
        "MCC is neither linear-fractional nor concave, and on some laws it has several peaks.",
    )
    assumptions = (needs.KARMIC, needs.FRACTIONAL_OR_CONCAVE)
    lemmas: ClassVar[dict[str, tuple[str, str]]] = {
        "fixed point": ("Theorem 3.2", text.gist),
        "derivative": ("Lemma A.1", "the utility's slope in the threshold has the stated formula"),
        "single peak": ("Proposition 3.1", "the utility has a single peak in the threshold"),
    }

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        long_names = {
            "utility": "V at each threshold",
            "shortfall": "relative gap from V at the root of H to its maximum, found directly",
            "derivative_error": "largest relative gap between V' and H·p, beyond numerical error",
            "noise": "numerical error of V",
        }
        grid = self.along_points(threshold=("threshold", THRESHOLDS))
        return grid | self.over_settings(settings, _compute, long_names)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, self.own("utility")):
            thresholds, utility = self.stored(cell, "threshold", "utility")
            root, best = np.array([[cell.law.bayes_threshold], [cell.law.bayes_utility]])
            curves = (
                Curve("quadrature", thresholds, utility),
                Curve("root of $H$", root, best, "predicted"),
            )
            evidence = Evidence(r"threshold $\delta$", r"utility $V(\delta)$", curves, False, False)
            shortfall, error = (cell[self.own(it)] for it in ("shortfall", "derivative_error"))
            dip, noise = deepest_dip(utility)[0], cell[self.own("noise")]
            for case, value, allowed, what, shown in (
                ("fixed point", shortfall, 1e-10, "relative shortfall of V at the root of H", None),
                ("derivative", error, 1e-5, "relative error of H·p as V′", None),
                ("single peak", dip, noise, "deepest dip between peaks", evidence),
            ):
                if not math.isnan(value):
                    decision = judge_inequality(value, 0.0, allowed, f"The {what}")
                    yield self.finding(cell, case, "gap", decision, shown)

    def assumed(self, case: str) -> list[Assumption]:
        if case == "single peak":
            return super().assumed(case)
        return [needs.KARMIC, needs.UNCONSTRAINED]


def _compute(setting: Setting) -> dict[str, Any]:
    utility, smooth = utility_curve(setting, THRESHOLDS), setting.population.is_smooth
    found = {"utility": utility, "shortfall": math.nan, "derivative_error": math.nan}
    if not smooth:
        return found | {"noise": _ROW_NOISE}
    grid, values = THRESHOLDS, utility
    for _ in range(8):
        peak = int(np.nanargmax(values))
        grid = np.linspace(grid[max(peak - 1, 0)], grid[min(peak + 1, len(grid) - 1)], 21)
        values = utility_curve(setting, grid)
    size = np.nanmax(np.abs(utility))
    found["shortfall"] = max(np.nanmax(values) - setting.target.bayes.utility, 0.0) / size
    if density := setting.population.forms.density:
        found["derivative_error"] = _derivative_error(setting, density, size)
    return found | {"noise": DIP_TOLERANCE}


def _derivative_error(setting: Setting, density: Any, size: float) -> float:
    """NaN where difference quotients are too rough to tell."""
    # The density may be singular at δ*, where a difference quotient says nothing.
    at = THRESHOLDS[np.abs(THRESHOLDS - setting.target.bayes.threshold) > 0.01][::4]
    step = 1e-4 * at * (1 - at)
    fine, coarse = (
        (utility_curve(setting, at + h) - utility_curve(setting, at - h)) / (2 * h)
        for h in (step, 2 * step)
    )
    formula = setting.target.metric.slope(at, setting.population.confusion(at)) * density(at)
    numerical = np.abs(fine - coarse) + 1e-14 * size / step
    usable = np.abs(formula) > 100 * numerical
    if not usable.any():
        return math.nan
    beyond = np.maximum(np.abs(fine - formula) - numerical, 0.0)
    return float(beyond[usable].max() / np.abs(formula[usable]).max())


@dataclass(frozen=True, kw_only=True)
class Margin(Claim):
    id = "margin"
    text = Text(
        "The margin condition",
        r"$P(|\eta - \delta^*| \le t) \asymp t^\alpha$, with $\alpha = 1$ in the Gaussian model",
        "each law has the margin exponent that it was built for",
        "Lemma 6.2",
        r"Each family is built to have its exponent. The slope is taken in $1/t$, so that a decay "
        "is negative as elsewhere.",
    )
    assumptions = (needs.MARGIN,)
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        number_between("tolerance", self.tolerance, 0)

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        def compute(setting: Setting) -> dict[str, Any]:
            centre, population = setting.target.bayes.threshold, setting.population
            widths = min(centre, 1 - centre) * np.geomspace(0.3, 3e-5, 17)
            below, above = (
                sum(population.confusion(centre + side * widths)[:2]) for side in (-1, 1)
            )
            mass = below - above
            resolved = mass > (1e-12 if population.is_smooth else 1e-3)
            resolved &= widths > 10 * setting.target.bayes.threshold_error
            return {"width": widths, "mass": np.where(resolved, mass, np.nan)}

        long_names = {"width": "distance t from the Bayes threshold", "mass": "P(|η − δ*| ≤ t)"}
        return self.over_settings(settings, compute, long_names)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, self.own("mass")):
            widths, mass = self.stored(cell, "width", "mass")
            widths, mass = widths[np.isfinite(mass)], mass[np.isfinite(mass)]
            alpha = cell.law.margin_exponent
            decision = judge_exact_slope(
                1 / widths[-8:], mass[-8:], -alpha, self.tolerance, one_sided=False
            )
            curves = [Curve("quadrature", widths, mass)]
            if len(mass) and not math.isnan(alpha):
                shape = mass[-1] * (widths / widths[-1]) ** alpha
                curves.append(Curve("predicted rate", widths, shape, "predicted"))
            evidence = Evidence("distance $t$", r"$P(|\eta - \delta^*| \leq t)$", tuple(curves))
            yield self.finding(cell, "quadrature", "slope in 1/t", decision, evidence)
