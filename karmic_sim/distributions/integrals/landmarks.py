"""A few rows that stand for a law's Bayes boundary, and for its two sides."""

from typing import Any

import numpy as np

from karmic_sim.base.sharing import shared
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.distributions.law import take

_ROWS = 1024


@shared
def landmarks(population: Population, bayes: BayesRule) -> tuple[Any, np.ndarray]:
    """Rows of features, always the same, and three sets of weights on them.

    They take a function's mean over the Bayes boundary, its mean above the boundary less that
    below, and its mean over the law.
    """
    nodes = population.nodes(_ROWS, np.random.default_rng(0), bayes.negative_calls)
    distance = np.abs(nodes.eta - bayes.threshold)
    # A finite support comes whole, and does not crowd at the boundary.
    rows = np.argsort(distance, kind="stable")[:: max(len(distance) // _ROWS, 1)]
    is_near = distance[rows] <= np.quantile(distance[rows], 0.1 if nodes.groups == 1 else 0.5)
    mass = nodes.weights[rows]
    above = mass * bayes.calls(nodes.eta[rows])
    parts = np.array([is_near, above, mass - above, mass])
    near, upper, lower, whole = parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
    return take(nodes.features, rows), np.array([near, upper - lower, whole])
