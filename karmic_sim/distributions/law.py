"""The contracts of a law and of a family of laws."""

import math
from typing import Any, Protocol

import numpy as np

from karmic_sim.errors import SpecificationError
from karmic_sim.hooks import offered
from karmic_sim.metrics.base import Metric
from karmic_sim.validation import number_between

ALPHA_RANGE = (0.05, 20.0)


class Law(Protocol):
    """A joint law of (X, Y). Two methods are enough, and inheriting from it is optional.

    `docs/extending.md` lists the facts and closed forms that a law may add.
    """

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """n rows of X, as an array or a DataFrame, and their labels, 1 or True being positive."""

    def eta(self, X: Any) -> np.ndarray:
        """P(Y=1 | X=x) for each row."""


class Family(Protocol):
    """Laws indexed by the margin exponent α, which is measured at a metric's own δ*."""

    def at(self, alpha: float, metric: Metric) -> Law:
        """The law with P(|η − δ*| ≤ t) of order t^α."""


def fact(law: Any, name: str, bayes_threshold: float) -> float:
    """A number that the law states, as an attribute or as a method of δ*; NaN if it does not."""
    stated = offered(law, name)
    if callable(stated):
        stated = stated(bayes_threshold)
    return math.nan if stated is None else float(stated)


def margin_exponent(alpha: object) -> float:
    """A declared α, checked."""
    value = number_between("alpha", alpha, 0)
    if not ALPHA_RANGE[0] <= value <= ALPHA_RANGE[1]:
        raise SpecificationError(
            f"alpha must lie between {ALPHA_RANGE[0]} and {ALPHA_RANGE[1]:g}, not {value:g}."
        )
    return value


def feature_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position + 1}" for position in range(count))
