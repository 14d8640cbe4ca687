"""The contenders on one law and metric: each estimator with each rule, and each whole method."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

from karmic_sim.base.errors import blamed
from karmic_sim.base.items import Item
from karmic_sim.classifiers.methods import MethodBase
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.grid.design import Design
from karmic_sim.grid.facts import estimator_facts
from karmic_sim.grid.settings import Setting
from karmic_sim.grid.sized import Sized
from karmic_sim.grid.vary import variants
from karmic_sim.identity.fingerprint import Identity, identify
from karmic_sim.results.variables import OWN, EstimatorFacts
from karmic_sim.simulation.learners import EstimatorLearner, Learner, training_size
from karmic_sim.simulation.methods import steps_of

Position = dict[str, int]
FOLDS = 5


class Steps(NamedTuple):
    """What a contender does with n rows: a fit, and then a rule."""

    learner: Learner
    learner_identity: Identity
    rule: RuleBase
    rule_identity: Identity


class Contender(NamedTuple):
    """One way from rows to a classifier, at one value of each varied parameter.

    `facts` and `steps` check the parts, so they are called only for cells that `exclude` leaves.
    """

    at: Position
    items: dict[str, Item]
    """The contender's parts, by the dimension on which each was declared."""
    facts: Callable[[], EstimatorFacts]
    steps: Callable[[int], Steps]


def contenders(design: Design, setting: Setting, at: Position) -> Iterator[Contender]:
    """The contenders on the setting at a position, which has an `n` if anything changes with it."""
    n = design.n[at.get("n", 0)]
    law = list(design.distributions.values())[at["distribution"]]
    rules = list(_rules(design, setting, n))
    for row, (label, item) in enumerate((design.estimators | design.methods).items()):
        is_method = label in design.methods
        kind = "method" if is_method else "estimator"
        name = f"{kind}s: {label!r}"
        parts = (law, item) if is_method else (law, item, *design.threshold_rules.values())
        is_fixed = setting.law.scoring_law is setting.law
        is_fixed &= not any(isinstance(part, Sized) for part in parts)
        with blamed(name):
            made: Any = item.at_size(n)
            if is_method:
                if made.reads_metric:
                    design.require_metric("this method")
                made = made.for_metric(setting.target.goal)
            found = list(variants(made, kind, design.vary))
        for position, variant in found:
            place = at | position | {"estimator": row}
            if is_method:
                yield from _of_a_method(name, variant, design, setting, place, is_fixed)
            else:
                yield from _of_an_estimator(name, variant, design, setting, place, is_fixed, rules)


class _Rule(NamedTuple):
    at: Position
    declared: RuleBase
    bound: Callable[[], tuple[RuleBase, Identity]]


def _rules(design: Design, setting: Setting, n: int) -> Iterator[_Rule]:
    def bound(label: str, rule: RuleBase) -> tuple[RuleBase, Identity]:
        with blamed(f"threshold_rules: {label!r}"):
            # A rule is known by what it was before, since the key of its cell has the law's too.
            return rule.bind(setting.truth), identify(rule)

    for column, (label, declared) in enumerate(design.threshold_rules.items()):
        with blamed(f"threshold_rules: {label!r}"):
            rule = declared.at_size(n)
            found = [] if rule.kind == OWN else list(variants(rule, "threshold_rule", design.vary))
        for position, variant in found:
            at = position | {"threshold_rule": column}
            yield _Rule(at, variant, cache(partial(bound, label, variant)))


def _of_an_estimator(
    name: str,
    estimator: EstimatorBase,
    design: Design,
    setting: Setting,
    at: Position,
    is_fixed: bool,
    rules: list[_Rule],
) -> Iterator[Contender]:
    @cache
    def facts() -> EstimatorFacts:
        with blamed(name):
            estimator.check(setting.truth.columns)
            if setting.law.scoring_law is not setting.law:
                return EstimatorFacts(fixed_problem=False)
            known = estimator_facts(estimator, setting.population, setting.truth)
        return replace(known, fixed_problem=is_fixed)

    @cache
    def bound(cv: int | None) -> tuple[EstimatorBase, Identity]:
        with blamed(name):
            learner = EstimatorLearner(estimator.bind(setting.truth), 0, cv)
        return learner.estimator, identify(*learner.ingredients)

    def steps(split: float, rule: _Rule, n: int) -> Steps:
        cv = FOLDS if split == 1 else None
        own, identity = bound(cv)
        return Steps(EstimatorLearner(own, training_size(n, split), cv), identity, *rule.bound())

    for place, rule in product(_places(design, "split"), rules):
        items: dict[str, Item] = {"estimator": estimator, "threshold_rule": rule.declared}
        split = design.splits[place.get("split", 0)]
        yield Contender(at | place | rule.at, items, facts, partial(steps, split, rule))


def _of_a_method(
    name: str, method: MethodBase, design: Design, setting: Setting, at: Position, is_fixed: bool
) -> Iterator[Contender]:
    @cache
    def steps(n: int) -> Steps:
        with blamed(name):
            learner, rule = steps_of(method, setting.truth, setting.target.goal, n)
        return Steps(learner, identify(*learner.ingredients), rule, identify(rule))

    at = at | {"threshold_rule": list(design.threshold_rules).index(OWN)}
    facts = partial(EstimatorFacts, fixed_problem=is_fixed)
    # It is the same whatever the split, and whatever the parameters of the study's rules.
    for place in _places(design, "split", "threshold_rule"):
        yield Contender(at | place, {"estimator": method}, facts, steps)


def _places(design: Design, *owners: str) -> Iterator[Position]:
    axes = {it.name: range(len(it.values)) for owner in owners for it in design.varied(owner)}
    return (dict(zip(axes, rows, strict=True)) for rows in product(*axes.values()))
