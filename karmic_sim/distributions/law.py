"""The contracts of a law and of a family of laws."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Item
from karmic_sim.base.links import LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.base.validation import number_between
from karmic_sim.metrics.base import Confusion, Metric

ALPHA_RANGE = (0.05, 20.0)
MAX_DIM = 5000

RowChange = Callable[[Any, np.random.Generator], Any]


class Law(Protocol):
    """A joint law of (X, Y). Two methods are enough, and inheriting from it is optional.

    Notes
    -----
    Claims assume only what a law states, as the attributes `margin_exponent`, `smoothness`,
    `relevant`, `strong_density`, `density_bound`, `positive_density` and
    `integrable_characteristic`. It may offer closed forms as the methods `confusion(threshold)`,
    `density(threshold)`, `from_uniform(points)` and `linear_index()`.

    Examples
    --------
    >>> import karmic_sim as km
    >>> class Ramp:
    ...     def sample(self, n, rng):
    ...         X = rng.random((n, 1))
    ...         return X, rng.random(n) < self.eta(X)
    ...     def eta(self, X):
    ...         return X[:, 0]
    >>> study = km.Study(
    ...     "example", distributions=[Ramp()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> round(study.run()["bayes_threshold"].item(), 2)  # (3 − √5) / 2
    0.38
    """

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """n rows of X, as an array or a DataFrame, and their labels, 1 or True being positive."""

    def eta(self, X: Any) -> np.ndarray:
        """P(Y=1 | X=x) for each row."""


class Family(Protocol):
    """Laws indexed by the margin exponent α, which is measured at a metric's own δ*.

    Examples
    --------
    >>> import karmic_sim as km
    >>> class RarerWithAlpha:
    ...     def at(self, alpha, metric):
    ...         return km.Gaussian(prior=0.4 / alpha)
    >>> study = km.Study(
    ...     "example", distributions=[RarerWithAlpha()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, alpha=[1, 2],
    ... )
    >>> study.run()["positive_rate"].values.ravel().round(2).tolist()
    [0.4, 0.2]
    """

    def at(self, alpha: float, metric: Metric) -> Law:
        """The law with P(|η − δ*| ≤ t) of order t^α."""


def fact(long_name: str) -> Any:
    """A field for a number in the results. NaN is unknown, and 1 is true."""
    return field(default=math.nan, metadata={"long_name": long_name})


@dataclass(frozen=True, kw_only=True)
class StatedFacts:
    """What a law says of itself, at a Bayes threshold."""

    margin_exponent: float = fact("margin exponent at the Bayes threshold")
    smoothness: float = fact("Hölder smoothness of η")
    density_bound: float = fact("upper bound on the density of η(X)")
    positive_density: float = fact("whether the density of η(X) is positive")
    integrable_characteristic: float = fact(
        "whether η(X) has an integrable characteristic function"
    )
    strong_density: float = fact(
        "whether X has a density bounded above and below on a compact support"
    )


class ClosedForms(NamedTuple):
    """What a law knows exactly. `Population` finds numerically whatever is None."""

    confusion: Callable[[Any], Confusion] | None = None
    density: Callable[[Any], Any] | None = None
    from_uniform: Callable[[np.ndarray], Any] | None = None
    linear_index: LinearIndex | None = None
    relevant: tuple[str, ...] | None = None
    """The features on which η depends."""
    support: Any = None
    """The rows of X, if they are finitely many and equally likely."""
    centre: float | None = None
    """A threshold at which the density of η(X) may be singular."""
    linear_rules: Any = None
    """The law itself if it is a `LogisticLaw`, which integrates a linear rule exactly."""
    normal_index: Any = None
    """A `NormalIndex`, which does so for a linear index of normal features."""

    @property
    def integrates_lines(self) -> bool:
        """Whether the excess of a linear rule is exact."""
        return bool(self.linear_rules or self.normal_index)


class FamilyBase(Item, ABC):
    """What the grid asks of each of a study's distributions."""

    @abstractmethod
    def at(self, alpha: float, metric: Metric) -> LawBase: ...


class LawBase(FamilyBase):
    """What a replication asks of a law. `sample` gives bool labels, in no particular order."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]: ...

    @abstractmethod
    def eta(self, X: Any) -> np.ndarray: ...

    def at(self, alpha: float, metric: Metric) -> LawBase:
        return self

    def check(self) -> None:
        """Refuse a law whose parts do not fit together."""

    @property
    def scoring_law(self) -> LawBase:
        """The law under which a fit is scored, if that is not the law of its rows."""
        return self

    @property
    def scoring_changes(self) -> tuple[RowChange, ...]:
        """What is done in turn to the rows of the scoring law, before a fit is shown them."""
        return ()

    @property
    def is_clustered(self) -> bool:
        """Whether the rows of one sample share something random, such as their centres' effects."""
        return False

    @property
    def knows_noise(self) -> bool:
        """Whether `eta` of the rows that a method sees is the chance of their labels."""
        return True

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        """The rows of a replication."""
        return self.sample(n, stream.generator())

    def closed_forms(self) -> ClosedForms:
        return ClosedForms()

    def facts(self, threshold: float) -> StatedFacts:
        return StatedFacts()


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


def is_frame(features: Any) -> bool:
    return hasattr(features, "columns")


def take(features: Any, rows: Any) -> Any:
    return features.iloc[rows].reset_index(drop=True) if is_frame(features) else features[rows]
