"""The Bayes rule η > δ* of a metric, and the centring of a margin family on it."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.constraints import Constrained, Lagrangian, objective_of

THRESHOLD_GRID = special.expit(
    np.concatenate([np.arange(-24, -8, 0.5), np.linspace(-8, 8, 321), np.arange(8.5, 24.1, 0.5)])
)
SAME_THRESHOLD = 1e-9

LawT = TypeVar("LawT")


@dataclass(frozen=True)
class BayesRule:
    """δ*, U* and the confusion matrix. The errors are 0 unless they come from a sample."""

    threshold: float
    utility: float
    confusion: Confusion
    threshold_error: float = 0.0
    utility_error: float = 0.0
    tie_share: float = 0.0
    """The probability of calling a row positive when its η is exactly δ*."""
    parts: tuple[Confusion, ...] = ()
    """The rule's matrix on each part of a reference sample, if it comes from one."""
    multiplier: float = math.nan
    """λ of a constrained goal, which is 0 if the constraint does not bind."""

    def maximised(self, metric: Metric) -> Metric:
        """The metric, or a goal's Lagrangian: this rule has the most of it."""
        if not isinstance(metric, Constrained):
            return metric
        prices = self.multiplier * metric.coefficients(self.confusion)
        return Lagrangian(metric, tuple(prices.tolist()))

    def on_part(self, part: int, metric: Metric) -> "BayesRule":
        """The same rule, were that part of the reference sample the whole law."""
        if not self.parts:
            return self
        matrix = self.parts[part]
        return BayesRule(self.threshold, float(metric(matrix)), matrix, tie_share=self.tie_share)

    def calls(self, eta: np.ndarray) -> np.ndarray:
        """The probability of calling each row positive."""
        return (eta > self.threshold) + self.tie_share * (eta == self.threshold)

    @property
    def positive_rate(self) -> float:
        return self.confusion[0] + self.confusion[2]

    @property
    def negative_calls(self) -> float:
        return self.confusion[2] + self.confusion[3]

    def disagreement(self, confusion: Confusion) -> Any:
        """W = E|η − δ*|·1(f ≠ f*) of the rule with this matrix."""
        lost_tp, lost_fp = self.confusion[0] - confusion[0], self.confusion[1] - confusion[1]
        return (1 - self.threshold) * lost_tp - self.threshold * lost_fp

    def shifted(self, tp: Any, fp: Any) -> Confusion:
        """The matrix of a rule with this many more true and false positives."""
        best_tp, best_fp, best_fn, best_tn = self.confusion
        moved = (best_tp + tp, best_fp + fp, best_fn - tp, best_tn - fp)
        return tuple(np.maximum(moved, 0.0).tolist())


def bayes_rule(
    confusion: Callable[[Any], Confusion], metric: Metric, centre: float | None = None
) -> BayesRule:
    """The global maximum of V, for a law of η whose confusion matrix is continuous in δ.

    Every root of H is a candidate, since a metric such as MCC can have several peaks. A root that
    is the law's `centre` to rounding is taken as exactly that: for α < 1 the last digit matters.
    """
    grid = THRESHOLD_GRID if centre is None else _refined_near(centre)
    matrices = confusion(grid)
    # For α > 1 the slack is so flat at the centre that its root has few right digits.
    binds_at_centre = (
        isinstance(metric, Constrained) and centre and abs(metric.slack(confusion(centre))) < 1e-11
    )

    def rule_at(function: Callable[[Confusion, float], float], at: Any) -> BayesRule:
        root = _root(lambda t: function(confusion(t), t), grid[at], grid[at + 1])
        if centre is not None and (abs(root - centre) < SAME_THRESHOLD or binds_at_centre):
            root = centre
        matrix: Confusion = tuple(float(share) for share in confusion(root))  # type: ignore[assignment]
        return BayesRule(root, float(objective_of(metric)(matrix)), matrix)

    if isinstance(metric, Constrained):
        slack = metric.slack(matrices)
        edges = (rule_at(lambda matrix, _: metric.slack(matrix), at) for at in crossings(slack))
        return constrained_rule(metric, partial(bayes_rule, confusion, centre=centre), edges, slack)
    slope = metric.slope(grid, matrices)
    rising = np.where(np.isfinite(slope) & (slope != 0), slope > 0, matrices[0] > matrices[3])
    peaks = np.flatnonzero(rising[:-1] & ~rising[1:])
    rules = [rule_at(lambda matrix, t: _signed_slope(metric, t, matrix), at) for at in peaks]
    best = max(rules, key=lambda rule: rule.utility, default=None)
    if best is None or not best.utility >= np.nanmax(metric(matrices)) - 1e-9 * max(
        abs(best.utility), 1
    ):
        raise no_interior_optimum(metric)
    return best


