"""A study's declaration, checked and put in its final form."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.distributions.law import margin_exponent
from karmic_sim.errors import SpecificationError
from karmic_sim.estimators.scikit import as_estimator
from karmic_sim.grid.facts import LONG_NAMES
from karmic_sim.grid.vary import Varied, read_vary, rounded
from karmic_sim.hooks import implements
from karmic_sim.items import as_list, default_label, labelled, unused_label
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.registry import metric
from karmic_sim.simulation.measures import MEASURES, measure
from karmic_sim.thresholds.rules import threshold_rule
from karmic_sim.validation import number_between, whole_number

DIMENSIONS = ("distribution", "estimator", "threshold_rule", "n", "alpha", "metric", "seed")
RULE_VARIABLES = {
    "excess": "excess: the Bayes utility less the utility",
    "utility": "value of the metric under the true law",
    "threshold": "chosen threshold",
    "excess_error": "standard error of the numerical integration of the excess",
}
_RESERVED = {
    *DIMENSIONS,
    *RULE_VARIABLES,
    *LONG_NAMES,
    *("status", "message", "cell_key", "claim", "case", "study", "verdict", "reason"),
    *("predicted", "estimate", "low", "high", "assumptions_met", "n_failed", "seeds_needed"),
}
MAX_N = 10**9


@dataclass(frozen=True)
class Design:
    """Every axis of the grid. The dicts map labels to items."""

    distributions: dict[str, Any]
    estimators: dict[str, Any]
    threshold_rules: dict[str, Any]
    metrics: dict[str, Metric]
    measures: dict[str, Any]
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
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels along each dimension but `seed`, in the order of the results' axes."""
        axes = (self.distributions, self.estimators, self.threshold_rules, self.n, self.alpha)
        core = zip(DIMENSIONS[:-1], (*axes, self.metrics), strict=True)
        return {name: list(axis) for name, axis in core} | {
            varied.name: varied.coordinates for varied in self.vary
        }


def training_size(n: int, split: float) -> int:
    return math.floor(n * split * (1 + 1e-11))


def read_design(declared: dict[str, Any], rules: Iterable[Any], measures: Iterable[Any]) -> Design:
    """The design for a Study's arguments, with the rules and measures that its claims need."""
    axes = {
        field: labelled(field, declared[field], read)
        for field, read in (
            ("distributions", _distribution),
            ("estimators", _estimator),
            ("threshold_rules", threshold_rule),
            ("metrics", metric),
            ("measures", measure),
        )
    }
    for field, items in axes.items():
        if not items and field != "measures":
            raise SpecificationError(f"{field} is empty: give at least one.")
    _include(axes["threshold_rules"], rules, threshold_rule)
    _include(
        axes["measures"], (item for item in measures if item not in (*RULE_VARIABLES,)), measure
    )
    for label, item in axes["measures"].items():
        if label in _RESERVED or not re.fullmatch(r"\w[^/]*(?<! )", label) or "__" in label:
            raise SpecificationError(
                f"measures: {label!r} cannot name a variable of the results. It must not be taken, "
                "must start with a letter or digit, and must not hold '/' or '__'."
            )
        if label != default_label(item) and label in MEASURES:
            raise SpecificationError(
                f"measures: the label {label!r} belongs to a built-in measure."
            )

    owners = {
        "distribution": axes["distributions"].values(),
        "estimator": axes["estimators"].values(),
    }
    points = whole_number(
        "integration_points", declared["integration_points"], least=256, most=2**24
    )
    if points & (points - 1):
        raise SpecificationError(f"integration_points must be a power of two, not {points}.")
    design = Design(
        **axes,
        n=_axis("n", declared["n"], lambda size: whole_number("n", size, least=1, most=MAX_N)),
        alpha=_axis("alpha", declared["alpha"], lambda alpha: rounded(margin_exponent(alpha))),
        vary=read_vary(
            {} if declared["vary"] is None else declared["vary"],
            owners,
            _RESERVED | axes["measures"].keys(),
        ),
        seeds=whole_number("seeds", declared["seeds"], least=1),
        split=rounded(number_between("split", declared["split"], 0, 1)),
        root_seed=whole_number("root_seed", declared["root_seed"], least=0, most=2**63 - 1),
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
        if not any(item is other or item == other for other in items.values()):
            items[unused_label(default_label(item), items)] = item
        elif read is measure and isinstance(specification, str):
            items.setdefault(specification, item)


def _distribution(item: Any) -> Any:
    if isinstance(item, type):
        raise SpecificationError(f"give an instance, not the class: {item.__name__}(...).")
    if not (
        implements(item, "sample", "eta") or (implements(item, "at") and not hasattr(item, "loc"))
    ):
        raise SpecificationError(
            f"{type(item).__name__} is not a distribution. Use Gaussian, GaussianMargin, "
            "HolderMargin or EmpiricalLaw, or an object with sample(n, rng) and eta(X)."
        )
    return item


def _estimator(item: Any) -> Any:
    if isinstance(item, TwoStep):
        raise SpecificationError(
            "a study takes both steps itself. Give TwoStep's estimator here, and its rule in "
            "threshold_rules."
        )
    estimator = as_estimator(item)
    if not implements(estimator, "fit"):
        raise SpecificationError(f"{type(item).__name__} needs a method fit(frame, *, rng=None).")
    return estimator
