"""An outcome: a variable that a report is about, and which of its values are the better."""

import json
from dataclasses import dataclass

import numpy as np
import xarray as xr

from karmic_sim.reporting.display import shown
from karmic_sim.reporting.wording import label, left_out
from karmic_sim.results.performance import beside
from karmic_sim.results.selection import expected, parts_of, simulated
from karmic_sim.results.variables import FACTS, RULE_GOALS, Goal, part_names


@dataclass(frozen=True)
class Outcome:
    name: str
    words: str
    """Its name in a sentence, as `markup`."""
    goal: Goal

    @classmethod
    def of(cls, results: xr.Dataset, name: str) -> "Outcome":
        attrs = simulated(results, name).attrs
        if name in RULE_GOALS:
            return cls(name, name, RULE_GOALS[name])
        goal = Goal(attrs.get("better"), attrs.get("target"))
        return cls(name, shown("variable", name), goal)

    @property
    def is_excess(self) -> bool:
        return self.name == "excess"

    @property
    def target(self) -> str:
        """In words; empty if it has none."""
        target = self.goal.target
        if isinstance(target, str):
            return f"the {FACTS.get(target) or label(target)}"
        return "" if target is None else label(float(target))

    @property
    def aim(self) -> str:
        """Such as "higher is better"; empty if that is not known."""
        if self.target:
            return f"the target is {self.target}"
        return f"{self.goal.better} is better" if self.goal.better else ""

    @property
    def contested(self) -> str:
        """What `as_compared` holds, in words."""
        return f"distance of the {self.words} from {self.target}" if self.target else self.words

    @property
    def sign(self) -> int:
        """−1 if the higher values of that are the better, and else 1."""
        return -1 if self.goal.better == "higher" else 1

    def as_compared(self, results: xr.Dataset) -> xr.Dataset:
        """The results, with the outcome's distance from any target in its place."""
        if self.goal.target is None:
            return results
        values = results[self.name]
        gap = values.values - beside(results, self.goal.target, values).values
        moved = parts_of(results, self.name, values) - parts_of(results, self.goal.target, values)
        changed = {self.name: np.abs(gap)}
        if moved.any():
            changed |= dict(zip(part_names(self.name), np.sign(gap) * moved, strict=True))
        return results.assign({name: values.copy(data=data) for name, data in changed.items()})


def outcomes_of(results: xr.Dataset) -> list[Outcome]:
    """Those that the study chose."""
    names = [name for name in json.loads(results.attrs.get("outcomes", "[]")) if name in results]
    return [Outcome.of(results, name) for name in names or ["excess"]]


def absent(results: xr.Dataset, name: str = "excess") -> str:
    """The sentence of a caption for results which should have a value, and lack it."""
    lacking = expected(results, name).values & ~np.isfinite(simulated(results, name).values)
    return left_out(int(lacking.sum()))
