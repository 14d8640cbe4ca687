"""Designs in which a method learns from one law and is scored under another."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from karmic_sim.base.by_n import ByN
from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import as_text, default_label, nested_parameters
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words, literal, spaced
from karmic_sim.base.words import value_in_words, words_of
from karmic_sim.distributions.change import Change
from karmic_sim.distributions.law import ClosedForms, FamilyBase, LawBase, StatedFacts
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.metrics.base import Metric

_TRIAL_ROWS = 500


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

    @property
    def knows_noise(self) -> bool:
        return all(getattr(self, name).knows_noise for name in self._law_fields)

    def check(self) -> None:
        for name in self._law_fields:
            getattr(self, name).check()

    def at(self, alpha: float, metric: Metric) -> LawBase:
        laws: Any = {name: law.at(alpha, metric) for name, law in self._laws.items()}
        is_same = all(laws[name].declared is law.declared for name, law in self._laws.items())
        return self if is_same else replace(self, **laws)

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
class _Changed(_Wrapper):
    """A law whose rows are changed before a method sees them."""

    law: Any

    _law_fields = ("law",)

    @abstractmethod
    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]: ...

    @property
    def scoring_law(self) -> LawBase:
        return self.law.scoring_law

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        # Each change has numbers of its own, so that the rows are those of the law alone.
        rng = stream.generator().spawn(1 + self._depth)[-1]
        X, labels = self.law.draw(n, stream)
        return self._changed(X, labels, rng)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        X, labels = self.law.sample(n, rng)
        return self._changed(X, labels, rng)

    @property
    def _depth(self) -> int:
        """How many wrappers its rows come through, counting itself."""
        law, depth = self.law, 1
        while isinstance(law, _Wrapper):
            law, depth = next(iter(law._laws.values())), depth + 1
        return depth


@dataclass(frozen=True)
class Observed(_Changed):
    """Change the rows that a model sees, and score it against the law's own η.

    That covers missing values, measurement error and wrong labels. The facts and the Bayes rule
    are those of the unchanged law.

    Parameters
    ----------
    law
        A law or a family. Before the change its rows are those that it gives alone.
    train
        A function of a frame and a generator, which returns the frame that a method learns from.
        The frame has the response `y`, and the function may drop rows.
    test
        The same for the rows on which a fit is scored. These have no `y`, and must keep their
        number and order.

    Examples
    --------
    >>> import karmic_sim as km
    >>> def add_noise(frame, rng):
    ...     return frame.assign(x1=frame["x1"] + rng.normal(size=len(frame)))
    >>> study = km.Study(
    ...     "example", distributions=[km.Observed(km.Gaussian(), test=add_noise)],
    ...     estimators=[km.GLM()], outcomes=["auc"], n=[200], seeds=10,
    ... )
    >>> round(study.run()["auc"].mean().item(), 2)  # Φ(1), and 0.92 without the noise
    0.84
    """

    train: Callable[..., Any] | None = None
    test: Callable[..., Any] | None = None

    knows_noise = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("train", "test"):
            if not callable(given := getattr(self, name)) and given is not None:
                raise SpecificationError(f"{name} must be a function(frame, rng), not {given!r}.")

    @cached_property
    def scoring_law(self) -> LawBase:
        law = self.law.scoring_law
        return law if self.test is None else _Shown(law, Change("test", self.test, law.columns))

    @property
    def title(self) -> str:
        return f"{self.law.title}, as observed"

    def check(self) -> None:
        super().check()
        X, labels = self.law.sample(_TRIAL_ROWS, np.random.default_rng(0))
        if self.train is not None:
            Change("train", self.train, self.columns).check(X, labels)
        if self.test is not None:
            X, _ = self.law.scoring_law.sample(_TRIAL_ROWS, np.random.default_rng(0))
            Change("test", self.test, self.columns).check(X, None)

    def eta(self, X: Any) -> np.ndarray:
        """The law's own η, of rows that have not been changed."""
        return self.law.eta(X)

    def words(self, varied: Collection[str]) -> Words:
        law = words_of(self.law, varied)
        said = [law.sentences]
        for name, use in (("train", "learns from"), ("test", "is scored on")):
            if name in varied or getattr(self, name) is not None:
                by = "a function that is varied"
                if name not in varied:
                    by = f"“{literal(spaced(default_label(getattr(self, name))))}”"
                said.append(f"The rows that a model {use} are first changed by {by}.")
        said.append("Every score is against the true risk of the unchanged rows.")
        return Words(f"{law.phrase}, imperfectly observed", " ".join(said).strip())

    def describe(self) -> str:
        changes = f"train={as_text(self.train)}, test={as_text(self.test)}"
        return f"{self.law.describe()} as observed ({changes})"

    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        if self.train is None:
            return X, labels
        return Change("train", self.train, self.columns).of_sample(X, labels, rng)


@dataclass(frozen=True, eq=False)
class _Shown(LawBase):
    """A law whose rows are changed on their way to a fit, so no linear rule is exact under it."""

    law: LawBase
    change: Change

    @property
    def columns(self) -> tuple[str, ...]:
        return self.law.columns

    @property
    def unchanged(self) -> LawBase:
        return self.law.unchanged

    @property
    def is_clustered(self) -> bool:
        return self.law.is_clustered

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        return self.law.sample(n, rng)

    def eta(self, X: Any) -> np.ndarray:
        return self.law.eta(X)

    def facts(self, threshold: float) -> StatedFacts:
        return self.law.facts(threshold)

    def closed_forms(self) -> ClosedForms:
        # A finite support is sampled too, since each of its rows can be changed in many ways.
        return self.law.closed_forms()._replace(
            linear_index=None,
            linear_rules=None,
            normal_index=None,
            support=None,
            observe=self._observe,
        )

    def _observe(self, X: Any, rng: np.random.Generator) -> Any:
        earlier = self.law.closed_forms().observe
        return self.change.of_features(earlier(X, rng) if earlier else X, rng)


@dataclass(frozen=True)
class LabelNoise(_Changed):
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

    rate: float | Mapping[int, float]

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

    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        raised, lowered = self._rates
        return X, labels ^ (rng.random(len(labels)) < np.where(labels, lowered, raised))
