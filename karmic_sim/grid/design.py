"""A study's declaration, checked and put in its final form."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from karmic_sim.base.by_n import ByN
from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import Item, Items, default_label
from karmic_sim.base.names import unused_label
from karmic_sim.base.validation import (
    MAX_CELLS,
    as_axis,
    as_list,
    number_between,
    rounded,
    whole_number,
)
from karmic_sim.classifiers.methods import MethodBase, MethodLike, Own, as_method
from karmic_sim.classifiers.rules import RuleBase, RuleLike, threshold_rule
from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.distributions.integrals.points import DEFAULT_POINTS
from karmic_sim.distributions.law import Family, FamilyBase, Law, margin_exponent
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.estimators.user_estimator import EstimatorLike, as_estimator
from karmic_sim.grid.labels import ItemT, labelled
from karmic_sim.grid.sized import Sized, or_by_n
from karmic_sim.grid.vary import Varied, read_vary
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.controls import CONTROLS
from karmic_sim.measures.user_measure import Measure
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.builtin import NoMetric
from karmic_sim.metrics.constraints import Constrained
from karmic_sim.metrics.registry import MetricLike, metric
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.variables import (
    DIMENSIONS,
    LABELLED,
    NO_METRIC,
    OWN,
    RESERVED,
    RULE_VARIABLES,
)
from karmic_sim.simulation.learners import training_size

MAX_N = 10**9
_OF_THE_BAYES_RULE = ("bayes_threshold", "bayes_utility")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Declaration:
    """The arguments of a `Study` that shape its grid, as they were given."""

    distributions: Items[Law | Family | ByN]
    estimators: Items[EstimatorLike | ByN] = ()
    methods: Items[MethodLike | ByN] = ()
    metrics: Items[MetricLike] = ()
    n: float | Iterable[float]
    seeds: int
    threshold_rules: Items[RuleLike | ByN] | None = None
    alpha: float | Iterable[float] = (1,)
    measures: Items[str | Measure] = ()
    outcomes: str | Measure | Outcome | Iterable[str | Measure | Outcome] = ("excess",)
    vary: Mapping[str, Iterable[Any]] | None = None
    exclude: Callable[..., Any] | None = None
    split: float | None = None
    root_seed: int = 0
    integration_points: int = DEFAULT_POINTS
    variance_reduction: bool = False
    precision: float | None = None


@dataclass(frozen=True)
class Design:
    """Every axis of the grid. The dicts map labels to items, which `at_size` makes final."""

    distributions: dict[str, FamilyBase]
    estimators: dict[str, EstimatorBase]
    methods: dict[str, MethodBase]
    threshold_rules: dict[str, RuleBase]
    """The last is `Own`, if there are methods."""
    metrics: dict[str, Metric]
    measures: dict[str, MeasureBase]
    outcomes: tuple[Outcome, ...]
    n: tuple[int, ...]
    alpha: tuple[float, ...]
    vary: tuple[Varied, ...]
    exclude: Callable[..., Any] | None
    seeds: int
    split: float
    """The share of the rows that fits an estimator. At 1, rules read out-of-fold scores."""
    root_seed: int
    integration_points: int
    variance_reduction: bool
    precision: float | None

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The dimensions of the curves. Curves on one dimension may each have their own points."""
        points: dict[str, set[float]] = {}
        for item in self.measures.values():
            for axis, own in item.variable.axes.items():
                points.setdefault(axis, set()).update(own)
        return {axis: sorted(own) for axis, own in points.items()}

    @property
    def has_metrics(self) -> bool:
        return not any(isinstance(each, NoMetric) for each in self.metrics.values())

    def require_metric(self, reader: str, otherwise: str = "") -> None:
        if not self.has_metrics:
            raise SpecificationError(
                f"{reader} needs a metric. Give one, as with metrics=['f1']{otherwise}."
            )

    def along(self, dim: str, values: list[float]) -> Design:
        """The design with other numbers on one dimension."""
        if dim == "n":
            return replace(self, n=_sizes(values))
        if dim == "alpha":
            return replace(self, alpha=_alphas(values))
        numbers = tuple(map(rounded, values))
        vary = (replace(it, values=numbers) if it.name == dim else it for it in self.vary)
        return replace(self, vary=tuple(vary))

    def varied(self, owner: str) -> list[Varied]:
        return [varied for varied in self.vary if varied.owner == owner]

    @property
    def splits(self) -> tuple[float, ...]:
        return next((varied.values for varied in self.varied("split")), (self.split,))

    @property
    def changes_with_n(self) -> bool:
        return any(isinstance(it, Sized) for items in self.items.values() for it in items.values())

    @property
    def items(self) -> dict[str, Mapping[str, Item]]:
        """The items of each labelled dimension."""
        axes = (
            self.distributions,
            self.estimators | self.methods,
            self.threshold_rules,
            self.metrics,
        )
        return dict(zip(LABELLED, axes, strict=True))

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels along each dimension but `seed`, in the order of the results' axes."""
        axes: dict[str, Iterable[Any]] = {**self.items, "n": self.n, "alpha": self.alpha}
        core = {dim: list(axes[dim]) for dim in DIMENSIONS if dim != "seed"}
        return core | {varied.name: varied.coordinates for varied in self.vary}


