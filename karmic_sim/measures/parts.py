"""Each integral again on every part of a reference sample.

All replications share that sample, so its error does not average out over seeds. The parts are
independent, and `results.means` finds the error from their spread.
"""

import weakref
from dataclasses import dataclass
from typing import ClassVar

from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.comparison import Comparison, PartComparison
from karmic_sim.distributions.integrals.points import GROUPS
from karmic_sim.measures.base import MeasureBase
from karmic_sim.results.records import WIDTH
from karmic_sim.results.variables import RULE_VARIABLES, Variable
from karmic_sim.simulation.fitted import Fitted, Labeller, Target


@dataclass(frozen=True)
class OnParts(MeasureBase):
    """A variable on as many parts as one cell holds, from the part `first` on."""

    revision: ClassVar[int] = 1
    name: ClassVar[str] = "parts"
    of: MeasureBase | str
    """A measure, or else "excess" or "utility"."""
    first: int

    @property
    def variable(self) -> Variable:
        whole = RULE_VARIABLES[self.of] if isinstance(self.of, str) else self.of.variable
        words = "value on one part of the reference sample"
        return Variable(self.name, words, "", whole.axes, whole.per_rule, role="part")

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        if isinstance(self.of, str) and not target.has_metric:
            return ()
        values = []
        for view, own in fitted.once(_parts, target, None)[self.first : self.first + WIDTH]:
            if isinstance(self.of, str):
                assert rule is not None
                values.append(getattr(view.score(own, rule), self.of))
            else:
                values.append(self.of.compute(view, own, rule)[0])
        return tuple(values)


def _parts(fitted: Fitted, target: Target, rule: None) -> list[tuple[Fitted, Target]]:
    """All measures share these, so a curve is computed once on each part."""
    whole, metric = weakref.proxy(fitted), target.metric  # A cycle would keep its sample in memory.
    return [
        (_FittedPart(whole, target, part), Target(metric, target.bayes.on_part(part, metric)))
        for part in range(GROUPS)
    ]


class _FittedPart(Fitted):
    """The same fit and decisions, scored on one part."""

    def __init__(self, whole: Fitted, target: Target, part: int) -> None:
        super().__init__(whole.draw, whole.learner, whole._points, whole.fit, whole._scores)
        self._whole, self._target, self._part = whole, target, part

    def decide(self, target: Target, rule: RuleBase) -> Labeller:
        labeller = self._whole.decision(self._target, rule)
        return labeller._replace(comparison=self._on_part(labeller.comparison))

    def comparison(self) -> Comparison:
        return self._on_part(self._whole.comparison())

    def ranking(self) -> Comparison:
        return self._on_part(self._whole.ranking())

    def _on_part(self, whole: Comparison) -> Comparison:
        if whole.is_exact:
            return whole
        return PartComparison(whole, self._part, self._target.bayes.negative_calls)
