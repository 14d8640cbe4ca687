"""The conditions that the paper's proofs use."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from karmic_sim.claims.view import CellView


class Assumption(NamedTuple):
    """The condition that `subject` is `quality`. Both are plain text."""

    subject: str
    quality: str
    is_met: Callable[[CellView], float]
    """True or 1 where it is met, and NaN where that is not known."""


def unmet(assumptions: Iterable[Assumption], cell: CellView) -> Iterator[str]:
    """A clause for each assumption that the cell does not meet, or is not known to."""
    for subject, quality, is_met in assumptions:
        if math.isnan(met := is_met(cell)):
            yield f"{subject} is not known to be {quality}"
        elif met != 1:
            yield f"{subject} is not {quality}"


def rule(kind: str) -> Assumption:
    return Assumption("the rule", kind, lambda cell: cell.rule_kind == kind)


def _has_a_rate(cell: CellView) -> bool:
    rate = cell.estimator.rate_exponent
    return rate >= 1 or (rate < 1 and cell.law.strong_density == 1)


def _has_a_bounded_density(cell: CellView) -> float:
    bound = cell.law.density_bound
    return math.nan if math.isnan(bound) else math.isfinite(bound)


def _is_integrable(cell: CellView) -> float:
    if cell.law.integrable_characteristic == 1 and cell.estimator.well_specified != 1:
        return math.nan  # A smoother's estimate has flat spots, and atoms where it is clipped.
    return cell.law.integrable_characteristic


def _is_smooth(cell: CellView) -> float:
    if cell.law.linear_fractional == 1:
        return True
    return cell.law.concave == 1 and cell.law.smooth_at_optimum


FIXED_PROBLEM = Assumption(
    "the problem",
    "the same at every n, and for learning as for scoring",
    lambda cell: cell.estimator.fixed_problem != 0,
)
UNCONSTRAINED = Assumption(
    "the goal", "free of constraints", lambda cell: math.isnan(cell.law.bayes_multiplier)
)
HELD_OUT = Assumption(
    "the threshold",
    "chosen on rows that the model did not fit",
    lambda cell: not (cell.values("n_train", "n") == cell.sizes).any(),
)
ESTIMATION_RATE = Assumption(
    "the estimator's rate",
    "known (a smoother's needs a density of X that is bounded above and below)",
    _has_a_rate,
)
MARGIN = Assumption(
    "the margin exponent α", "known", lambda cell: not math.isnan(cell.law.margin_exponent)
)
BOUNDED_DENSITY = Assumption("the density of η", "bounded (Assumption 2)", _has_a_bounded_density)
POSITIVE_DENSITY = Assumption(
    "the density of η", "positive at δ*", lambda cell: cell.law.positive_density
)
INTEGRABLE = Assumption(
    "the characteristic function", "integrable both for η and for its estimate", _is_integrable
)
BOUNDED_HESSIAN = Assumption(
    "the metric's Hessian", "bounded", lambda cell: cell.law.bounded_hessian
)
QUASI_CONCAVE = Assumption(
    "the metric", "threshold-quasi-concave", lambda cell: cell.law.quasi_concave
)
KARMIC = Assumption("the metric", "Karmic", lambda cell: cell.law.karmic_constant > 0)
FRACTIONAL_OR_CONCAVE = Assumption(
    "the metric",
    "linear-fractional or concave (for the single peak)",
    lambda cell: 1 in (cell.law.linear_fractional, cell.law.concave),
)
SMOOTH_METRIC = Assumption(
    "the metric", "linear-fractional, or concave and smooth at the Bayes rule", _is_smooth
)
NO_ATOM = Assumption(
    "η", "free of an atom at δ* that a coin must split", lambda cell: cell.law.needs_a_coin != 1
)
WELL_SPECIFIED = Assumption(
    "the estimator", "a well-specified MLE", lambda cell: cell.estimator.well_specified
)
ROUGH = Assumption("the smoothness β", "below 1", lambda cell: cell.law.smoothness < 1)
