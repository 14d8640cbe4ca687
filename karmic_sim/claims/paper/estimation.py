"""Claims on the distribution of the estimate, and on the logistic model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from karmic_sim.claims import regime
from karmic_sim.claims.base import Claim, Flaw, LimitClaim, Text
from karmic_sim.claims.decisions import judge_inequality, judge_slope, obstacle_to
from karmic_sim.claims.findings import Curve, Decision, Evidence, Finding
from karmic_sim.claims.paper import assumptions as needs
from karmic_sim.claims.view import CellView, cells
from karmic_sim.distributions.gaussian import Gaussian
from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.grid.settings import Settings
from karmic_sim.results.view import Results

_MOMENT = 4
_WIDEST_BAND = 0.1
_PRIORS = (0.01, 0.3, 0.5, 0.9)
_HALF_SEPARATIONS = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5, 1.0, 2.0])


class PointwiseTail(LimitClaim):
    id = "pointwise_tail"
    text = Text(
        "The error at a point has a Gaussian tail",
        r"$P(|\hat\eta(x) - \eta(x)| \ge t) \le C_1 \exp(-C_2 a_n t^2)$",
        "the estimate's error at one fixed point has a Gaussian tail",
        "Lemma D.3",
        r"With unknown constants, this says that each moment of $\sqrt{a_n}\,|\hat\eta(x) - "
        r"\eta(x)|$ stays bounded. The fourth is tested, at one fixed point of the Bayes boundary. "
        "The bound is the paper's Assumption 4, which Lemma 6.3 takes from here for smoothers, and "
        "Lemma 6.1 asserts for the MLE. The proof of Lemma C.1 takes the same constants at almost "
        "every point. This test does not check that, and for the MLE in two dimensions it fails.",
    )
    assumptions = (needs.ESTIMATION_RATE,)
    measures = ("pointwise_error",)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "pointwise_error"):
            powers = cell.values("pointwise_error") ** _MOMENT
            norm = cell.series("pointwise_error", values=powers).root(_MOMENT)
            known = not math.isnan(cell.estimator.rate_exponent)
            norm = norm.times(norm.sizes ** (cell.estimator.rate_exponent / 2)) if known else norm
            fitted = norm.from_size(self.min_n)
            predicted = 0.0 if known else math.nan
            decision = judge_slope(fitted, predicted, tolerance=self.tolerance, one_sided=True)
            level = fitted.guide("a constant ratio")
            label = r"$L_4$ norm of the error $\times\ \sqrt{a_n}$"
            evidence = Evidence("sample size $n$", label, (norm.curve(), level)) if known else None
            yield self.finding(cell, "simulated", "slope of the ratio", decision, evidence)


class MleNormality(LimitClaim):
    id = "mle_normality"
    text = Text(
        "The MLE is asymptotically normal",
        r"$\sqrt{n}\,(\hat\theta - \theta) \to N(0, I^{-1})$",
        "the maximum-likelihood estimate is asymptotically normal",
        "Lemma 6.1",
        r"The proof says in words that the covariance is the inverse of the information, and its "
        r"printed formula omits the inverse. The words are tested: at the largest $n$, the law of "
        r"$n\,(\hat\theta - \theta)^\top I\,(\hat\theta - \theta)$ is compared with $\chi^2$.",
    )
    assumptions = (needs.WELL_SPECIFIED,)
    measures = ("wald_level",)

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "wald_level"):
            yield self.finding(cell, "simulated", "KS distance from χ²", *self._compare(cell))

    def _compare(self, cell: CellView) -> tuple[Decision, Evidence | None]:
        """By the Dvoretzky-Kiefer-Wolfowitz band around the levels, which should be uniform."""
        whole = cell.series("wald_level").from_size(self.min_n)
        series = whole.from_size(whole.sizes.max(initial=0))
        by_size = {
            size: np.sort(row[np.isfinite(row)])
            for size, row in zip(cell.sizes, cell.values("wald_level"), strict=True)
            if size >= self.min_n and np.isfinite(row).any()
        }
        if not by_size and math.isnan(cell.estimator.disagreement_constant):
            reason = "The test needs a logistic model of plain columns, on a Gaussian law."
            return Decision("inconclusive", reason), None
        if obstacle := obstacle_to(series, 1):
            return Decision("inconclusive", obstacle, 0.0, **series.counts), None

        levels, largest = by_size[max(by_size)], max(by_size)
        count, distance = len(levels), _distance_from_uniform(levels)
        margin = math.sqrt(math.log(2 / 0.05) / (2 * count))
        verdict: Any = "inconclusive"
        needed = math.nan
        if distance - margin > self.tolerance:
            # The claim is of a limit. Over this span of n the distance should fall to a quarter.
            earlier = [
                _distance_from_uniform(row) for n, row in by_size.items() if 16 * n <= largest
            ]
            reason = "The Wald distances do not follow the χ² law yet. Add larger n."
            if earlier and distance > 0.75 * max(earlier) and not regime.is_saturated(whole):
                verdict, reason = "violated", "The Wald distances do not approach the χ² law."
        elif margin > _WIDEST_BAND or distance > max(margin, self.tolerance):
            reason = "Too few seeds to tell the law of the Wald distance."
            needed = math.ceil(series.seeds * max((margin / _WIDEST_BAND) ** 2, 2))
        else:
            verdict, reason = "holds", "The Wald distances agree with the χ² law."
        decision = Decision(
            verdict,
            reason,
            predicted=0.0,
            estimate=distance,
            low=max(distance - margin, 0.0),
            high=distance + margin,
            seeds_needed=needed,
            band=(0.0, self.tolerance),
            p_value=min(2 * math.exp(-2 * count * max(distance - self.tolerance, 0) ** 2), 1.0),
            **series.counts,
        )
        grid = np.linspace(0, 1, 51)
        share = levels.searchsorted(grid, "right") / count
        band = np.clip([share - margin, share + margin], 0, 1)
        curves = (
            Curve("simulated", grid, share, "measured", *band),
            Curve("claimed", grid, grid, "predicted"),
        )
        return decision, Evidence(r"$\chi^2$ level", "share of seeds below", curves, False, False)


def _distance_from_uniform(ordered: np.ndarray) -> float:
    steps = np.arange(len(ordered) + 1) / len(ordered)
    return float(np.maximum(steps[1:] - ordered, ordered - steps[:-1]).max())


class LogisticPosterior(Claim):
    id = "logistic_posterior"
    text = Text(
        "The Gaussian model has a logistic η",
        r"In the Gaussian model, $\eta(x) = \ell(x^\top \mu + \log(\kappa / (1 - \kappa)))$",
        "in the Gaussian model the true probability is logistic",
        "Lemma D.1",
        "It is Bayes' rule, and is checked against the ratio of the two classes' densities.",
    )

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        gaps = [max(_posterior_gap(w, prior) for prior in _PRIORS) for w in _HALF_SEPARATIONS]
        return self.along_points(
            w=("half the distance between the class means", _HALF_SEPARATIONS),
            gap=("largest gap between the logistic formula and Bayes' rule", gaps),
        )

    def judge(self, results: Results) -> Iterator[Finding]:
        w, gaps = self.stored(CellView(results, {}), "w", "gap")
        decision = judge_inequality(float(gaps.max()), 0.0, 1e-12, "The largest gap")
        curves = (Curve("computed", w, gaps),)
        evidence = Evidence("half separation $w$", "gap from Bayes' rule", curves, y_log=False)
        yield Finding(self.id, "formula", {}, "gap", decision, (), evidence)


def _posterior_gap(half_separation: float, prior: float) -> float:
    points = np.mgrid[-5:5:21j, -5:5:5j].reshape(2, -1).T
    positive, negative = (
        share * np.exp(-((points - [mean, 0]) ** 2).sum(axis=1) / 2)
        for share, mean in ((prior, half_separation), (1 - prior, -half_separation))
    )
    formula = Gaussian(2 * half_separation, prior, 2).eta(points)
    return float(np.abs(formula - positive / (positive + negative)).max())


def logistic_distance(half_separation: float, slope: float) -> float:
    """E|expit(θX) − expit(0)|, for X an even mixture of N(±w, 1)."""
    edges = np.union1d(np.linspace(-10, 10, 41) + half_separation, 0.0)
    x, weights = gauss_panels(edges, 10)
    density = np.exp(-((x - half_separation) ** 2) / 2) / math.sqrt(2 * math.pi)
    return float(np.sum(weights * density * np.abs(np.tanh(slope * x / 2)) / 2))


def sharp_constant(half_separation: Any) -> Any:
    """E|N(w, 1)|/4, the Lipschitz constant in one dimension."""
    w = half_separation
    return (w * special.erf(w / math.sqrt(2)) + math.sqrt(2 / math.pi) * np.exp(-w * w / 2)) / 4


class LogisticLipschitz(Claim):
    id = "logistic_lipschitz"
    text = Text(
        "The logistic model is Lipschitz in its parameter",
        r"In the Gaussian model with $\|\mu\| = 2w$, "
        r"$\mathbb{E}\,|\ell(X\theta) - \ell(X\theta')| \le w\,\|\theta - \theta'\|$",
        "the logistic model is Lipschitz, with the stated constant",
        "Lemma D.2",
        r"The proof takes $\mathbb{E}\,\|X\| \le w$, which is never so. In one dimension the sharp "
        r"constant is $\mathbb{E}\,|N(w, 1)|/4$, which exceeds $w$ when $w < 0.2036$. Only the "
        r"constant is wrong, so the rates that rest on the lemma stand. It is checked here in one "
        r"dimension, at $\theta' = 0$ with $\theta = 1$ and $\theta \to 0$.",
        flaw=Flaw(
            "its constant is false, and the rates that rest on it stand", "these separations"
        ),
    )

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        w, tiny = _HALF_SEPARATIONS, 1e-5
        return self.along_points(
            w=("half the distance between the class means", w),
            unit=("the left side at θ = 1, θ′ = 0", [logistic_distance(x, 1.0) for x in w]),
            limit=("the left side over θ as θ → 0", [logistic_distance(x, tiny) / tiny for x in w]),
        )

    def judge(self, results: Results) -> Iterator[Finding]:
        w, unit, limit = self.stored(CellView(results, {}), "w", "unit", "limit")
        ratios = np.maximum(unit, limit) / w
        curves = (
            Curve(r"$\theta = 1$", w, unit),
            Curve(r"$\theta \to 0$", w, limit),
            Curve("claimed constant $w$", w, w, "predicted"),
            Curve("sharp constant", w, sharp_constant(w), "bound"),
        )
        evidence = Evidence("half separation $w$", r"left side / $|\theta - \theta'|$", curves)
        # The grid is reported in runs on which the inequality is met or broken.
        runs = np.split(np.arange(len(w)), np.flatnonzero(np.diff(ratios > 1)) + 1)
        for run in runs:
            what = "The largest ratio of the left side to the right"
            decision = judge_inequality(float(ratios[run].max()), 1.0, 1e-8, what)
            case = f"w from {w[run[0]]:g} to {w[run[-1]]:g}"
            shown = evidence if run[0] == 0 else None
            yield Finding(self.id, case, {}, "largest ratio", decision, (), shown)
