"""Laws whose rows are changed before a method sees them."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import default_label
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words, literal, spaced
from karmic_sim.base.words import value_in_words, words_of
from karmic_sim.distributions.change import Change
from karmic_sim.distributions.law import RowChange
from karmic_sim.distributions.wrapped import WrappedLaw

_TRIAL_ROWS = 500


@dataclass(frozen=True)
class _Changed(WrappedLaw):
    law: Any

    _law_fields = ("law",)

    @abstractmethod
    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]: ...

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        # Each change has numbers of its own, so that the rows are those of the law alone.
        rng = stream.generator().spawn(1 + self._depth)[-1]
        X, labels = self.law.draw(n, stream)
        return self._changed(X, labels, rng)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        X, labels = self.law.sample(n, rng)
        return self._changed(X, labels, rng)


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
    def scoring_changes(self) -> tuple[RowChange, ...]:
        if self.test is None:
            return self.law.scoring_changes
        return *self.law.scoring_changes, Change("test", self.test, self.columns).of_features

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

    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        if self.train is None:
            return X, labels
        return Change("train", self.train, self.columns).of_sample(X, labels, rng)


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

    @property
    def _rates(self) -> tuple[float, float]:
        return (self.rate[0], self.rate[1]) if isinstance(self.rate, Mapping) else (self.rate,) * 2

    def _changed(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        raised, lowered = self._rates
        return X, labels ^ (rng.random(len(labels)) < np.where(labels, lowered, raised))
