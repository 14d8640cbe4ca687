"""Laws that are made of others, so that a method learns from one and is scored under another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from karmic_sim.base.by_n import ByN
from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import nested_parameters
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words
from karmic_sim.base.words import words_of
from karmic_sim.distributions.law import LawBase, RowChange
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.formulas.values import listing
from karmic_sim.metrics.base import Metric


@dataclass(frozen=True)
class WrappedLaw(LawBase):
    """Rows come from the first of its laws, and a fit is scored under the last."""

    revision: ClassVar[int] = 1
    _law_fields: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        for name, law in self._laws.items():
            with blamed(f"{type(self).__name__}: {name}"):
                if isinstance(law, ByN):
                    raise SpecificationError("put by_n outside: by_n(lambda n: the whole law).")
                object.__setattr__(self, name, as_distribution(law))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.scoring_law.columns

    @property
    def scoring_law(self) -> LawBase:
        return getattr(self, self._law_fields[-1]).scoring_law

    @property
    def scoring_changes(self) -> tuple[RowChange, ...]:
        return getattr(self, self._law_fields[-1]).scoring_changes

    @property
    def knows_noise(self) -> bool:
        return all(law.knows_noise for law in self._laws.values())

    def eta(self, X: Any) -> np.ndarray:
        return self._source.eta(X)

    def check(self) -> None:
        for law in self._laws.values():
            law.check()

    def at(self, alpha: float, metric: Metric) -> LawBase:
        laws = {name: law.at(alpha, metric) for name, law in self._laws.items()}
        is_same = all(laws[name].declared is law.declared for name, law in self._laws.items())
        return self if is_same else replace(self, **laws)

    def parameters(self) -> dict[str, Any]:
        own = {name: it for name, it in super().parameters().items() if name not in self._laws}
        return own | nested_parameters(self._laws)

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        laws = {name: law.with_nested(name, changes) for name, law in self._laws.items()}
        return replace(self, **laws, **{k: v for k, v in changes.items() if "__" not in k})

    @property
    def _laws(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._law_fields}

    @property
    def _source(self) -> LawBase:
        return getattr(self, self._law_fields[0])

    @property
    def _depth(self) -> int:
        """The number of wrapped laws that its rows come through, counting itself."""
        return 1 + self._source._depth if isinstance(self._source, WrappedLaw) else 1


@dataclass(frozen=True)
class Shifted(WrappedLaw):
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
            raise SpecificationError(
                "the laws of Shifted must have the same features, in the same order: train has "
                f"{listing(self.train.columns)}, and test has {listing(self.test.columns)}."
            )

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        return self.train.draw(n, stream)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        return self.train.sample(n, rng)

    def words(self, varied: Collection[str]) -> Words:
        train, test = words_of(self.train, varied), words_of(self.test, varied)
        said = f"The samples follow {train.phrase}. {train.sentences} The classifier is scored "
        return Words("a shifted law", f"{said}under {test.phrase}. {test.sentences}".strip())
