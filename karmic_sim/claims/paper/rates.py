"""Claims that a mean decays at a given rate in n."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.validation import as_list
from karmic_sim.claims.base import LimitClaim, Text
from karmic_sim.claims.decisions import MIN_SEEDS, judge_slope
from karmic_sim.claims.findings import Curve, Evidence, Finding
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.claims.paper import assumptions as needs
from karmic_sim.claims.view import CellView, cells, rule_positions
from karmic_sim.results.names import N_LABEL, dimension_name
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.view import Results

WITH_LOG = "predicted rate, log factor included"


@dataclass(frozen=True, kw_only=True)
class Rate(LimitClaim):
    """The mean of `variable` is at most of order n^exponent·(log n)^power.

    This class itself predicts nothing, and so only fits the slope.
    """

    variable: ClassVar[str] = "excess"
    y_label: ClassVar[str] = "mean excess"
    least_seeds: ClassVar[int] = MIN_SEEDS
    along: ClassVar[str] = "n"

    def bound(self, cell: CellView) -> tuple[float, float]:
        """The exponent, NaN if unknown, and the power of the logarithm."""
        return math.nan, 0.0

    def series(self, cell: CellView) -> LogMeans:
        return cell.series(self.variable)

    def constant(self, cell: CellView) -> float:
        """K in the exact asymptote K·n_train^exponent, where the theory has one."""
        return math.nan

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, self.variable, self.needed_rules or None, self.along):
            yield self.judge_series(cell, self.series(cell))

    def judge_series(self, cell: CellView, series: LogMeans) -> Finding:
        exponent, power = self.bound(cell)
        series, fitted = series.from_size(0), series.from_size(self.min_n)
        decision = judge_slope(
            fitted,
            exponent,
            log_power=power,
            tolerance=self.tolerance,
            least_seeds=self.least_seeds,
        )
        curves, constant = [series.curve()], self.constant(cell)
        is_under_asymptote = decision.verdict == "tight" and not power and not math.isnan(constant)
        if not math.isnan(exponent) and not is_under_asymptote:
            curves.append(fitted.guide(WITH_LOG if power else "predicted rate", exponent, power))
        if not math.isnan(constant):
            asymptote = constant * cell.training_sizes(series) ** plug_in_exponent(cell)
            curves.append(Curve("asymptote, nothing fitted", series.sizes, asymptote, "constant"))
        x_label = N_LABEL if self.along == "n" else dimension_name(self.along)
        evidence = Evidence(x_label, self.y_label, curves)
        return self.finding(cell, "simulated", "slope", decision, evidence)


@dataclass(frozen=True, kw_only=True)
class RuleRate(Rate):
    """A rate that reads some threshold rules. Naming others makes a negative control."""

    covers: ClassVar[str]
    """The kind of rule of which the claim speaks, and the default of `rules`."""
    rules: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        rules = [self.covers] if self.rules is None else as_list("rules", self.rules)
        object.__setattr__(self, "rules", tuple(rules))
        if not self.rules:
            raise SpecificationError("rules is empty: give at least one threshold rule.")

    @property
    def needed_rules(self) -> tuple[Any, ...]:
        return self.rules

    def judge(self, results: Results) -> Iterator[Finding]:
        for cell in cells(results, "excess", self.rules):
            found = self.judge_series(cell, self.series(cell))
            yield replace(found, is_control=cell.rule_kind != self.covers)


def plug_in_exponent(cell: CellView) -> float:
    return -cell.estimator.rate_exponent * (1 + cell.law.margin_exponent) / 2


def _excess_constant(cell: CellView) -> float:
    exact = cell.law.linear_fractional == 1 and cell.rule_kind in ("oracle", "bisection")
    return cell.law.karmic_constant * cell.estimator.disagreement_constant if exact else math.nan


class EstimationRate(Rate):
    id = "estimation_rate"
    text = Text(
        "The estimate converges",
        r"$\mathbb{E}\,|\hat\eta - \eta| \lesssim a_n^{-1/2}$",
        "the estimated probabilities converge at the estimator's rate",
        "Lemma C.1",
    )
    assumptions = (needs.ESTIMATION_RATE,)
    measures = ("l1",)
    variable = "l1"
    y_label = "mean $L_1$ error"

    def bound(self, cell: CellView) -> tuple[float, float]:
        return -cell.estimator.rate_exponent / 2, 0.0


class SupNormRate(Rate):
    id = "sup_norm_rate"
    text = Text(
        "The estimate converges uniformly",
        r"$\sup_x |\hat\eta(x) - \eta(x)| \lesssim n^{-\beta/(2\beta+d)} \sqrt{\log n}$",
        "a smoother converges uniformly",
        "Lemma D.4",
    )
    assumptions = (needs.ESTIMATION_RATE, needs.ROUGH)
    measures = ("sup_error",)
    variable = "sup_error"
    y_label = "mean largest error"

    def bound(self, cell: CellView) -> tuple[float, float]:
        return -cell.estimator.rate_exponent / 2, 0.5


class DisagreementRate(Rate):
    id = "disagreement_rate"
    text = Text(
        "The plug-in rule disagrees little with the Bayes rule",
        r"$W = \mathbb{E}\,|\eta - \delta^*|\,1(f \ne f^*)$ has "
        r"$\mathbb{E}\,W \lesssim a_n^{-(1+\alpha)/2}$",
        "the disagreement with the best classifier falls at the predicted rate",
        "Lemma C.2",
    )
    assumptions = (needs.ESTIMATION_RATE, needs.MARGIN)
    measures = ("disagreement",)
    variable = "disagreement"
    y_label = "mean $W$"

    def bound(self, cell: CellView) -> tuple[float, float]:
        return plug_in_exponent(cell), 0.0

    def constant(self, cell: CellView) -> float:
        return cell.estimator.disagreement_constant


class ConfusionRate(Rate):
    id = "confusion_rate"
    text = Text(
        "The confusion matrix converges at the estimator's rate",
        r"At a fixed $\delta$, $\mathbb{E}\,\|C(\hat\eta > \delta) - C(\eta > \delta)\|^2 "
        r"\lesssim 1/a_n$",
        "the confusion matrix converges at the estimator's rate",
        "Bound in place of Lemma C.3",
        r"It follows from Assumptions 2 and 4, and is the rate that the proof of Theorem 5.1 takes "
        r"from Lemma C.3. It is tested at $\delta^*$. The derivation takes the constants of "
        "Assumption 4 to hold at every point, so as written it misses the Gaussian model.",
        is_new=True,
    )
    assumptions = (needs.ESTIMATION_RATE, needs.BOUNDED_DENSITY)
    measures = ("confusion_shift",)
    variable = "confusion_shift"
    y_label = r"mean $\|\Delta C\|^2$"

    def bound(self, cell: CellView) -> tuple[float, float]:
        return -cell.estimator.rate_exponent, 0.0

    def series(self, cell: CellView) -> LogMeans:
        return cell.series(self.variable, values=cell.values(self.variable) ** 2)


_ORACLE_NEEDS = (needs.rule("oracle"), needs.ESTIMATION_RATE, needs.MARGIN, needs.BOUNDED_HESSIAN)


class PlugInRate(RuleRate):
    id = "plug_in_rate"
    text = Text(
        "The excess at the Bayes threshold",
        r"The rule $\hat\eta > \delta^*$ has excess $\lesssim a_n^{-(1+\alpha)/2}$",
        "a classifier that is told the best threshold approaches the best possible one at the "
        "predicted rate",
        "Lemma 5.2",
        r"Its proof passes through a wrong step of Lemma 5.1, but the lemma is true: a bounded "
        r"density means $\alpha \ge 1$, and there the metric's curvature does not change the rate.",
    )
    assumptions = (*_ORACLE_NEEDS, needs.BOUNDED_DENSITY)
    covers = "oracle"

    def bound(self, cell: CellView) -> tuple[float, float]:
        return plug_in_exponent(cell), 0.0

    def constant(self, cell: CellView) -> float:
        return _excess_constant(cell)


class CurvedPlugInRate(RuleRate):
    id = "curved_plug_in_rate"
    text = Text(
        "The excess at the Bayes threshold, at any margin",
        r"The rule $\hat\eta > \delta^*$ has excess $\lesssim a_n^{-\min(\alpha,\,(1+\alpha)/2)}$",
        "a slower rate holds at the best threshold for any metric and margin",
        "Extension of Lemma 5.2",
        r"It needs no bounded density, and is Lemma 5.2 for $\alpha \ge 1$. For $\alpha < 1$ it is "
        r"an upper bound that not every estimator attains, and a linear-fractional metric keeps "
        r"the faster rate.",
        is_new=True,
    )
    assumptions = _ORACLE_NEEDS
    covers = "oracle"

    def bound(self, cell: CellView) -> tuple[float, float]:
        curvature = -cell.estimator.rate_exponent * cell.law.margin_exponent
        return max(plug_in_exponent(cell), curvature), 0.0


_BISECTION_NEEDS = (
    needs.rule("bisection"),
    needs.HELD_OUT,
    needs.ESTIMATION_RATE,
    needs.QUASI_CONCAVE,
    needs.SMOOTH_METRIC,
    needs.BOUNDED_DENSITY,
    needs.POSITIVE_DENSITY,
)


class TwoStepRate(RuleRate):
    id = "two_step_rate"
    text = Text(
        "The excess of the two-step classifier",
        r"The excess is $\lesssim \max(\log n / n,\; \log a_n / a_n,\; a_n^{-(1+\alpha)/2})$",
        "the two-step classifier approaches the best possible one at the predicted rate",
        "Theorem 5.1",
        "Its proof uses Lemma C.3, which is false in general. A bound that is true under the "
        "theorem's assumptions closes that gap, so the rate stands. The proof also uses Lemma "
        "5.2, a bound on a mean, as one of high probability, and it cites an Assumption 6 that the "
        "supplement never states.",
    )
    assumptions = (*_BISECTION_NEEDS, needs.MARGIN)
    covers = "bisection"

    def bound(self, cell: CellView) -> tuple[float, float]:
        plug_in, search = plug_in_exponent(cell), -min(cell.estimator.rate_exponent, 1.0)
        return (search, 1.0) if plug_in <= search + 1e-12 else (plug_in, 0.0)

    def constant(self, cell: CellView) -> float:
        return _excess_constant(cell)


class TwoStepTail(TwoStepRate):
    id = "two_step_tail"
    text = Text(
        "The upper tail of the two-step classifier's excess",
        r"The 95% quantile of the excess is "
        r"$\lesssim \max(\log n / n,\; \log a_n / a_n,\; a_n^{-(1+\alpha)/2})$",
        "the two-step classifier keeps that rate in 95% of samples",
        "Theorem 5.1, tail",
        "The theorem is stated with high probability, which a mean does not test.",
    )
    y_label = "95% quantile of the excess"
    least_seeds = 80

    def series(self, cell: CellView) -> LogMeans:
        return cell.series(Outcome("excess", summary=0.95))

    def constant(self, cell: CellView) -> float:
        return math.nan


class ThresholdRate(RuleRate):
    id = "threshold_rate"
    text = Text(
        "The cost of searching for the threshold",
        r"$|U(\hat\eta > \delta^*) - U(\hat\eta > \hat\delta)| \lesssim \log \tilde n / \tilde n$, "
        r"where $\tilde n = \min(n, a_n)$",
        "the cost of searching for the threshold falls at the predicted rate",
        "Lemma 5.3",
        "Lemma C.7 is a step of its proof, and has no test of its own.",
    )
    assumptions = _BISECTION_NEEDS
    covers = "bisection"
    y_label = "mean change in utility"

    @property
    def needed_rules(self) -> tuple[Any, ...]:
        return (*self.rules, "oracle")

    def bound(self, cell: CellView) -> tuple[float, float]:
        return -min(cell.estimator.rate_exponent, 1.0), 1.0

    def series(self, cell: CellView) -> LogMeans:
        oracle = cell.with_rule(rule_positions(cell.results, "oracle")[0])
        change = np.abs(cell.values("excess") - oracle.values("excess"))
        return cell.series("excess", values=change, beside=oracle)

    def judge(self, results: Results) -> Iterator[Finding]:
        if rule_positions(results, "oracle"):
            yield from super().judge(results)