def crossings(slack: np.ndarray) -> np.ndarray:
    """The cuts after which a constraint begins or ceases to be met."""
    return np.flatnonzero(np.diff(slack >= 0) & ~np.isnan(np.diff(slack)))


def constrained_rule(
    goal: Constrained,
    best_for: Callable[[Metric], BayesRule],
    edges: Iterable[BayesRule],
    slack: np.ndarray,
) -> BayesRule:
    """The objective's own Bayes rule if it meets the constraint, or else the best of the `edges`.

    Those are the rules that just meet it. At such a rule, λ makes the Lagrangian's H vanish.
    """
    if not (slack >= 0).any():
        nearest = np.nanmax(slack) * (1 if goal.relation == ">=" else -1) + goal.bound
        raise SpecificationError(
            f"no threshold on η meets {goal.constraint} on this law: the nearest is {nearest:.3g}."
        )
    with suppress(SpecificationError):
        if goal.slack((free := best_for(goal.objective)).confusion) >= 0:
            return replace(free, multiplier=0.0)
    rules = []
    for edge in edges:
        at = edge.threshold
        of_g = goal.coefficients(edge.confusion) @ [-at, at - 1, at, 1 - at]
        if of_g and (multiplier := -goal.objective.slope(at, edge.confusion) / of_g) >= 0:
            rules.append(replace(edge, multiplier=float(multiplier)))
    if not rules:
        raise no_interior_optimum(goal)
    return max(rules, key=lambda rule: rule.utility)


def no_interior_optimum(metric: Metric) -> SpecificationError:
    return SpecificationError(
        f"the metric {metric.name!r} has no optimal threshold inside (0, 1) on this law."
    )


def centred(
    law_at: Callable[[float], LawT], metric: Metric, alpha: float, centres: np.ndarray
) -> LawT:
    """The law whose centre is its own Bayes threshold, found among the increasing `centres`."""

    def slope(centre: float) -> float:
        law: Any = law_at(centre)
        return _signed_slope(objective_of(metric), centre, law.confusion(centre))

    def slack(centre: float) -> float:
        law: Any = law_at(centre)
        return metric.slack(law.confusion(centre))  # type: ignore[attr-defined]

    roots = []
    for function in (slope, slack) if isinstance(metric, Constrained) else (slope,):
        changes = np.flatnonzero(np.diff([function(centre) > 0 for centre in centres]))
        roots += [_root(function, centres[at], centres[at + 1]) for at in changes]
    if not roots:
        raise no_interior_optimum(metric)
    # Rounding lets metrics with one centre, such as F1 and Jaccard, share a law and its samples.
    for centre in sorted((float(f"{root:.13g}") for root in roots), key=lambda c: abs(c - 0.5)):
        law: Any = law_at(centre)
        if bayes_rule(law.confusion, metric, centre).threshold == centre:
            return law
    raise SpecificationError(
        f"{metric.name} has no margin family at alpha={alpha:g}: the threshold at which its slope "
        "vanishes is not the maximum of the utility, so the margin would not sit at the Bayes "
        "threshold. For MCC this happens whenever alpha < 1."
    )


def _refined_near(centre: float) -> np.ndarray:
    offsets = min(centre, 1 - centre) * np.geomspace(1e-6, 0.1, 16)
    return np.union1d(THRESHOLD_GRID, np.concatenate([centre - offsets, centre + offsets]))


def _signed_slope(metric: Metric, threshold: float, confusion: Confusion) -> float:
    slope = float(metric.slope(threshold, confusion))
    if math.isfinite(slope) and (slope or min(confusion[0], confusion[3]) > 0):
        return slope
    return 1.0 if confusion[0] > confusion[3] else -1.0


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy import optimize

    ends = function(low), function(high)
    if ends[0] * ends[1] >= 0:  # The root is a grid point, to rounding.
        return float(low if abs(ends[0]) <= abs(ends[1]) else high)
    return float(optimize.brentq(function, low, high, xtol=1e-300, rtol=1e-15, maxiter=500))
