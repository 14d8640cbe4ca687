"""A law made from a user's data, on which the excess is still exact."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from karmic_sim.base.errors import DataError
from karmic_sim.base.text import Words, counted
from karmic_sim.classifiers.frame_rows import Positive, as_in_a_study, formula_rows, plain_rows
from karmic_sim.classifiers.two_step import TwoStep
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.distributions.features import complete_rows
from karmic_sim.distributions.law import ClosedForms, LawBase
from karmic_sim.estimators.scikit import ScikitLearn, require_probabilities
from karmic_sim.estimators.scores import Scores, is_fitted, only_ranks, own_response, prefit_scores
from karmic_sim.estimators.user_estimator import as_estimator
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, pandas_frame, positions, without
from karmic_sim.formulas.response import Response, read_response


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
    positive
        The label that becomes 1. Numbers, bools and pairs such as yes/no need none.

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
    response: Response | None = field(compare=False)

    def __init__(
        self, frame: pd.DataFrame, model: Any, *, response: str | None = None, positive: Any = None
    ) -> None:
        frame = pandas_frame(frame)
        complete = complete_rows(frame.set_axis(names_of(frame), axis=1))
        fit, name, classes = _fitted(model, complete, response, positive)
        rows = without(complete, name)
        if RESPONSE in rows.columns:
            raise DataError(
                f"the column {RESPONSE!r} is a feature here, and simulated data needs that name "
                "for its response. Rename the column."
            )
        for attribute, value in {"rows": rows, "fit": fit, "response": classes}.items():
            object.__setattr__(self, attribute, value)
        object.__setattr__(self, "probabilities", self.eta(rows))
        if np.isnan(self.probabilities).any():
            raise DataError("the model predicts NaN for some complete rows.")

    def sample(self, n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        chosen = rng.integers(len(self.rows), size=n)
        labels = rng.random(n) < self.probabilities[chosen]
        return self.rows.iloc[chosen].reset_index(drop=True), labels

    def eta(self, X: pd.DataFrame) -> np.ndarray:
        if self.response is None:
            return Scores(self.fit).predict(X)
        return prefit_scores(self.fit, self.response.levels, self.rows).predict(X)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.rows.columns)

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(support=self.rows)

    def words(self, varied: Collection[str]) -> Words:
        rows, features = self.rows.shape
        said = f"{counted(rows, 'row')} of {counted(features, 'feature')}"
        return Words(f"an empirical law, which resamples {said} and labels them by a fit")

    def describe(self) -> str:
        return repr(self)

    def parameters(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        label = self.response.levels[1] if self.response else 1
        positive = "" if label == 1 else f", where 1 is {label!r}"
        return f"EmpiricalLaw({len(self.rows):,} rows of {len(self.columns)} features{positive})"


def _fitted(
    model: Any, frame: pd.DataFrame, name: str | None, positive: Any
) -> tuple[Any, str, Response | None]:
    """The fit, the name of the column that is not a feature, and the classes if they are known."""
    if isinstance(model, TwoStep | TwoStepFit):
        raise DataError("a two-step classifier gives labels. Give its estimator, or its .model.")
    if hasattr(model, "classes_") and len(model.classes_) != 2:
        raise DataError(f"the model has {len(model.classes_)} classes, and it needs two.")
    if name is not None:
        positions([name], list(frame))
    if only_ranks(model):
        require_probabilities(model)
    named = Positive(positive)
    if not is_fitted(model):
        estimator = as_estimator(model)
        if isinstance(estimator, ScikitLearn):
            estimator = replace(estimator, response=name or RESPONSE)
        data = frame
        if formula := estimator.parsed_formula():
            data = formula_rows(formula, frame, named).data
        elif isinstance(estimator, ScikitLearn):
            data = plain_rows(estimator.response, frame, named).data
        elif (name or RESPONSE) in frame and (name in (None, RESPONSE) or positive is not None):
            data = as_in_a_study(plain_rows(name or RESPONSE, frame, named)).data
        model = estimator.declared.fit(data, rng=np.random.default_rng(0))

    response, labels = own_response(model), None
    # The η of a model that does not know its classes is whatever it predicts.
    named = Positive(positive, matters=response is not None or hasattr(model, "classes_"))
    name = name or (response.name if response else RESPONSE)
    if name in frame and frame[name].nunique() == 2:
        response, labels, _ = read_response(name, frame)
    elif hasattr(model, "classes_"):
        unread = set(frame.columns) - set(getattr(model, "feature_names_in_", frame.columns))
        if unread - {name}:
            raise DataError(f"the model does not read {min(unread)!r}: say response=, or drop it.")
        response = read_response(name, pd.DataFrame({name: model.classes_}))[0]
    if response is None and positive is not None:
        raise DataError(f"positive={positive!r} needs a column of labels: name it with response=.")
    return model, name, response and named.as_second(response, labels)