def read_design(
    declared: Declaration,
    measures: dict[str, MeasureBase],
    outcomes: tuple[Outcome, ...],
    needed_rules: Iterable[Any],
    is_about_the_paper: bool,
) -> Design:
    """The design for a Study's arguments, with the rules that its claims need."""
    usual_split, usual_rule = (0.5, "bisection") if is_about_the_paper else (1.0, "smooth")
    listed = [("n", declared.n), ("alpha", declared.alpha)]
    if isinstance(declared.vary, Mapping):
        listed += [(f"vary: {name!r}", values) for name, values in declared.vary.items()]
    _require_few_cells(math.prod(len(as_axis(*axis)) for axis in listed))
    sizes = _sizes(declared.n)
    distributions = _required(
        "distributions", declared.distributions, or_by_n(as_distribution, sizes)
    )
    estimators = labelled("estimators", declared.estimators, or_by_n(_estimator, sizes))
    methods = labelled("methods", declared.methods, or_by_n(as_method, sizes))
    if not (estimators or methods):
        raise SpecificationError("estimators is empty: give at least one, or give methods.")
    for label in estimators.keys() & methods.keys():
        raise SpecificationError(f"the label {label!r} is that of an estimator and of a method.")
    rules = _rules(declared, usual_rule, sizes, needed_rules, bool(estimators), bool(methods))
    metrics = labelled("metrics", declared.metrics, metric)
    if NO_METRIC in metrics:
        raise SpecificationError(f"metrics: the label {NO_METRIC!r} stands for having no metric.")
    metrics = metrics or {NO_METRIC: NoMetric()}

    def made(items: Mapping[str, Any]) -> list[list[Item]]:
        """Each item, at every size at which it may differ."""
        return [
            [
                _made(label, item, n, metrics) if items is methods else item.at_size(n)
                for n in (sizes if isinstance(item, Sized) else sizes[:1])
            ]
            for label, item in items.items()
        ]

    owners: dict[str, list[list[Item]]] = {
        "distribution": made(distributions),
        "estimator": made(estimators),
        "method": made(methods),
        "threshold_rule": made(rules),
        "metric": [[goal] for goal in metrics.values() if isinstance(goal, Constrained)],
    }
    points = whole_number("integration_points", declared.integration_points, least=256, most=2**24)
    if points & (points - 1):
        raise SpecificationError(f"integration_points must be a power of two, not {points}.")
    if not isinstance(declared.variance_reduction, bool):
        raise SpecificationError(
            f"variance_reduction is True or False, not {declared.variance_reduction!r}."
        )
    if not (declared.exclude is None or callable(declared.exclude)):
        raise SpecificationError(
            "exclude must be a function, such as lambda estimator, n: ..., "
            f"not {declared.exclude!r}."
        )
    precision = declared.precision
    taken = {*RESERVED, *measures, *(axis for it in measures.values() for axis in it.variable.axes)}
    design = Design(
        distributions=distributions,
        estimators=estimators,
        methods=methods,
        threshold_rules=rules,
        metrics=metrics,
        measures=measures,
        outcomes=outcomes,
        n=sizes,
        alpha=_alphas(declared.alpha),
        vary=read_vary({} if declared.vary is None else declared.vary, owners, taken),
        exclude=declared.exclude,
        seeds=whole_number("seeds", declared.seeds, least=1),
        split=usual_split if declared.split is None else _share(declared.split),
        root_seed=whole_number("root_seed", declared.root_seed, least=0, most=2**63 - 1),
        integration_points=points,
        variance_reduction=declared.variance_reduction,
        precision=None if precision is None else number_between("precision", precision, 0, 1),
    )
    for split in design.splits if estimators else ():
        n, first = design.n[0], training_size(design.n[0], _share(split))
        if split < 1 and min(first, n - first) < 2:
            raise SpecificationError(
                f"n={n} is too small to split: split={split:g} leaves {first} row(s) to fit and "
                f"{n - first} to tune, and each part needs at least 2."
            )
    places = math.prod(map(len, design.coordinates.values()))
    of_a_fit = sum(math.prod(map(len, it.variable.axes.values())) for it in measures.values())
    of_a_fit += len(CONTROLS) if design.variance_reduction else 0
    _require_few_cells(places + places * of_a_fit // len(rules))
    _check_metric_readers(design)
    return design


def _require_few_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise SpecificationError(
            f"the grid is too large: it has {cells:,} cells or more, and the limit, which keeps "
            f"its plan within memory, is {MAX_CELLS:,}. Split the study."
        )


def _check_metric_readers(design: Design) -> None:
    """In a study without metrics, refuse the outcomes and measures that would read one."""
    for outcome in design.outcomes:
        for name in {outcome.variable, outcome.truth} & {*RULE_VARIABLES, *_OF_THE_BAYES_RULE}:
            design.require_metric(f"the outcome {name!r}", ", or ask for outcomes such as 'auc'")
    for name, item in design.measures.items():
        if item.variable.reads_metric or item.variable.target in _OF_THE_BAYES_RULE:
            design.require_metric(f"the measure {name!r}")
        if item.variable.allowed and not has_a_constraint(design.metrics):
            raise SpecificationError(f"the measure {name!r} needs a metric from km.constrained.")


def has_a_constraint(metrics: Any) -> bool:
    return any(isinstance(it, Constrained) for it in labelled("metrics", metrics, metric).values())


def _share(split: Any) -> float:
    if isinstance(split, bool) or not isinstance(split, Real) or not 0 < float(split) <= 1:
        raise SpecificationError(f"split must be a number above 0 and at most 1, not {split!r}.")
    return rounded(float(split))


def _rules(
    declared: Declaration,
    usual: str,
    sizes: tuple[int, ...],
    needed: Iterable[Any],
    has_estimators: bool,
    has_methods: bool,
) -> dict[str, RuleBase]:
    given = declared.threshold_rules
    needed = [
        rule for rule in needed if not (has_methods and isinstance(rule, str) and rule == OWN)
    ]
    if not has_estimators:
        if given is not None and as_list("threshold_rules", given):
            raise SpecificationError(
                "threshold_rules are for estimators, and there are none. A method has its own rule."
            )
        if needed:
            raise SpecificationError(
                f"claims: one of them is about the rule {needed[0]!r}, which needs an estimator. "
                "For methods, use a RateClaim, or a claim's option rules=['own']."
            )
        return {OWN: Own()}
    given = usual if given is None else given
    rules = _required("threshold_rules", given, or_by_n(threshold_rule, sizes))
    for wanted in needed:
        try:
            rule = threshold_rule(wanted)
        except SpecificationError as error:
            if isinstance(wanted, str) and wanted in rules:
                continue
            raise SpecificationError(f"claims: {error}") from None
        if not any(rule.declared == other.declared for other in rules.values()):
            rules[unused_label(default_label(rule), rules)] = rule
    if has_methods and OWN in rules:
        raise SpecificationError(f"threshold_rules: the label {OWN!r} is that of the methods.")
    return rules | ({OWN: Own()} if has_methods else {})


def _made(label: str, method: MethodBase, n: int, metrics: dict[str, Metric]) -> MethodBase:
    with blamed(f"methods: {label!r}"):
        return method.at_size(n).for_metric(next(iter(metrics.values())))


def _required(field: str, given: Any, read: Callable[[Any], ItemT]) -> dict[str, ItemT]:
    if not (items := labelled(field, given, read)):
        raise SpecificationError(f"{field} is empty: give at least one.")
    return items


def _sizes(given: Any) -> tuple[int, ...]:
    return _axis("n", given, lambda size: whole_number("n", size, least=1, most=MAX_N))


def _alphas(given: Any) -> tuple[float, ...]:
    return _axis("alpha", given, lambda alpha: rounded(margin_exponent(alpha)))


def _axis(field: str, given: Any, read: Callable[[Any], Any]) -> tuple[Any, ...]:
    values = sorted(read(value) for value in as_list(field, given))
    if not values:
        raise SpecificationError(f"{field} is empty: give at least one value.")
    if len(set(values)) < len(values):
        raise SpecificationError(f"{field} has a repeated value.")
    return tuple(values)


def _estimator(item: Any) -> EstimatorBase:
    if isinstance(item, TwoStep):
        raise SpecificationError(
            "a study takes both steps itself. Give TwoStep's estimator here, and its rule in "
            "threshold_rules; or list the TwoStep under methods."
        )
    return as_estimator(item)
