"""The law and the Bayes rule at each point of a grid's distribution, alpha and metric axes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from karmic_sim.distributions.integrals.population import Population
from karmic_sim.errors import KarmicError, SpecificationError
from karmic_sim.grid.design import Design
from karmic_sim.grid.facts import law_facts, truth_of
from karmic_sim.grid.vary import variants
from karmic_sim.hooks import implements, isolated, offered
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.metrics.base import Metric
from karmic_sim.simulation.job import population_of
from karmic_sim.simulation.replication import Target
from karmic_sim.truth import Truth


@dataclass(frozen=True)
class Setting:
    """One law with one metric."""

    law: Any
    law_key: str
    metric_key: str
    target: Target
    truth: Truth
    facts: dict[str, float]

    @property
    def population(self) -> Population:
        return population_of(self.law, self.law_key)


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


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Turn whatever a declared item raises into one error that says which item it was."""
    try:
        yield
    except KarmicError as error:
        raise SpecificationError(f"{where}: {error}") from error.__cause__
    except Exception as error:
        raise SpecificationError(f"{where} raised {type(error).__name__}: {error}") from error


def find_settings(design: Design) -> Settings:
    varied = design.varied("distribution")
    metrics = [(metric, fingerprint(metric)) for metric in design.metrics.values()]
    known: dict[tuple[str, str], Setting] = {}
    found = {}
    for row, (label, item) in enumerate(design.distributions.items()):
        with blamed(f"distributions: {label!r}"):
            for position, variant in variants(item, varied):
                is_family = offered(variant, "at") and implements(variant, "at")
                own_key = None if is_family else fingerprint(variant)
                for (column, alpha), (depth, (metric, metric_key)) in product(
                    enumerate(design.alpha), enumerate(metrics)
                ):
                    law = variant if own_key else isolated(variant).at(alpha, metric)
                    keys = own_key or fingerprint(law), metric_key
                    if keys not in known:
                        known[keys] = _setting(isolated(law), metric, *keys)
                    found[(row, column, depth, *position)] = known[keys]
    dims = ("distribution", "alpha", "metric", *(dimension.name for dimension in varied))
    return Settings(dims, tuple(len(design.coordinates[dim]) for dim in dims), found)


def _setting(law: Any, metric: Metric, law_key: str, metric_key: str) -> Setting:
    population = population_of(law, law_key)
    bayes = population.bayes_rule(metric)
    truth, facts = truth_of(population, bayes), law_facts(population, metric, bayes)
    return Setting(law, law_key, metric_key, Target(metric, bayes), truth, facts)
