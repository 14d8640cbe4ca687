"""The conditions that the paper's proofs use. Each gives what a cell lacks, or None."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from karmic_sim.claims.view import CellView


@dataclass(frozen=True)
class Assumption:
    text: str
    lack: Callable[[CellView], str | None]


def unmet(assumptions: Iterable[Assumption], cell: CellView) -> tuple[str, ...]:
    return tuple(lack for assumption in assumptions if (lack := assumption.lack(cell)))


def _stated(fact: Callable[[CellView], float], text: str, subject: str, quality: str) -> Assumption:
    def lack(cell: CellView) -> str | None:
        if fact(cell) == 1:
            return None
        return f"{subject} is not {'known to be ' if math.isnan(fact(cell)) else ''}{quality}"

    return Assumption(text, lack)


def rule(kind: str) -> Assumption:
    return Assumption(
        f"the {kind} rule",
        lambda cell: None if cell.rule_kind == kind else f"the rule is not {kind}",
    )


def _lacks_rate(cell: CellView) -> str | None:
    if math.isnan(cell.estimator.rate_exponent):
        return "the estimator has no known rate on this law"
    if cell.estimator.rate_exponent < 1 and cell.law.strong_density != 1:
        return "a smoother's rate needs a density of X that is bounded above and below"
    return None


def _lacks_bounded_density(cell: CellView) -> str | None:
    if math.isnan(cell.law.density_bound):
        return "the density of η is not known to be bounded"
    return "the density of η is unbounded" if math.isinf(cell.law.density_bound) else None


def _lacks_integrability(cell: CellView) -> str | None:
    if lack := _stated(
        lambda cell: cell.law.integrable_characteristic,
        "",
        "the characteristic function of η",
        "integrable",
    ).lack(cell):
        return lack
    if cell.estimator.well_specified != 1:
        # A smoother's estimate has flat spots, and atoms where it is clipped.
        return "the characteristic function of the estimate is not known to be integrable"
    return None


def _lacks_smoothness(cell: CellView) -> str | None:
    if cell.law.linear_fractional == 1:
        return None
    if cell.law.concave != 1:
        return "the metric is neither linear-fractional nor concave"
    if cell.law.smooth_at_optimum != 1:
        return "the metric is not known to be twice differentiable at the Bayes rule"
    return None


FIXED_PROBLEM = Assumption(
    "one law, for learning and for scoring at every size",
    lambda cell: (
        "the problem changes with n, or the law that is learned is not the one that scores"
        if cell.estimator.fixed_problem == 0
        else None
    ),
)
UNCONSTRAINED = Assumption(
    "a metric without a constraint",
    lambda cell: None if math.isnan(cell.law.bayes_multiplier) else "the goal has a constraint",
)
HELD_OUT = Assumption(
    "a threshold from rows that the model did not fit",
    lambda cell: (
        "the model is fitted to all the rows"
        if (cell.values("n_train", "n") == cell.sizes).any()
        else None
    ),
)
ESTIMATION_RATE = Assumption(r"an estimator with the rate $a_n$", _lacks_rate)
MARGIN = Assumption(
    r"the margin condition with exponent $\alpha$",
    lambda cell: (
        "the margin exponent is not known" if math.isnan(cell.law.margin_exponent) else None
    ),
)
BOUNDED_DENSITY = Assumption(
    r"a bounded density of $\eta(X)$ (Assumption 2)", _lacks_bounded_density
)
POSITIVE_DENSITY = _stated(
    lambda cell: cell.law.positive_density,
    r"a positive density of $\eta(X)$",
    "the density of η",
    "positive at δ*",
)
INTEGRABLE = Assumption(
    r"integrable characteristic functions of $\eta(X)$ and $\hat\eta(X)$", _lacks_integrability
)
BOUNDED_HESSIAN = _stated(
    lambda cell: cell.law.bounded_hessian,
    "a bounded Hessian of the metric",
    "the metric's Hessian",
    "bounded",
)
QUASI_CONCAVE = _stated(
    lambda cell: cell.law.quasi_concave,
    "a threshold-quasi-concave metric",
    "the metric",
    "threshold-quasi-concave",
)
KARMIC = Assumption(
    "a Karmic metric",
    lambda cell: None if cell.law.karmic_constant > 0 else "the metric is not Karmic",
)
FRACTIONAL_OR_CONCAVE = Assumption(
    "for a single peak, a metric that is linear-fractional or concave",
    lambda cell: (
        None
        if cell.law.linear_fractional == 1 or cell.law.concave == 1
        else "the metric is neither linear-fractional nor concave"
    ),
)
SMOOTH_METRIC = Assumption(
    "a metric that is linear-fractional, or concave and twice differentiable at the optimum",
    _lacks_smoothness,
)
NO_ATOM = Assumption(
    r"no atom of $\eta(X)$ at $\delta^*$",
    lambda cell: (
        "η has an atom at δ*, which a coin must split" if cell.law.needs_a_coin == 1 else None
    ),
)
WELL_SPECIFIED = _stated(
    lambda cell: cell.estimator.well_specified,
    "the MLE of a well-specified model",
    "the estimator",
    "a well-specified MLE",
)
ROUGH = Assumption(
    r"smoothness $\beta < 1$",
    lambda cell: None if cell.law.smoothness < 1 else "the smoothness β is not below 1",
)
