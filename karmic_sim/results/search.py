"""What a study solves for, as its results record it."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from karmic_sim.results.outcome import SHARE, Outcome
from karmic_sim.results.variables import Variable


@dataclass(frozen=True)
class Search:
    """A `Solve` in its study."""

    outcome: Outcome
    target: float
    along: str
    precision: float
    listed: list[float]
    is_whole: bool
    most_seeds: int

    @classmethod
    def recorded(cls, attrs: Mapping[Any, Any]) -> Search | None:
        if "solve" not in attrs:
            return None
        fields = json.loads(attrs["solve"])
        return cls(**fields | {"outcome": Outcome(**fields["outcome"])})

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def as_a_mean(self, about: Variable) -> tuple[Outcome, float]:
        """An outcome whose mean meets a target at the same place, and that target.

        A quantile is at a value just where the share of replications below that value is its level.
        """
        if about.summary in ("mean", SHARE):
            return self.outcome, self.target
        level = 0.5 if about.summary == "median" else float(about.summary)
        above = (math.nextafter(self.target, math.inf), None)
        return replace(self.outcome, summary=None, within=above), 1 - level

    def place(self, values: Any) -> np.ndarray:
        """Values on the scale of the search, which is that of their logs if they are positive."""
        return np.log(values) if self.listed[0] > 0 else np.asarray(values, float)

    def value(self, places: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(places) if self.listed[0] > 0 else np.asarray(places, float)
