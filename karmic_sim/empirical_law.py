"""A law made from a user's data, on which the excess is still exact."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.distributions.law import ClosedForms, LawBase
from karmic_sim.errors import DataError
from karmic_sim.estimators.scikit import ScikitLearn
from karmic_sim.estimators.user_estimator import as_estimator
from karmic_sim.estimators.user_fit import checked_scores
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, positions, without
from karmic_sim.items import Adapter


@dataclass(frozen=True, init=False, repr=False, eq=False)
class EmpiricalLaw(LawBase):
    """X is a row of a data frame, drawn with replacement, and a model of the frame is the true η.

    Parameters
    ----------
    frame
        Rows with missing values are dropped. The features are all columns but the response.
    model
        An estimator, which is fitted to the frame, or a model that is already fitted.
    response
        The column of labels: by default that of the model's formula, or "y". In a study the
        simulated response is always called "y".

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> law = km.EmpiricalLaw(frame, km.GLM("y ~ x"))
    >>> features, labels = law.sample(5, np.random.default_rng(1))
    >>> bool(features["x"].isin(frame["x"]).all())
    True
    """

    revision: ClassVar[int] = 1
    name: ClassVar[str] = "empirical_law"
    rows: pd.DataFrame
    probabilities: np.ndarray
    fit: Any = field(compare=False)
    n_dropped: int = field(compare=False)
    model_text: str = field(compare=False)

    def __init__(self, frame: pd.DataFrame, model: Any, *, response: str | None = None) -> None:
        names = names_of(frame)
        complete = frame.set_axis(names, axis=1).dropna().reset_index(drop=True)
        if len(complete) < 2:
            raise DataError(f"the frame has {len(complete)} row(s) without a missing value.")
        fit, response = _fitted(model, complete, response)
        rows = without(complete, response)
        if RESPONSE in rows.columns:
            raise DataError(
                f"the column {RESPONSE!r} is a feature here, and simulated data needs that name "
                "for its response. Rename the column."
            )
        held = {"rows": rows, "fit": fit, "n_dropped": len(frame) - len(rows)}
        held["model_text"] = (
            Adapter(model).describe() if hasattr(model, "fit") else type(model).__name__
        )
        for name, value in held.items():
            object.__setattr__(self, name, value)
        object.__setattr__(self, "probabilities", self.eta(rows))
        if np.isnan(self.probabilities).any():
            raise DataError("the model predicts NaN for some complete rows.")
        if self.n_dropped:
            warnings.warn(f"{self.n_dropped:,} rows with missing values were dropped", stacklevel=2)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        chosen = rng.integers(len(self.rows), size=n)
        labels = rng.random(n) < self.probabilities[chosen]
        return self.rows.iloc[chosen].reset_index(drop=True), labels

    def eta(self, X: pd.DataFrame) -> np.ndarray:
        if not hasattr(self.fit, "classes_"):
            return checked_scores(self.fit.predict(X), len(X))
        known = getattr(self.fit, "feature_names_in_", None)
        features = X.to_numpy() if known is None else X.iloc[:, positions(known, list(X))]
        return checked_scores(self.fit.predict_proba(features)[:, 1], len(X))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.rows.columns)

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(support=self.rows)

    def describe(self) -> str:
        return repr(self)

    def parameters(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        rows, features = self.rows.shape
        return f"EmpiricalLaw({rows:,} rows of {features} features, labelled by {self.model_text})"


def _fitted(model: Any, frame: pd.DataFrame, response: str | None) -> tuple[Any, str]:
    """The fit, and the name of the column that is not a feature."""
    if isinstance(model, TwoStep | TwoStepFit):
        raise DataError("a two-step classifier gives labels. Give its estimator, or its .model.")
    if hasattr(model, "classes_") and len(model.classes_) != 2:
        raise DataError(f"the model has {len(model.classes_)} classes, and it needs two.")
    if not hasattr(model, "classes_") and (hasattr(model, "fit") or not hasattr(model, "predict")):
        estimator = as_estimator(model)
        if isinstance(estimator, ScikitLearn):
            estimator = replace(estimator, response=response or RESPONSE)
        model = estimator.declared.fit(frame, rng=np.random.default_rng(0))
    modelled = getattr(getattr(model, "response", None), "name", None)
    if response is not None:
        positions([response], list(frame))
    name = response or modelled or RESPONSE
    if hasattr(model, "classes_") and name not in frame.columns:
        unread = set(frame.columns) - set(getattr(model, "feature_names_in_", frame.columns))
        if unread:
            raise DataError(f"the model does not read {min(unread)!r}: say response=, or drop it.")
    return model, name
