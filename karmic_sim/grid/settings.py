"""The law and the Bayes rule at each point of a grid's distribution, alpha and metric axes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from karmic_sim.distributions.integrals.population import Population, population_of
from karmic_sim.distributions.law import LawBase
from karmic_sim.errors import blamed
from karmic_sim.grid.design import Design
from karmic_sim.grid.facts import law_facts, truth_of
from karmic_sim.grid.vary import variants
from karmic_sim.identity.fingerprint import Identity, identify
from karmic_sim.metrics.base import Metric
from karmic_sim.results.variables import LawFacts
from karmic_sim.simulation.fitted import Target
from karmic_sim.truth import Truth


@dataclass(frozen=True)
class Setting:
    """One law with one metric."""

    law: LawBase
    law_identity: Identity
    metric_identity: Identity
    target: Target
    truth: Truth
    facts: LawFacts

    @property
    def population(self) -> Population:
        return population_of(self.law)


@dataclass(frozen=True)
class Settings:
    """The setting at each position on `dims`. Equal ones are the same object."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    at: dict[tuple[int, ...], Setting]

    def map(self, compute: Callable[[Setting], Any]) -> np.ndarray:
        """What `compute` gives at each position, its own axes last. Equal settings share it."""
        distinct = {id(setting): setting for setting in self.at.values()}
        computed = {key: compute(setting) for key, setting in distinct.items()}
        values = np.array([computed[id(self.at[position])] for position in np.ndindex(self.shape)])
        return values.reshape(*self.shape, *values.shape[1:])


def find_settings(design: Design) -> Settings:
    varied = design.varied("distribution")
    metrics = [(metric, identify(metric)) for metric in design.metrics.values()]
    laws: dict[Identity, LawBase] = {}
    known: dict[tuple[Identity, Identity], Setting] = {}
    found = {}
    for row, (label, item) in enumerate(design.distributions.items()):
        with blamed(f"distributions: {label!r}"):
            for position, variant in variants(item, varied):
                unchanged = identify(variant)
                for (column, alpha), (depth, (metric, of_metric)) in product(
                    enumerate(design.alpha), enumerate(metrics)
                ):
                    law = variant.at(alpha, metric)
                    of_law = unchanged if law.declared is variant.declared else identify(law)
                    if (of_law, of_metric) not in known:
                        law = laws.setdefault(of_law, law)
                        known[of_law, of_metric] = _setting(law, metric, of_law, of_metric)
                    found[(row, column, depth, *position)] = known[of_law, of_metric]
    dims = ("distribution", "alpha", "metric", *(dimension.name for dimension in varied))
    return Settings(dims, tuple(len(design.coordinates[dim]) for dim in dims), found)


def _setting(law: LawBase, metric: Metric, of_law: Identity, of_metric: Identity) -> Setting:
    population = population_of(law)
    bayes = population.bayes_rule(metric)
    facts = law_facts(population, metric, bayes)
    return Setting(
        law, of_law, of_metric, Target(metric, bayes), truth_of(population, facts), facts
    )
