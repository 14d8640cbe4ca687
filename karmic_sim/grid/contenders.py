"""The estimators with their rules, and the whole methods, as they are on one law and metric."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from karmic_sim.base.errors import blamed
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
from karmic_sim.simulation.methods import MethodBase

Position = dict[str, int]
FOLDS = 5


class Entry(NamedTuple):
    """The fit and the rule at one point of the grid."""

    at: Position
    learner: Learner
    learner_identity: Identity
    rule: RuleBase
    rule_identity: Identity
    rule_dim: str
    """The dimension on which that rule was declared."""


class _Rule:
    """One of a study's rules on a setting. It is bound to the law when it is first used."""

    def __init__(self, label: str, rule: RuleBase, setting: Setting) -> None:
        self.label, self.rule, self._setting = label, rule, setting

    @cached_property
    def bound(self) -> tuple[RuleBase, Identity]:
        with blamed(f"threshold_rules: {self.label!r}"):
            bound = self.rule.bind(self._setting.truth)
        # A rule is known by what it was before, since the key of its cell has the law's too.
        return bound, identify(self.rule)


@dataclass
class Contender(ABC):
    """One label of `estimator`, at one value of each of its varied parameters."""

    name: str
    design: Design
    setting: Setting
    at: Position
    is_fixed: bool
    """Whether it learns from the law that scores it, and nothing changes with n."""

    def points(self) -> Iterator[Position]:
        """Every point of the grid at which it has a cell, unless that is excluded."""
        design = self.design
        axes: dict[str, Any] = {"n": range(len(design.n)), "threshold_rule": self._rule_columns()}
        for varied in (*design.varied("split"), *design.varied("threshold_rule")):
            axes[varied.name] = range(len(varied.values))
        axes |= {dim: [row] for dim, row in self.at.items()}
        return (dict(zip(axes, rows, strict=True)) for rows in product(*axes.values()))

    @abstractmethod
    def _rule_columns(self) -> list[int]: ...

    @abstractmethod
    def parameters(self, at: Position) -> dict[str, dict[str, Any]]:
        """Those of its parts, by dimension."""

    @abstractmethod
    def facts(self) -> EstimatorFacts: ...

    @abstractmethod
    def entry(self, at: Position) -> Entry: ...


@dataclass
class _Estimator(Contender):
    estimator: EstimatorBase
    rules: dict[tuple[int, ...], _Rule]
    """By their positions on `threshold_rule` and on the rules' varied parameters."""
    _identities: dict[int | None, Identity] = field(default_factory=dict)

    def _rule_columns(self) -> list[int]:
        return list(dict.fromkeys(position[0] for position in self.rules))

    def parameters(self, at: Position) -> dict[str, dict[str, Any]]:
        rule = self._rule(at).rule
        return {"estimator": self.estimator.parameters(), "threshold_rule": rule.parameters()}

    def facts(self) -> EstimatorFacts:
        setting = self.setting
        self.estimator.check(setting.truth.columns)
        if setting.law.scoring_law is not setting.law:
            return EstimatorFacts(fixed_problem=False)
        known = estimator_facts(self.estimator, setting.population, setting.truth)
        return replace(known, fixed_problem=self.is_fixed)

    def entry(self, at: Position) -> Entry:
        n, split = self.design.n[at["n"]], self.design.splits[at.get("split", 0)]
        learner = EstimatorLearner(
            self._bound, training_size(n, split), FOLDS if split == 1 else None
        )
        if learner.cv not in self._identities:
            self._identities[learner.cv] = identify(*learner.ingredients)
        return Entry(
            at, learner, self._identities[learner.cv], *self._rule(at).bound, "threshold_rule"
        )

    def _rule(self, at: Position) -> _Rule:
        varied = self.design.varied("threshold_rule")
        return self.rules[(at["threshold_rule"], *(at[each.name] for each in varied))]

    @cached_property
    def _bound(self) -> EstimatorBase:
        with blamed(self.name):
            return self.estimator.bind(self.setting.truth)


@dataclass
class _Method(Contender):
    method: MethodBase
    _by_size: dict[int, Entry] = field(default_factory=dict)

    def _rule_columns(self) -> list[int]:
        return [list(self.design.threshold_rules).index(OWN)]

    def parameters(self, at: Position) -> dict[str, dict[str, Any]]:
        return {"estimator": self.method.parameters()}

    def facts(self) -> EstimatorFacts:
        return EstimatorFacts(fixed_problem=self.is_fixed)

    def entry(self, at: Position) -> Entry:
        if (n := self.design.n[at["n"]]) not in self._by_size:
            with blamed(self.name):
                learner, rule = self.method.bind(self.setting.truth, self.setting.target.metric, n)
            self._by_size[n] = Entry(
                at, learner, identify(*learner.ingredients), rule, identify(rule), "estimator"
            )
        return self._by_size[n]._replace(at=at)


def contenders(design: Design, setting: Setting, at: Position) -> Iterator[Contender]:
    """Those on the setting at a position, which has an `n` if anything changes with it."""
    n, rules = design.n[at.get("n", 0)], {}
    for column, (label, declared) in enumerate(design.threshold_rules.items()):
        with blamed(f"threshold_rules: {label!r}"):
            if (rule := declared.at_size(n)).kind != OWN:
                for position, variant in variants(rule, "threshold_rule", design.vary):
                    rules[(column, *position.values())] = _Rule(label, variant, setting)

    law = list(design.distributions.values())[at["distribution"]]
    for row, (label, item) in enumerate((design.estimators | design.methods).items()):
        is_method = label in design.methods
        name = f"{'methods' if is_method else 'estimators'}: {label!r}"
        parts = (law, item, *([] if is_method else design.threshold_rules.values()))
        is_fixed = setting.law.scoring_law is setting.law
        is_fixed &= not any(isinstance(part, Sized) for part in parts)
        with blamed(name):
            made: Any = item.at_size(n)
            if is_method and made.reads_metric:
                design.require_metric("this method")
            made = made.for_metric(setting.target.metric) if is_method else made
            found = list(variants(made, "method" if is_method else "estimator", design.vary))
        for position, variant in found:
            common = name, design, setting, at | position | {"estimator": row}, is_fixed
            yield _Method(*common, variant) if is_method else _Estimator(*common, variant, rules)
