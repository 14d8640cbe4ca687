"""Claims on the size of the excess: its linearisation in W, and the constant of its rate."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.base import Flaw, LimitClaim, Text
from karmic_sim.claims.decisions import judge_limit
from karmic_sim.claims.findings import Curve, Decision, Evidence, Finding
from karmic_sim.claims.paper import assumptions as needs
from karmic_sim.claims.paper.rates import plug_in_exponent
from karmic_sim.claims.view import CellView, cells
from karmic_sim.grid.settings import Setting, Settings
from karmic_sim.results.view import Results

_RANGE = (0.5, 1.5)
_RATIO = "excess / $(C_G W)$"
_SHIFTS = np.geomspace(0.1, 1e-5, 17)
_SMALLEST_W = 1e-11


def shifted_ratio(setting: Setting, shifts: np.ndarray) -> np.ndarray:
    """excess/(C_G·W) for η̂ = η − t, which makes the rule η > δ* + t. NaN where W is too small."""
    metric, bayes = setting.target.metric, setting.target.bayes
    confusion = setting.population.confusion(bayes.threshold + shifts)
    disagreement = bayes.disagreement(confusion)
    disagreement = np.where(disagreement > _SMALLEST_W, disagreement, np.nan)
    return (bayes.utility - metric(confusion)) / (setting.facts.karmic_constant * disagreement)


class ExcessLinearisation(LimitClaim):
    id = "excess_linearisation"
    text = Text(
        "The excess is proportional to the disagreement",
        r"For large $n$ the excess of $\hat\eta > \delta^*$ lies between $\frac{1}{2} C_G W$ and "
        r"$\frac{3}{2} C_G W$",
        "a classifier's shortfall is proportional to its disagreement with the best one",
        "Step (C.4) of Lemma 5.1",
        r"Step (C.4) is wrong for a curved metric, whose second-order term is of order "
        r"$W^{2\alpha/(1+\alpha)}$, not $W^2$. Under Assumption 2, $\alpha \ge 1$, so that costs "
        r"a constant and no rate. The supplement does not state the lemma, so the range is the "
        r"one that (C.5) implies. The case “shift” takes $\hat\eta = \eta - t$ as $t \to 0$, by "
        r"quadrature.",
        flaw=Flaw(
            "the step is false for a curved metric, which costs only a constant",
            "these metrics and laws",
        ),
    )
    assumptions = (needs.KARMIC, needs.BOUNDED_HESSIAN, needs.BOUNDED_DENSITY)
    measures = ("disagreement",)
    needed_rules = ("oracle",)

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        def compute(setting: Setting) -> dict[str, Any]:
            shifts = _SHIFTS * (1 - setting.target.bayes.threshold)
            is_smooth = setting.population.is_smooth
            ratios = shifted_ratio(setting, shifts) if is_smooth else shifts * np.nan
            return {"shift": shifts, "ratio": ratios}

        long_names = {"shift": "t in the estimate η − t", "ratio": "its excess over C_G·W"}
        return self.over_settings(settings, compute, long_names)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "excess", self.needed_rules):
            ratio = cell.series("excess", over="disagreement").times(1 / cell.law.karmic_constant)
            decision = judge_limit(ratio.from_size(self.min_n), _RANGE, "holds", self.tolerance)
            evidence = Evidence(
                "sample size $n$", _RATIO, (ratio.curve(), *_edges(ratio.sizes, _RANGE))
            )
            yield self.finding(cell, "simulated", "ratio", decision, evidence)
        for cell in cells(results, self.own("ratio")):
            shifts, ratios = self.stored(cell, "shift", "ratio")
            shifts, ratios = shifts[np.isfinite(ratios)], ratios[np.isfinite(ratios)]
            if len(ratios) >= 3:
                curves = (Curve("quadrature", shifts, ratios), *_edges(shifts, _RANGE))
                note = r"Here the estimate is $\eta - t$, and the ratio is computed by quadrature."
                evidence = Evidence("shift $t$", _RATIO, curves, note=note)
                yield self.finding(cell, "shift", "ratio", _judge_shift(shifts, ratios), evidence)


def _judge_shift(shifts: np.ndarray, ratios: np.ndarray) -> Decision:
    """The limit as t shrinks lies, if the steps keep contracting, between `last` and `limit`."""
    last, (before, step) = float(ratios[-1]), np.diff(ratios[-3:])
    if abs(step) < 1e-4 * abs(last):
        limit = last + step
    elif abs(step) < abs(before):
        limit = last + step * abs(step) / (abs(before) - abs(step))
    else:
        limit = math.copysign(math.inf, step)
    low, high = sorted((last, float(limit)))
    reason = f"At t = {shifts[-1]:.1g} the ratio is {last:.4g}"
    reason += ", and it diverges." if math.isinf(limit) else f", and it tends to {limit:.3g}."
    inside = _RANGE[0] <= low and high <= _RANGE[1]
    outside = low > _RANGE[1] or high < _RANGE[0]
    verdict: Any = "holds" if inside else "violated" if outside else "inconclusive"
    return Decision(verdict, reason, 1.0, last, low, high, band=_RANGE)


class PlugInConstant(LimitClaim):
    id = "plug_in_constant"
    text = Text(
        "The constant of the plug-in rate",
        r"For the logistic MLE on $n_1$ rows, $C_G\,\mathbb{E}\,W \approx K n_1^{-(1+\alpha)/2}$ "
        r"with a known $K$. For a linear-fractional metric that is the mean excess at $\delta^*$",
        "the rate at the best threshold has the predicted constant",
        "Constant of Lemma 5.2",
        "The paper gives no constant.",
        is_new=True,
    )
    assumptions = (needs.WELL_SPECIFIED, needs.MARGIN)
    measures = ("disagreement",)
    needed_rules = ("oracle",)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "excess", self.needed_rules):
            if math.isnan(cell.estimator.disagreement_constant):
                decision = Decision("inconclusive", "No constant is known here.")
                yield self.finding(cell, "simulated", "ratio", decision, None)
            else:
                yield self.finding(cell, "simulated", "ratio", *self._compare(cell))

    def _compare(self, cell: CellView) -> tuple[Decision, Evidence]:
        if cell.law.linear_fractional == 1:
            series = cell.series("excess").times(1 / cell.law.karmic_constant)
        else:
            series = cell.series("disagreement")
        decay = cell.training_sizes(series) ** plug_in_exponent(cell)
        ratio = series.times(1 / (cell.estimator.disagreement_constant * decay))
        band = (max(1 - self.tolerance, 1e-9), 1 + self.tolerance)
        decision = judge_limit(ratio.from_size(self.min_n), band, "tight", self.tolerance)
        curves = (ratio.curve(), *_edges(ratio.sizes, band))
        return decision, Evidence("sample size $n$", "mean / asymptote", curves, y_log=False)


def _edges(x: np.ndarray, band: tuple[float, float]) -> list[Curve]:
    return [Curve.level("claimed range", x, edge) for edge in band]
