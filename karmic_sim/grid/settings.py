"""The law and the Bayes rule at each point of a grid's distribution, alpha and metric axes."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.truth import Truth
from karmic_sim.distributions.integrals.population import Population, population_of
from karmic_sim.distributions.law import FamilyBase, LawBase
from karmic_sim.distributions.user_law import UserLaw
from karmic_sim.grid.design import Design
from karmic_sim.grid.facts import law_facts, truth_of
from karmic_sim.grid.sized import Sized
from karmic_sim.grid.vary import variants
from karmic_sim.identity.fingerprint import Identity, identify
from karmic_sim.metrics.base import Metric
from karmic_sim.results.variables import LawFacts
from karmic_sim.simulation.fitted import Target

T = TypeVar("T")

_TRIAL_ROWS = 2_000
_made: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
"""The varied laws and the settings that some study holds, or that are among the latest."""
_latest: deque[Any] = deque(maxlen=32)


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
    dims = ("distribution", "alpha", "metric", *(v.name for v in design.varied("distribution")))
    dims += tuple(varied.name for varied in design.varied("metric"))
    dims += ("n",) if design.changes_with_n else ()
    metrics = [
        (depth, place.values(), metric, identify(metric))
        for depth, declared in enumerate(design.metrics.values())
        for place, metric in variants(declared, "metric", design.vary)
    ]
    laws: dict[Identity, LawBase] = {}
    known: dict[tuple[Identity, Identity], Setting] = {}
    found = {}
    for row, (label, item) in enumerate(design.distributions.items()):
        with blamed(f"distributions: {label!r}"):
            for at, variant, sizes in _variants(design, item):
                unchanged = identify(variant)
                for (column, alpha), (depth, place, metric, of_metric) in product(
                    enumerate(design.alpha), metrics
                ):
                    law = variant.at(alpha, metric)
                    if law.declared is not variant.declared:
                        design.require_metric("a family of laws")
                    of_law = unchanged if law.declared is variant.declared else identify(law)
                    if of_law not in laws and of_law.is_own_code:
                        _require_one_eta(law.scoring_law, design.n)
                    if (of_law, of_metric) not in known:
                        law = laws.setdefault(of_law, law)
                        make = partial(_setting, law, metric, of_law, of_metric)
                        known[of_law, of_metric] = _once(make, metric.name, of_law, of_metric)
                    for size in sizes:
                        position = (row, column, depth, *at.values(), *place, *size)
                        found[position] = known[of_law, of_metric]
    return Settings(dims, tuple(len(design.coordinates[dim]) for dim in dims), found)


def _variants(
    design: Design, item: FamilyBase
) -> Iterator[tuple[dict[str, int], FamilyBase, list[tuple[int, ...]]]]:
    """What a distribution becomes, with its positions on the varied parameters and on any `n`."""
    rows: list[tuple[int, ...]] = [(row,) for row in range(len(design.n))]
    if isinstance(item, Sized):
        made = [(item.at_size(n), [row]) for n, row in zip(design.n, rows, strict=True)]
    else:
        made = [(item, rows if design.changes_with_n else [()])]
    for law, sizes in made:
        for at, variant in variants(law, "distribution", design.vary, partial(_varied, law)):
            yield at, variant, sizes


def _varied(law: FamilyBase, changes: dict[str, Any]) -> FamilyBase:
    return _once(partial(law.with_parameters, changes), "varied", identify(law, changes))


def _once(make: Callable[[], T], name: str, *parts: Identity) -> T:
    """Integrate once in a process; but a user's code each time, as it may have changed unseen."""
    if any(part.is_user_written for part in parts):
        return make()
    if (found := _made.get((name, parts))) is None:
        found = _made[name, parts] = make()
        _latest.append(found)
    return found


def _require_one_eta(law: LawBase, sizes: tuple[int, ...]) -> None:
    """Refuse a law that remembers its last n, since all sizes would be scored under one truth."""
    if not isinstance(law, UserLaw):
        return
    law, rng = UserLaw(law.private_copy()), np.random.default_rng(0)
    rows, _ = law.checked_sample(min(sizes[0], _TRIAL_ROWS), rng)
    eta = law.eta(rows)
    law.checked_sample(max(2 * len(rows), min(sizes[-1], 10 * _TRIAL_ROWS)), rng)
    try:
        is_same = np.array_equal(eta, law.eta(rows))
    except (ValueError, IndexError):
        is_same = False
    if not is_same:
        raise SpecificationError(
            f"the law {type(law.declared).__name__} gives another eta(X) after each sample(n), so "
            "it has no one truth. For a law that changes with n, write km.by_n(lambda n: ...)."
        )


def _setting(law: LawBase, metric: Metric, of_law: Identity, of_metric: Identity) -> Setting:
    law.check()
    population = population_of(law)
    bayes = population.bayes_rule(metric)
    metric = bayes.maximised(metric)
    facts = law_facts(population, metric, bayes)
    return Setting(
        law, of_law, of_metric, Target(metric, bayes), truth_of(population, facts), facts
    )
