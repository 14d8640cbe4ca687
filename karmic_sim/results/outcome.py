"""An outcome: a variable, and the summary of it that matters."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, asdict, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.validation import as_list, number_between
from karmic_sim.results.variables import Variable

SHARE = "share"
"""The summary of an outcome that has `within`."""


@dataclass(frozen=True)
class Outcome:
    """A variable, and the summary of it that matters. It goes wherever a variable's name does.

    Parameters
    ----------
    variable
        A name such as "excess" or "auc". In a study's declaration it may be a `Measure` too.
    summary
        "mean", "median", or a number for that quantile. The default is the mean, but for the
        calibration slope, whose mean need not exist, it is the median.
    within
        Two limits, of which one may be None. The summary is then the share of replications
        between them, the limits included.
    truth
        What the variable estimates: a number or another variable. The summary is then that of the
        error, so the mean is the bias.
    low, high, se
        With `truth`, the variables that hold an interval and a standard error.
    at
        For a curve, its points.

    Examples
    --------
    >>> import karmic_sim as km
    >>> near = km.Outcome("calibration_slope", within=(0.85, 1.15))
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     outcomes=[near], n=[20_000], seeds=10,
    ... )
    >>> km.summarize(study.run(), near)["estimate"].item()
    1.0
    """

    variable: Any
    _: KW_ONLY
    summary: str | float | None = None
    within: tuple[float | None, float | None] | None = None
    truth: str | float | None = None
    low: str | None = None
    high: str | None = None
    se: str | None = None
    at: Iterable[float] | float | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {}
        if self.summary not in (None, "mean", "median"):
            if isinstance(self.summary, str):
                raise SpecificationError(
                    f"summary is 'mean', 'median' or a quantile such as 0.95, not {self.summary!r}."
                )
            checked["summary"] = number_between("the quantile in summary", self.summary, 0, 1)
        if self.within is not None:
            if self.summary is not None:
                raise SpecificationError(
                    "give summary or within: within makes the summary a share."
                )
            checked["within"] = _limits(self.within)
        if not isinstance(self.truth, str | None):
            checked["truth"] = number_between("truth", self.truth, -math.inf)
        if (self.low is None) != (self.high is None):
            raise SpecificationError("give both low and high, or neither.")
        for name in ("low", "high", "se"):
            if (given := getattr(self, name)) is not None and not isinstance(given, str):
                raise SpecificationError(f"{name} is the name of a variable, not {given!r}.")
            if given is not None and self.truth is None:
                raise SpecificationError(f"{name} needs truth=, the value that is estimated.")
        if self.at is not None:
            points = {number_between("at", it, -math.inf) for it in as_list("at", self.at)}
            if not points:
                raise SpecificationError("at is empty: give at least one point.")
            checked["at"] = tuple(sorted(points))
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in vars(self).items() if v is not None and k != "variable")
        return f"Outcome({', '.join([repr(self.variable), *given])})"

    @property
    def others(self) -> list[str]:
        """The variables that it reads beside its own."""
        return [it for it in (self.truth, self.low, self.high, self.se) if isinstance(it, str)]

    def values(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        """What is summarised, for each replication. One that lacks a part has no value."""
        values = self.errors(read)
        if self.within is None:
            return values
        return np.where(np.isnan(values), np.nan, self.contains(values))

    def errors(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        """The variable, less any truth."""
        values = read(self.variable)
        if self.truth is None:
            return values
        with np.errstate(invalid="ignore"):
            values = values - (read(self.truth) if isinstance(self.truth, str) else self.truth)
        for name in self.others:
            values = np.where(np.isnan(read(name)), np.nan, values)
        return values

    def contains(self, values: np.ndarray) -> np.ndarray:
        low, high = self.within or (None, None)
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return (low <= values) & (values <= high)

    def about(self, variable: Variable) -> Variable:
        """The variable as this outcome sees it: which summary, and which of its values are good."""
        if variable.allowed and self != replace(MISSES, variable=self.variable):
            variable = replace(variable, allowed=None)
        if self.truth is not None:
            variable = replace(variable, better=None, target=0.0, positive=False, summary="mean")
        if self.within is not None:
            better = _better_share(self.within, variable.better)
            return replace(variable, summary=SHARE, better=better, target=None, positive=False)
        if self.summary not in (None, "mean", "median", 0.5):
            variable = replace(variable, target=None)  # A tail should not be at the target.
        return replace(variable, summary=self.summary or variable.summary)

    def with_truth_of(self, variable: Variable) -> Outcome:
        """A variable whose target is another variable is an estimate of that one."""
        if self.truth is None and self.within is None and isinstance(variable.target, str):
            return replace(self, truth=variable.target)
        return self


def as_outcome(given: Any) -> Outcome:
    return given if isinstance(given, Outcome) else Outcome(given)


def to_json(outcomes: Iterable[Outcome]) -> str:
    """For an attribute of the results. An outcome that is only a variable is its name."""
    return json.dumps(
        [it.variable if it == Outcome(it.variable) else asdict(it) for it in outcomes]
    )


def from_json(text: str) -> list[Outcome]:
    return [Outcome(it) if isinstance(it, str) else Outcome(**it) for it in json.loads(text)]


def _limits(within: Any) -> tuple[float | None, ...]:
    ends = as_list("within", within)
    is_limit = (end is None or (isinstance(end, Real) and not math.isnan(end)) for end in ends)
    if len(ends) != 2 or not all(is_limit):
        raise SpecificationError(f"within takes two limits, such as (0.9, None), not {within!r}.")
    low, high = (None if end is None else float(end) for end in ends)
    if low is not None and high is not None and low > high:
        raise SpecificationError(f"within is empty: {low:g} is above {high:g}.")
    low, high = None if low == -math.inf else low, None if high == math.inf else high
    if low is None and high is None:
        raise SpecificationError("within has no limit: give at least one.")
    return low, high


def _better_share(within: tuple[float | None, float | None], better: str | None) -> str | None:
    """A range with two ends is one to be in. An open one is good if it is open on the good side."""
    if None not in within:
        return "higher"
    if better is None:
        return None
    open_side = "lower" if within[0] is None else "higher"
    return "higher" if open_side == better else "lower"


MISSES = Outcome("slack", within=(None, 0))
