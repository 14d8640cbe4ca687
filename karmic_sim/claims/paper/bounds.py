"""Claims that one distance between η̂ and η is bounded by another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.claims.base import Claim, Flaw, LimitClaim, Text
from karmic_sim.claims.decisions import (
    judge_exact_slope,
    judge_inequality,
    judge_slope,
    obstacle_to,
)
from karmic_sim.claims.findings import Curve, Decision, Evidence, Finding
from karmic_sim.claims.paper import assumptions as needs
from karmic_sim.claims.paper import counterexample
from karmic_sim.claims.view import CellView, cells
from karmic_sim.grid.settings import Settings
from karmic_sim.results.view import Results

_INTEGRATION_ERROR = 0.01
_NO_UNIFORM_CONSTANT = Flaw(
    "it is false, so Theorem 5.1 needs the other proof that is given here", "these estimators"
)
_BUMP = (
    "The counterexample adds an ever narrower bump to the true probability. A linear bound is "
    "drawn through its first point, on the right."
)
_DISTANCES = {
    "l1": "L1 error",
    "ks": "KS distance",
    "confusion_gap": "largest distance between confusion matrices",
    "tp_shift": "change in TP at the threshold 1/2",
}


@dataclass(frozen=True, kw_only=True)
class DistanceBound(Claim):
    """With `counterexample`, it is also judged on the estimate of `claims.counterexample`."""

    counterexample: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.counterexample, bool):
            raise SpecificationError(
                f"counterexample is True or False, not {self.counterexample!r}."
            )

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        if not self.counterexample:
            return {}
        found = [counterexample.distances(width) for width in counterexample.WIDTHS]
        curves = {"epsilon": ("width of the counterexample's bump", counterexample.WIDTHS)}
        for name, words in _DISTANCES.items():
            curves[name] = (f"{words} in the counterexample", np.array([it[name] for it in found]))
        return self.along_points(**curves)


@dataclass(frozen=True, kw_only=True)
class LinearBound(DistanceBound, LimitClaim):
    """A ≤ C·L1 with an unknown C, which is judged by whether the ratio grows."""

    variable: ClassVar[str]
    symbol: ClassVar[str]
    assumptions = (needs.INTEGRABLE,)

    def __post_init__(self) -> None:
        LimitClaim.__post_init__(self)
        DistanceBound.__post_init__(self)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, self.variable):
            ratio = cell.series(self.variable, over="l1")
            fitted = ratio.from_size(self.min_n)
            decision = judge_slope(fitted, 0.0, tolerance=self.tolerance, one_sided=True)
            curves = (ratio.curve(), fitted.guide("a constant ratio"))
            evidence = Evidence("sample size $n$", f"mean {self.symbol} / mean $L_1$", curves)
            yield self.finding(cell, "simulated", "slope of the ratio", decision, evidence)
        if not self.counterexample:
            return
        width, l1, distance = self.stored(CellView(results, {}), "epsilon", "l1", self.variable)
        ratios = distance / l1
        decision = judge_exact_slope(1 / width, ratios, 0.0, self.tolerance, one_sided=True)
        if decision.verdict == "violated":
            reason = f"The ratio grows from {ratios[0]:.3g} to {ratios[-1]:,.0f} as ε shrinks."
            decision = replace(decision, reason=reason)
        lines = [
            Curve("counterexample", l1, distance),
            Curve("linear bound", l1, l1 * ratios[0], "predicted"),
        ]
        if self.variable == "ks":
            root = np.sqrt(2 * counterexample.DENSITY_BOUND * l1)
            lines.append(Curve("square-root bound", l1, root, "bound"))
        evidence = Evidence("$L_1$ error", self.symbol, lines, note=_BUMP)
        yield Finding(self.id, "counterexample", {}, "slope of the ratio", decision, (), evidence)


class KsBound(LinearBound):
    id = "ks_bound"
    text = Text(
        "The KS distance is bounded by the L1 error",
        r"$\mathrm{KS} = \sup_\delta |P(\eta > \delta) - P(\hat\eta > \delta)| "
        r"\le C\,\mathbb{E}\,|\hat\eta - \eta|$",
        "the error in the scores' distribution is at most a constant times their mean error",
        "Lemma C.6",
        "The supplement opens by calling $C$ an absolute constant. "
        r"No one constant serves all $\hat\eta$: the proof bounds an integral that diverges, and a "
        r"narrow bump on $\eta$ makes the ratio as large as one likes. What is true is "
        r"$\mathrm{KS} \le \sqrt{2 M L_1}$, where $M$ bounds the density of $\eta(X)$. For a given "
        r"estimator the ratio may stay bounded.",
        flaw=_NO_UNIFORM_CONSTANT,
    )
    measures = ("l1", "ks")
    variable = "ks"
    symbol = "KS"


class ConfusionBound(LinearBound):
    id = "confusion_bound"
    text = Text(
        "The confusion matrix moves no more than the L1 error",
        r"$\|C(\hat\eta > \delta) - C(\eta > \delta)\| \le c\,\mathbb{E}\,|\hat\eta - \eta|$ "
        r"for every $\delta$",
        "the error in the confusion matrix is at most a constant times the scores' mean error",
        "Lemma C.3",
        r"It is derived from Lemma C.6 and fails with it: in general the distance is of order "
        r"$\sqrt{L_1}$. The gap in the proof of Theorem 5.1 can be closed, since Assumptions 2 and "
        r"4 give $\mathbb{E}\,\|\Delta C\|^2 \lesssim 1/a_n$ directly.",
        flaw=_NO_UNIFORM_CONSTANT,
    )
    measures = ("l1", "confusion_gap")
    variable = "confusion_gap"
    symbol = r"$\|\Delta C\|$"


class CharacteristicBound(Claim):
    id = "characteristic_bound"
    text = Text(
        "The KS distance is bounded through the characteristic functions",
        r"For every $T > 0$, $\mathrm{KS} \le \frac{1}{\pi} \int_{-T}^{T} "
        r"|\phi_1 - \phi_2| / |t|\,dt + "
        r"\frac{1}{2T} \int_{-T}^{T} (|\phi_1| + |\phi_2|)\,dt$",
        "characteristic functions bound the gap between two distributions",
        "Lemma C.5",
        "This is Ushakov's inequality. It is checked, at the best $T$, on the very estimates that "
        "break Lemma C.6: the error there lies in a later step.",
    )

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        widths = counterexample.WIDTHS[:3]
        ratios = [
            counterexample.distances(width)["ks"] / counterexample.ushakov_bound(width)
            for width in widths
        ]
        return self.along_points(
            width=("width of the counterexample's bump", widths),
            ratio=("KS distance over Ushakov's bound", ratios),
        )

    def judge(self, results: Results) -> Iterator[Finding]:
        widths, ratios = self.stored(CellView(results, {}), "width", "ratio")
        what = "The largest ratio of KS to its bound"
        decision = judge_inequality(float(ratios.max()), 1.0, 1e-3, what)
        curves = (Curve("quadrature", widths, ratios), Curve.level("bound", widths, 1))
        evidence = Evidence(r"width $\varepsilon$ of the bump", "KS / bound", curves, y_log=False)
        yield Finding(self.id, "quadrature", {}, "largest ratio", decision, (), evidence)


class KsSqrtBound(DistanceBound):
    id = "ks_sqrt_bound"
    text = Text(
        "The square-root bound on the KS distance",
        r"$\mathrm{KS} \le \sqrt{2 M\,\mathbb{E}\,|\hat\eta - \eta|}$, where $M$ bounds the "
        r"density of $\eta(X)$",
        "the error in the scores' distribution is at most a constant times the square root of "
        "their mean error",
        "Bound in place of Lemma C.6",
        is_new=True,
    )
    assumptions = (needs.BOUNDED_DENSITY,)
    measures = ("l1", "ks")

    def judge(self, results: Results) -> Iterator[Finding]:
        what, label = "The largest ratio of KS to its bound", r"KS / $\sqrt{2 M L_1}$"
        for cell in cells(results, "ks"):
            if not math.isfinite(cell.law.density_bound):
                decision = Decision("inconclusive", "Without a finite M there is no bound.", 1.0)
                yield self.finding(cell, "simulated", "largest ratio", decision, None)
                continue
            bound = np.sqrt(2 * cell.law.density_bound * cell.values("l1"))
            ratios = cell.values("ks") / np.maximum(bound, 1e-9)
            found = _judge_largest(cell, "ks", ratios, _INTEGRATION_ERROR, what, label)
            yield self.finding(cell, "simulated", "largest ratio", *found)
        if self.counterexample:
            width, l1, ks = self.stored(CellView(results, {}), "epsilon", "l1", "ks")
            ratios = ks / np.sqrt(2 * counterexample.DENSITY_BOUND * l1)
            curves = (Curve("counterexample", width, ratios), Curve.level("bound", width, 1))
            evidence = Evidence(r"width $\varepsilon$ of the bump", label, curves, y_log=False)
            decision = judge_inequality(float(ratios.max()), 1.0, 1e-6, what)
            yield Finding(self.id, "counterexample", {}, "largest ratio", decision, (), evidence)


class MatchedMass(Claim):
    id = "matched_mass"
    text = Text(
        "At equal predicted mass, the integrals are close",
        r"If $P(\hat\eta > \delta') = P(\eta > \delta)$, then $|\mathbb{E}\,\hat\eta\,"
        r"1(\hat\eta > \delta') - \mathbb{E}\,\eta\,1(\eta > \delta)| \le "
        r"\mathbb{E}\,|\hat\eta - \eta|$",
        "equally likely upper sets have nearly equal integrals",
        "Lemma C.4",
    )
    measures = ("matched_mass_ratio",)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "matched_mass_ratio"):
            ratios, what = cell.values("matched_mass_ratio"), "The largest ratio of the gap to L1"
            found = _judge_largest(cell, "matched_mass_ratio", ratios, 1e-9, what, "gap / $L_1$")
            yield self.finding(cell, "simulated", "largest ratio", *found)


def _judge_largest(
    cell: CellView, name: str, ratios: np.ndarray, error: float, what: str, label: str
) -> tuple[Decision, Evidence]:
    """An inequality that every single replication must meet."""
    order = np.argsort(cell.sizes)
    sizes, largest = cell.sizes[order], np.fmax.reduce(ratios, axis=1)[order]
    decision = judge_inequality(float(np.fmax.reduce(largest)), 1.0, error, what)
    # One replication can break the bound, but it takes a fair sample to support it.
    series = cell.series(name, values=1 + ratios).from_size(0)
    obstacle = obstacle_to(series, 1)
    if obstacle and (decision.verdict != "violated" or series.infinite.any()):
        decision = replace(decision, verdict="inconclusive", reason=obstacle)
    curves = (Curve("largest over seeds", sizes, largest), Curve.level("bound", sizes, 1))
    evidence = Evidence("sample size $n$", label, curves, y_log=False)
    return replace(decision, **series.counts), evidence
