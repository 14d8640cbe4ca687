"""The contract of an estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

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
    """

    def fit(self, frame: pd.DataFrame, *, rng: Any = None) -> Fit:
        """Fit to a frame that holds the response and the features."""
