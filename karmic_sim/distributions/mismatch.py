"""Designs in which a method learns from one law and is scored under another."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from karmic_sim.base.by_n import ByN
from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import nested_parameters
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words
from karmic_sim.base.words import value_in_words, words_of
from karmic_sim.distributions.law import FamilyBase, LawBase
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.metrics.base import Metric


@dataclass(frozen=True)
class _Wrapper(LawBase):
    """`sample` and `eta` are those of the rows that a method sees."""

    revision: ClassVar[int] = 1
    _law_fields: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        for name, law in self._laws.items():
            with blamed(f"{type(self).__name__}: {name}"):
                if isinstance(law, ByN):
                    raise SpecificationError("put by_n outside: by_n(lambda n: the whole law).")
                object.__setattr__(self, name, as_distribution(law))

    @property
    @abstractmethod
    def scoring_law(self) -> LawBase: ...

    @property
    def columns(self) -> tuple[str, ...]:
        return self.scoring_law.columns

    def check(self) -> None:
        for name in self._law_fields:
            getattr(self, name).check()

    def at(self, alpha: float, metric: Metric) -> LawBase:
        laws: Any = {name: law.at(alpha, metric) for name, law in self._laws.items()}
        return replace(self, **laws)

    def parameters(self) -> dict[str, Any]:
        own = (f.name for f in fields(self) if f.name not in self._law_fields)
        return {name: getattr(self, name) for name in own} | nested_parameters(self._laws)

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        laws: Any = {name: law.with_nested(name, changes) for name, law in self._laws.items()}
        return replace(self, **laws, **{k: v for k, v in changes.items() if "__" not in k})

    @property
    def _laws(self) -> dict[str, FamilyBase]:
        return {name: getattr(self, name) for name in self._law_fields}


@dataclass(frozen=True)
class Shifted(_Wrapper):
    """Draw all n rows from one law, and score the classifier under another.

    The facts, the Bayes rule and every measure are the test law's.

    Parameters
    ----------
    train, test
        Laws, or families, with the same features. `vary` reaches their parameters, as in
        "test.prior".

    Examples
    --------
    >>> import karmic_sim as km
    >>> law = km.Shifted(train=km.Gaussian(prior=0.5), test=km.Gaussian(prior=0.1))
    >>> study = km.Study(
    ...     "example", distributions=[law], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> round(study.run()["positive_rate"].item(), 2)
    0.1
    """

    train: Any
    test: Any

    _law_fields = ("train", "test")

    def check(self) -> None:
        super().check()
        if self.train.columns != self.test.columns:
            train, test = (
                f"{len(law.columns)} ({', '.join(law.columns[:12])})"
                for law in (self.train, self.test)
            )
            raise SpecificationError(
                "the laws of Shifted must have the same features, in the same order: train has "
                f"{train}, and test has {test}."
            )

    @property
    def scoring_law(self) -> LawBase:
        return self.test.scoring_law

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        return self.train.draw(n, stream)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        return self.train.sample(n, rng)

    def eta(self, X: Any) -> np.ndarray:
        return self.train.eta(X)

    def words(self, varied: Collection[str]) -> Words:
        train, test = words_of(self.train, varied), words_of(self.test, varied)
        said = f"The samples follow {train.phrase}. {train.sentences} The classifier is scored "
        return Words("a shifted law", f"{said}under {test.phrase}. {test.sentences}".strip())

    def describe(self) -> str:
        return f"drawn from {self.train.describe()}, and scored under {self.test.describe()}"


@dataclass(frozen=True)
class LabelNoise(_Wrapper):
    """Flip the labels of all n rows at random, and score the classifier under the clean law.

    Parameters
    ----------
    law
        A law or a family. Before the flips its rows are those that it gives alone.
    rate
        The chance of a flip; or one for each true class, as in `{0: 0.05, 1: 0.3}`.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> law = km.LabelNoise(km.Gaussian(prior=0.1), rate=0.25)
    >>> X, y = law.sample(100_000, np.random.default_rng(0))
    >>> round(float(y.mean()), 2)  # 0.1 · 0.75 + 0.9 · 0.25
    0.3
    """

    law: Any
    rate: float | Mapping[int, float]

    _law_fields = ("law",)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.rate if isinstance(self.rate, Mapping) else {0: self.rate, 1: self.rate}
        try:
            rates = {label: float(given.get(label, 0)) for label in (0, 1)}
            is_valid = given.keys() <= {0, 1} and all(0 <= rate < 1 for rate in rates.values())
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise SpecificationError(
                "rate must be at least 0 and below 1, or a dict of such rates for the true classes "
                f"0 and 1, not {self.rate!r}."
            )
        object.__setattr__(self, "rate", rates if isinstance(self.rate, Mapping) else rates[0])

    @property
    def scoring_law(self) -> LawBase:
        return self.law.scoring_law

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        features, labels = self.law.draw(n, stream)
        # The flips have numbers of their own, so that the rows are the same at every rate.
        return features, self._flipped(labels, stream.generator().spawn(1 + self._depth)[-1])

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        features, labels = self.law.sample(n, rng)
        return features, self._flipped(labels, rng)

    def eta(self, X: Any) -> np.ndarray:
        raised, lowered = self._rates
        return raised + (1 - raised - lowered) * self.law.eta(X)

    def words(self, varied: Collection[str]) -> Words:
        law = words_of(self.law, varied)
        rate = "" if "rate" in varied else f" with probability {value_in_words(self.rate)}"
        said = f"Labels are flipped at random{rate}, but a classifier is scored on clean ones."
        return Words(f"{law.phrase} with label noise", f"{law.sentences} {said}".strip())

    def describe(self) -> str:
        rate = f"rate={self.rate:.12g}" if isinstance(self.rate, float) else f"rate={self.rate}"
        return f"{self.law.describe()} with labels flipped ({rate}), scored on the clean labels"

    @property
    def _rates(self) -> tuple[float, float]:
        return (self.rate[0], self.rate[1]) if isinstance(self.rate, Mapping) else (self.rate,) * 2

    @property
    def _depth(self) -> int:
        """How many wrappers its rows come through, counting itself."""
        law, depth = self.law, 1
        while isinstance(law, _Wrapper):
            law, depth = next(iter(law._laws.values())), depth + 1
        return depth

    def _flipped(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raised, lowered = self._rates
        return labels ^ (rng.random(len(labels)) < np.where(labels, lowered, raised))
