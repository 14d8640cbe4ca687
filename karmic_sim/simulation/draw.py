"""The sample of one replication."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Purpose, ReplicationStream
from karmic_sim.distributions.integrals.comparison import Points
from karmic_sim.distributions.integrals.population import population_of
from karmic_sim.distributions.law import LawBase, is_frame, take
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame, as_frame

if TYPE_CHECKING:
    import pandas as pd


class Noise(NamedTuple):
    """By row: η, the label less η, and the variance of that."""

    eta: np.ndarray
    residual: np.ndarray
    variance: np.ndarray


class Draw:
    """The rows of one law, size and seed, which every estimator shares."""

    def __init__(self, law: LawBase, root_seed: int, n: int, seed: int) -> None:
        self.law, self.n, self.seed = law, n, seed
        self.population = population_of(law)
        self.stream = partial(ReplicationStream, root_seed, n, seed)
        self.X, self.labels = law.draw(n, self.stream(Purpose.DATA))

    def part(self, which: slice | np.ndarray) -> Draw:
        return self.with_rows(take(self.X, which), self.labels[which])

    def with_rows(self, X: Any, labels: np.ndarray) -> Draw:
        """Other rows, with the same random streams."""
        other = Draw.__new__(Draw)  # A copy would keep what was computed from these rows.
        other.law, other.n, other.seed = self.law, self.n, self.seed
        other.population, other.stream = self.population, self.stream
        other.X, other.labels = X, labels
        return other

    def scaled(self, count: int) -> int:
        """The same share of the rows that it holds as `count` is of n."""
        return count * len(self.labels) // self.n

    @shared
    def points(self, count: int) -> Points:
        return Points(self.population, self.stream(Purpose.INTEGRATION).generator, count, self.n)

    @cached_property
    def noise(self) -> Noise:
        eta = self.law.eta(self.X)
        return Noise(eta, self.labels - eta, eta - eta * eta)

    def labelled(self, which: slice | np.ndarray) -> ArrayFrame | pd.DataFrame:
        return self.named(take(self.X, which), self.labels[which])

    def features(self, which: slice | np.ndarray) -> ArrayFrame | pd.DataFrame:
        return self.named(take(self.X, which))

    def frame(self, which: slice | np.ndarray) -> pd.DataFrame:
        return as_frame(self.features(which))

    def named(self, X: Any, labels: np.ndarray | None = None) -> ArrayFrame | pd.DataFrame:
        """Rows in the law's own form, as an estimator or a fit takes them."""
        if not is_frame(X):
            numbers = np.asarray(X, dtype=float).reshape(len(X), -1)
            return ArrayFrame(numbers, self.population.columns, labels)
        if labels is not None:
            X = X.copy()
            X.insert(0, RESPONSE, labels.astype(np.int64))
        return X
