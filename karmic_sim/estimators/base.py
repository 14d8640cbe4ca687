"""The contract of an estimator."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from karmic_sim.base.items import Item
from karmic_sim.base.links import LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import literal
from karmic_sim.base.truth import Truth
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.formula import Formula

if TYPE_CHECKING:
    import pandas as pd


class Fit(Protocol):
    """A fitted model.

    It may also offer `linear_index()`, which returns `(intercept, {column: slope}, link)`, or
    None when the model is not linear in the raw columns. That unlocks a law's closed forms.
    """

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """P(Y=1 | x) for each row."""


class Estimator(Protocol):
    """An immutable specification of a model for P(Y=1 | x). Inheriting from it is optional.

    Optional methods:

    - `bind(truth)` returns the estimator to use on a law with those facts.
    - `rate(truth)` returns r such that |η̂ − η| is of order n^(−r/2) on that law, or NaN. It is
      called on the estimator as declared, before `bind`.
    - `load_libraries()` imports what `fit` will need, so that no time limit counts the import.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> class BaseRate:
    ...     def fit(self, frame, *, rng=None):
    ...         self.rate = frame["y"].mean()
    ...         return self
    ...     def predict(self, frame):
    ...         return np.full(len(frame), self.rate)
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[BaseRate()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> study.run()["estimator"].values.tolist()
    ['base_rate']
    """

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> Fit:
        """Fit to a frame that holds the response and the features."""


class Classifier(Protocol):
    """A model with scikit-learn's interface."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def predict_proba(self, X: Any, /) -> Any: ...


class FitBase(Item, ABC):
    """What the two-step procedure asks of a fit."""

    @abstractmethod
    def predict(self, frame: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """One probability a row; NaN where a feature is missing."""

    def linear_index(self) -> LinearIndex | None:
        """The intercept, slopes and link, if the fit is linear in the raw columns."""
        return None

    def log_odds(self, frame: ArrayFrame | pd.DataFrame) -> np.ndarray | None:
        """The logit of `predict`, if the fit knows it where that rounds to 0 or 1."""
        return None

    def refitted(self, subsets: list[np.ndarray]) -> list[Callable[..., np.ndarray]] | None:
        """The model fitted to each subset of its own rows, as a function from rows to scores.

        None if it has no quicker way than to fit each anew.
        """
        return None

    def terms(self, frame: ArrayFrame | pd.DataFrame) -> np.ndarray:
        """The model matrix of some rows, if the estimator `has_terms`."""
        raise NotImplementedError

    def score_terms(self, eta: np.ndarray) -> np.ndarray:
        """For each row that it was given, the weights of y − η in the score, were η the fit."""
        raise NotImplementedError


class EstimatorBase(Item, ABC):
    """What a study and the two-step procedure ask of an estimator."""

    has_terms: ClassVar[bool] = False
    """Whether its fit is linear in terms that no label affects, which control variates need."""

    @abstractmethod
    def train(self, data: ArrayFrame | pd.DataFrame, stream: Stream) -> FitBase:
        """Fit to rows that other estimators share."""

    def bind(self, truth: Truth) -> EstimatorBase:
        """The estimator to use on a law with these facts."""
        return self

    def rate(self, truth: Truth) -> float:
        """r such that |η̂ − η| is of order n^(−r/2) on that law, or NaN."""
        return math.nan

    def linear_link(self) -> str | None:
        """The link, if this is the maximum likelihood fit of a GLM."""
        return None

    def parsed_formula(self) -> Formula | None:
        return None

    def check(self, columns: Iterable[str]) -> None:
        """Refuse a model that does not suit simulated data with these features."""
        if formula := self.parsed_formula():
            formula.check(columns)

    def load_libraries(self) -> None:
        """Import what `train` will need, so that no time limit counts the import."""


class FormulaEstimator(EstimatorBase):
    """A built-in model of a formula, which reads arrays as they are and draws nothing."""

    formula: str

    @abstractmethod
    def fit(self, frame: ArrayFrame | pd.DataFrame, *, rng: Any = None) -> FitBase: ...

    def train(self, data: ArrayFrame | pd.DataFrame, stream: Stream) -> FitBase:
        return self.fit(data)

    def terms_in_words(self, varied: Collection[str]) -> str:
        if "formula" in varied:
            return "each formula"
        terms = self.formula.partition("~")[2].strip()
        return "all the features" if terms == "." else literal(terms)

    def parsed_formula(self) -> Formula:
        return Formula(self.formula)
