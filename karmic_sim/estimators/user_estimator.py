"""A user's estimator, which is copied and seeded for each fit."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Adapter, implements, is_built_in
from karmic_sim.base.streams import Stream
from karmic_sim.base.truth import Truth
from karmic_sim.estimators.base import (
    Classifier,
    Estimator,
    EstimatorBase,
    FitBase,
    FormulaEstimator,
)
from karmic_sim.estimators.scikit import ScikitLearn, require_probabilities
from karmic_sim.estimators.scores import only_ranks
from karmic_sim.estimators.user_fit import UserFit
from karmic_sim.formulas.array_frame import ArrayFrame, as_frame
from karmic_sim.formulas.formula import Formula

if TYPE_CHECKING:
    import pandas as pd

EstimatorLike = Estimator | Classifier


def as_estimator(candidate: Any) -> EstimatorBase:
    """A built-in as it is; anything else, of either interface, in its adapter."""
    if is_built_in(candidate, EstimatorBase):
        return candidate
    if isinstance(candidate, type):
        raise SpecificationError(f"give an instance of the estimator: {candidate.__name__}().")
    if not implements(candidate, "fit"):
        raise SpecificationError(
            "an estimator has fit(frame, *, rng=None), as km.GLM('y ~ .') does, or scikit-learn's "
            f"fit(X, y) and predict_proba(X). {candidate!r} has neither."
        )
    takes_arrays = _can_call(candidate.fit, "X", "y")
    # A pipeline's fit(X, y=None, **params) would accept a frame and `rng` too.
    is_scikit = hasattr(candidate, "get_params") or hasattr(candidate, "predict_proba")
    if _can_call(candidate.fit, "frame", rng=None) and not (takes_arrays and is_scikit):
        return UserEstimator(candidate)
    if not takes_arrays:
        raise SpecificationError(
            f"{type(candidate).__name__}.fit must take (frame, *, rng=None), or (X, y)."
        )
    if not only_ranks(candidate):
        require_probabilities(candidate)
    return ScikitLearn(candidate)


def _can_call(function: Any, *arguments: Any, **options: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    except ValueError:  # A compiled method may not tell its signature.
        pass
    return True


class UserEstimator(Adapter, EstimatorBase):
    def train(self, data: ArrayFrame | pd.DataFrame, stream: Stream) -> FitBase:
        with stream.seeded():
            fit = stream.lend(self).fit(as_frame(data), rng=stream.generator())
        if not callable(getattr(fit, "predict", None)):
            raise SpecificationError(
                f"{type(self.declared).__name__}.fit must return an object with predict(frame), "
                f"not {fit!r}."
            )
        return fit if is_built_in(fit, FitBase) else UserFit(fit, data, stream)

    def bind(self, truth: Truth) -> EstimatorBase:
        if not hasattr(self.declared, "bind"):
            return self
        own = self.private_copy()
        bound = own.bind(truth)
        return as_estimator(own if bound is None else bound)

    def rate(self, truth: Truth) -> float:
        rate = self._offered("rate")
        return float(rate(truth)) if callable(rate) else math.nan

    def linear_link(self) -> str | None:
        return self._offered("link")

    def parsed_formula(self) -> Formula | None:
        # The formula of any other class may be in another dialect.
        is_ours = isinstance(self.declared, FormulaEstimator)
        return Formula(self.declared.formula) if is_ours else None

    def check(self, columns: Iterable[str]) -> None:
        if check := self._inherited("check"):
            check(columns)

    def load_libraries(self) -> None:
        if hasattr(self.declared, "load_libraries"):
            self.declared.load_libraries()
