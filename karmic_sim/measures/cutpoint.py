"""The value of a single feature at which a decision changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.sharing import shared
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.distributions.law import is_frame
from karmic_sim.results.variables import Variable
from karmic_sim.simulation.fitted import Fitted, Target

BAYES = Variable(
    "bayes_cutpoint", "best cut-point", "The best cut-point is the Bayes rule's.", reads_metric=True
)
FITTED = Variable(
    "cutpoint",
    "cut-point",
    "A classifier's cut-point is the value of the feature at which its decision changes.",
    per_rule=True,
    target=BAYES.name,
)

_GRID_ROWS = 2**14
_TAIL = 0.001
"""The mass at each end in which a second change is passed over, as two normals always have one."""
_ZOOMS, _ZOOM_POINTS = 4, 129


def cutpoint(fitted: Fitted, target: Target, rule: RuleBase) -> tuple[float]:
    labeller, population = fitted.decision(target, rule), fitted.draw.population
    return (_change(population, labeller.comparison.predict, labeller.cut, "the classifier"),)


def bayes_cutpoint(fitted: Fitted, target: Target, rule: None) -> tuple[float]:
    return (_bayes_change(fitted.draw.population, target.bayes.threshold),)


@shared
def _bayes_change(population: Population, threshold: float) -> float:
    return _change(population, population.law.eta, threshold, "the Bayes rule")


def _change(population: Population, score: Callable[[Any], Any], cut: float, whose: str) -> float:
    """Where `score` passes `cut`. On a discrete feature that is halfway between two values."""
    like, values, levels = _grid(population)

    def changes(points: np.ndarray) -> np.ndarray:
        if is_frame(like):
            rows = type(like)({population.columns[0]: points})
        else:
            rows = points.reshape(-1, *like.shape[1:])
        return np.flatnonzero(np.diff(score(rows) > cut))

    found = changes(values)
    if len(found) > 1 and (is_inner := np.abs(levels[found] - 0.5) < 0.5 - _TAIL).any():
        found = found[is_inner]
    if not len(found):
        raise DataError(f"{whose} makes one decision for all, so it has no cutpoint")
    if len(found) > 1:
        raise DataError(f"{whose} changes its decision more than once, so it has no one cutpoint")
    ends = values[found[0] : found[0] + 2]
    is_discrete = len(values) < len(like) / 2
    for _ in range(0 if is_discrete else _ZOOMS):
        points = np.linspace(ends[0], ends[1], _ZOOM_POINTS)
        ends = points[changes(points)[0] :][:2]
    return float(ends.mean())


@shared
def _grid(population: Population) -> tuple[Any, np.ndarray, np.ndarray]:
    """Rows of the law, their distinct values in order, and the distribution function there."""
    rows = population.forms.support
    if rows is None:
        rows = population.law.sample(_GRID_ROWS, np.random.default_rng(0))[0]
    try:
        values, counts = np.unique(np.asarray(rows, dtype=float), return_counts=True)
    except ValueError:
        raise DataError("a cutpoint needs a numeric feature, not categories") from None
    return rows, values, counts.cumsum() / counts.sum()
