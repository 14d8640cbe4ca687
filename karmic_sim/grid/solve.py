"""The declaration of what a study solves for."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.validation import number_between
from karmic_sim.grid.design import Design
from karmic_sim.grid.parameters import spellings
from karmic_sim.results.search import Search

LEAST_SEEDS = 20
"""What each value of the first round gets."""


@dataclass(frozen=True)
class Solve:
    """The question of where an outcome meets a target, such as how many rows are enough.

    Give it to a study as `solve=`, and read the answer with `Study.solution`. The study's listed
    values of `along` bracket the search, and its `seeds` are the most that one value gets.

    Parameters
    ----------
    outcome
        A name such as "auc", a `Measure`, or an `Outcome` for a quantile or a share.
    target
        The value that the outcome's summary should have.
    along
        "n", "alpha", or a number in the study's `vary`. One that is listed as whole numbers is
        tried only at whole numbers, unless the law or the model that has it holds a float.
    precision
        The search ends when both 95% limits are within this share of the answer.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian(dim=5)], estimators=[km.GLM()],
    ...     n=[50, 1000], seeds=2000, solve=km.Solve("l1", 0.05, precision=0.2),
    ... )
    >>> answer = study.solution(study.run())
    >>> 100 < answer["value"].item() < 400
    True
    """

    outcome: Any
    target: float
    _: KW_ONLY
    along: str = "n"
    precision: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", number_between("target", self.target, -math.inf))
        object.__setattr__(self, "precision", number_between("precision", self.precision, 0, 1))


def search_of(solve: Solve, design: Design) -> Search:
    """The design's first outcome is the one to solve for."""
    outcome, along = design.outcomes[0], solve.along
    numbers = ["n", "alpha", *(varied.name for varied in design.vary)]
    if along not in numbers:
        raise unknown("dimension to solve along:", along, numbers)
    listed = design.coordinates[along]
    if any(isinstance(it, str) or not math.isfinite(it) for it in listed) or len(listed) < 2:
        raise SpecificationError(
            f"solve: list at least two numbers for {along}, between which to search."
        )
    if outcome.within is not None and not 0 < solve.target < 1:
        raise SpecificationError(
            f"solve: the target of a share lies between 0 and 1, and is not {solve.target:g}."
        )
    if design.precision is not None:
        raise SpecificationError("give a study solve or precision. Solve has its own precision.")
    if design.seeds < LEAST_SEEDS:
        raise SpecificationError(f"solve needs seeds={LEAST_SEEDS} at least, and best thousands.")
    is_whole = all(isinstance(it, int) for it in listed) and not _holds_a_float(design, along)
    return Search(
        outcome, solve.target, along, solve.precision, sorted(listed), is_whole, design.seeds
    )


def _holds_a_float(design: Design, along: str) -> bool:
    for varied in (it for it in design.vary if it.name == along and it.owner != "split"):
        for item in design.items[varied.owner].values():
            own = item.at_size(design.n[0]).parameters()
            if any(isinstance(own[it], float) for it in spellings(own).get(varied.parameter, ())):
                return True
    return along == "alpha"
