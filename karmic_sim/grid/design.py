"""A study's declaration, checked and put in its final form."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.distributions.integrals.points import DEFAULT_POINTS
from karmic_sim.distributions.law import Family, FamilyBase, Law, margin_exponent
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.errors import SpecificationError
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.grid.labels import ItemT, labelled, unused_label
from karmic_sim.grid.vary import Varied, read_vary, rounded
from karmic_sim.items import Item, Items, default_label
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.registry import MetricLike, metric
from karmic_sim.results.variables import DIMENSIONS, FACTS, LABELLED, RULE_VARIABLES
from karmic_sim.simulation.measures import MEASURES, Measure, MeasureBase, measure
from karmic_sim.thresholds.rules import RuleBase, RuleLike, threshold_rule
from karmic_sim.validation import as_list, number_between, whole_number

_RESERVED = {
    *DIMENSIONS,
    *RULE_VARIABLES,
    *FACTS,
    *("status", "message", "cell_key", "claim", "case", "study", "verdict", "reason"),
    *("predicted", "estimate", "low", "high", "assumptions_met", "n_failed", "seeds_needed"),
}
MAX_N = 10**9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Declaration:
    """The arguments of a `Study` that shape its grid, as they were given."""

    distributions: Items[Law | Family]
    estimators: Items[EstimatorLike]
    metrics: Items[MetricLike]
    n: float | Iterable[float]
    seeds: int
    threshold_rules: Items[RuleLike] = ("bisection",)
    alpha: float | Iterable[float] = (1,)
    measures: Items[str | Measure] = ()
    vary: Mapping[str, Iterable[Any]] | None = None
    split: float = 0.5
    root_seed: int = 0
    integration_points: int = DEFAULT_POINTS


@dataclass(frozen=True)
class Design:
    """Every axis of the grid. The dicts map labels to items."""

    distributions: dict[str, FamilyBase]
    estimators: dict[str, EstimatorBase]
    threshold_rules: dict[str, RuleBase]
    metrics: dict[str, Metric]
    measures: dict[str, MeasureBase]
    n: tuple[int, ...]
    alpha: tuple[float, ...]
    vary: tuple[Varied, ...]
    seeds: int
    split: float
    root_seed: int
    integration_points: int

    def varied(self, owner: str) -> list[Varied]:
        return [varied for varied in self.vary if varied.owner == owner]

    @property
    def splits(self) -> tuple[float, ...]:
        return next((varied.values for varied in self.varied("split")), (self.split,))

    @property
    def items(self) -> dict[str, Mapping[str, Item]]:
        """Those of each labelled dimension."""
        axes = (self.distributions, self.estimators, self.threshold_rules, self.metrics)
        return dict(zip(LABELLED, axes, strict=True))

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels along each dimension but `seed`, in the order of the results' axes."""
        axes: dict[str, Iterable[Any]] = {**self.items, "n": self.n, "alpha": self.alpha}
        core = {dim: list(axes[dim]) for dim in DIMENSIONS if dim != "seed"}
        return core | {varied.name: varied.coordinates for varied in self.vary}


def training_size(n: int, split: float) -> int:
    return math.floor(n * split * (1 + 1e-11))


def read_design(
    declared: Declaration,
    measures: dict[str, MeasureBase],
    needed_rules: Iterable[Any],
    needed_measures: Iterable[Any],
) -> Design:
    """The design for a Study's arguments, with the rules and measures that its claims need."""
    distributions = _required("distributions", declared.distributions, as_distribution)
    estimators = _required("estimators", declared.estimators, _estimator)
    rules = _required("threshold_rules", declared.threshold_rules, threshold_rule)
    _include(rules, needed_rules, threshold_rule)
    _include(
        measures, (item for item in needed_measures if item not in (*RULE_VARIABLES,)), measure
    )
    for label, item in measures.items():
        if label in _RESERVED or not re.fullmatch(r"\w[^/]*(?<! )", label) or "__" in label:
            raise SpecificationError(
                f"measures: {label!r} cannot name a variable of the results. It must not be taken, "
                "must start with a letter or digit, and must not hold '/' or '__'."
            )
        if label != default_label(item) and label in MEASURES:
            raise SpecificationError(
                f"measures: the label {label!r} belongs to a built-in measure."
            )

    owners: dict[str, Collection[Item]] = {
        "distribution": distributions.values(),
        "estimator": estimators.values(),
    }
    points = whole_number("integration_points", declared.integration_points, least=256, most=2**24)
    if points & (points - 1):
        raise SpecificationError(f"integration_points must be a power of two, not {points}.")
    design = Design(
        distributions=distributions,
        estimators=estimators,
        threshold_rules=rules,
        metrics=_required("metrics", declared.metrics, metric),
        measures=measures,
        n=_axis("n", declared.n, lambda size: whole_number("n", size, least=1, most=MAX_N)),
        alpha=_axis("alpha", declared.alpha, lambda alpha: rounded(margin_exponent(alpha))),
        vary=read_vary(
            {} if declared.vary is None else declared.vary, owners, _RESERVED | measures.keys()
        ),
        seeds=whole_number("seeds", declared.seeds, least=1),
        split=rounded(number_between("split", declared.split, 0, 1)),
        root_seed=whole_number("root_seed", declared.root_seed, least=0, most=2**63 - 1),
        integration_points=points,
    )
    for split in design.splits:
        n, first = design.n[0], training_size(design.n[0], number_between("split", split, 0, 1))
        if min(first, n - first) < 2:
            raise SpecificationError(
                f"n={n} is too small to split: split={split:g} leaves {first} row(s) to fit and "
                f"{n - first} to tune, and each part needs at least 2."
            )
    return design


def _required(field: str, given: Any, read: Callable[[Any], ItemT]) -> dict[str, ItemT]:
    if not (items := labelled(field, given, read)):
        raise SpecificationError(f"{field} is empty: give at least one.")
    return items


def _axis(field: str, given: Any, read: Callable[[Any], Any]) -> tuple[Any, ...]:
    if isinstance(given, range) and len(given) > 10**6:
        raise SpecificationError(f"{field} has {len(given):,} values: the grid is too large.")
    values = sorted(read(value) for value in as_list(field, given))
    if not values:
        raise SpecificationError(f"{field} is empty: give at least one value.")
    if len(set(values)) < len(values):
        raise SpecificationError(f"{field} has a repeated value.")
    return tuple(values)


def _include(items: dict[str, Any], wanted: Iterable[Any], read: Callable[[Any], Any]) -> None:
    for specification in wanted:
        try:
            item = read(specification)
        except SpecificationError as error:
            if isinstance(specification, str) and specification in items:
                continue
            raise SpecificationError(f"claims: {error}") from None
        if not any(item.declared == other.declared for other in items.values()):
            items[unused_label(default_label(item), items)] = item
        elif read is measure and isinstance(specification, str):
            items.setdefault(specification, item)


def _estimator(item: Any) -> EstimatorBase:
    if isinstance(item, TwoStep):
        raise SpecificationError(
            "a study takes both steps itself. Give TwoStep's estimator here, and its rule in "
            "threshold_rules."
        )
    return as_estimator(item)
