"""How a cut holds a goal's constraint: by the one-sided Clopper-Pearson limit of its proportion."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.metrics.base import Confusion
from karmic_sim.metrics.constraints import ROUNDING, Constrained

_MOST_ROWS = 10**9


def counts(sample: ScoredSample, goal: Constrained, confusion: Confusion) -> list[Any]:
    """The independent trials for the constraint, and against it."""
    return [mass * sample.size / sample.design_effect for mass in goal.trials(confusion)]


def confidence(goal: Constrained, good: Any, bad: Any) -> Any:
    """The level at which the limit is just on the bound."""
    return np.where(good > 0, special.betainc(bad + 1, good, 1 - goal.least), 0.0)


def allowed_cuts(sample: ScoredSample, goal: Constrained) -> np.ndarray:
    """Which of the sample's cuts have the goal's confidence; if none has, the safest."""
    good, bad = counts(sample, goal, sample.confusions)
    meets = goal.slack(sample.confusions) >= -ROUNDING
    rows, levels = meets if meets.any() else slice(None), np.full(len(good), -1.0)
    levels[rows] = confidence(goal, good[rows], bad[rows])
    return levels >= min(goal.confidence, levels.max()) - ROUNDING


def confident_cut(sample: ScoredSample, goal: Constrained, values: np.ndarray) -> float:
    """The allowed cut with the largest of the values, of which there is one for each cut."""
    values = np.where(np.isnan(values), -np.inf, values)
    allowed = np.flatnonzero(allowed_cuts(sample, goal))
    at, scores = allowed[values[allowed].argmax()], sample.scores
    middle = edge = sample.thresholds[at]
    # Where the constraint binds, the limit holds right up to the next score: an order statistic.
    if at > 0 and values[at - 1] > values[at]:
        edge = scores[scores <= middle].max()
    elif at + 1 < len(values) and values[at + 1] > values[at]:
        edge = scores[scores > middle].min()
    threshold = edge + 1e-6 * (middle - edge)
    # A refit moves tied scores as one, so a cut keeps its distance from them.
    is_clear = np.count_nonzero(scores == edge) == 1 and threshold != edge
    return float(threshold if is_clear else middle)


def design_effect(sample: ScoredSample, goal: Constrained, groups: np.ndarray | None) -> float:
    """How many of these weighted or grouped rows make one independent trial.

    As in Korn and Graubard's limits, it comes from the variance of the proportion between the
    groups. Few rows show that at the bound, so it is the larger of two: there, and at a half.
    """
    weights = np.ones(sample.size) if sample.weights is None else sample.weights
    weights, units = weights / weights.mean(), np.arange(sample.size) if groups is None else groups
    slack, effects = goal.slack(sample.confusions), []
    for share in (goal.least, 0.5):
        cut = sample.thresholds[np.nanargmin(np.abs(slack + goal.least - share))]
        cell = 2 * (sample.scores <= cut) + ~sample.labels
        good, bad = (weights * np.isin(cell, side) for side in goal.cells)
        total = good + bad
        effects.append(total @ total / total.sum())
        count = np.count_nonzero(np.bincount(units, total))
        if good.any() and bad.any() and count > 1:
            residuals = np.bincount(units, good - total * good.sum() / total.sum())
            level = max(goal.confidence, 0.6)
            few = (special.stdtrit(count - 1, level) / special.ndtri(level)) ** 2 / (1 - 1 / count)
            effects.append(few * residuals @ residuals * total.sum() / (good.sum() * bad.sum()))
    return float(max(effects))


class Guarantee:
    """What the tuning rows say of the constraint at one threshold."""

    def __init__(self, sample: ScoredSample, goal: Constrained, threshold: float) -> None:
        self.goal, self._sample = goal, sample
        self._confusion = sample.confusion_at(threshold)
        self._good, self._bad = counts(sample, goal, self._confusion)
        self.confidence = float(confidence(goal, self._good, self._bad))

    def proportion(self, confusion: Confusion) -> Any:
        return self.goal.bound + self._sign * self.goal.slack(confusion)

    def limit(self, confusion: Confusion) -> Any:
        """The proportion's one-sided limit, at the goal's confidence."""
        good, bad = counts(self._sample, self.goal, confusion)
        least = np.where(good > 0, special.betaincinv(good, bad + 1, 1 - self.goal.confidence), 0)
        return self.goal.bound + self._sign * (least - self.goal.least)

    @property
    def _sign(self) -> int:
        return 1 if self.goal.relation == ">=" else -1

    @property
    def plain_cut(self) -> tuple[float, float]:
        """The best cut that meets the constraint on these rows, and its objective; or NaN."""
        thresholds, confusions = self._sample.thresholds, self._sample.confusions
        meets = self.goal.slack(confusions) >= -ROUNDING
        values = np.where(meets, self.goal.objective(confusions), -np.inf)
        at = values.argmax()
        return (thresholds[at], values[at]) if meets.any() else (math.nan, math.nan)

    def facts(self) -> dict[str, str]:
        goal, here = self.goal, self._confusion
        return {
            "Constraint": f"{goal.constraint}: it is {self.proportion(here):.3f}, and its "
            f"one-sided {100 * goal.confidence:g}% limit is {self.limit(here):.3f}",
            "Cost of caution": f"{goal.objective.name} is {goal.objective(here):.3f}, against "
            f"{self.plain_cut[1]:.3f} at the plain cut, which just meets the constraint",
        }

    def shortfall(self) -> str | None:
        """How far the confidence falls short, if it does, and how many rows would do."""
        goal, good, bad = self.goal, self._good, self._bad
        if self.confidence >= goal.confidence - ROUNDING:
            return None
        said = (
            f"This cut holds {goal.constraint} with only {self.confidence:.0%} confidence, not "
            f"{100 * goal.confidence:g}%."
        )
        if not goal.slack(self._confusion) > ROUNDING:
            return said
        rows = (good + bad) * self._sample.design_effect
        needed = bisect_left(
            range(_MOST_ROWS),
            goal.confidence,
            key=lambda count: confidence(goal, good * count / rows, bad * count / rows),
        )
        return (
            f"{said} The {goal.proportion} rests on {rows:,.0f} tuning rows, and {needed:,} such "
            "rows would do."
        )
