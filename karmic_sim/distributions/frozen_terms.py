"""The terms of a law's formula, and their coefficients."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.distributions.law import is_frame, take
from karmic_sim.formulas.array_frame import ArrayFrame, as_frame
from karmic_sim.formulas.formula import Formula
from karmic_sim.formulas.values import listing

_PIECE_NUMBERS = 2**22


class FrozenTerms:
    """Terms such as `poly` learn once, from `reference` rows that stand for the features' law."""

    def __init__(self, formula: Formula, features: tuple[str, ...], reference: Any) -> None:
        self._text, self._features = formula.text, features
        frame = as_frame(self._named(reference))
        frame[formula.response] = np.arange(len(frame)) % 2
        with blamed(f"formula {formula.text!r}"), warnings.catch_warnings(action="ignore"):
            data = formula.model_data(frame)
        self.encoder = data.encoder
        self.names = self.encoder.columns[self.encoder.intercept :]
        """The columns of the model matrix, but for any intercept."""
        if data.n_dropped:
            self._refuse_undefined(frame)

    def coefficients(self, given: Any) -> dict[str, float]:
        """Declared coefficients, checked, by name and in the order of the terms."""
        terms = f"The formula has {len(self.names)} besides the intercept: {listing(self.names)}."
        if not hasattr(given, "items"):
            values = list(given) if np.ndim(given) else [given]
            if len(values) != len(self.names):
                raise SpecificationError(f"coefficients has {len(values)} number(s). {terms}")
            given = dict(zip(self.names, values, strict=True))
        for name in set(given.keys()) - set(self.names):
            raise SpecificationError(f"coefficients: there is no term {name!r}. {terms}")
        for name in self.names:
            if name not in given:
                raise SpecificationError(f"coefficients: the term {name!r} has none. {terms}")
            if not (isinstance(given[name], Real) and math.isfinite(given[name])):
                raise SpecificationError(
                    f"the coefficient of {name!r} must be a number, not {given[name]!r}."
                )
        return {name: float(given[name]) for name in self.names}

    def sums(self, X: Any, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum of terms, and its offset. The model matrix is built in pieces."""
        terms, offsets = np.empty((2, len(X)))
        slopes = np.concatenate([[0.0], slopes]) if self.encoder.intercept else slopes
        step = _PIECE_NUMBERS // max(len(slopes), 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            data = self._named(X if len(X) <= step else take(X, rows))
            terms[rows] = self.encoder.transform(data) @ slopes
            offsets[rows] = self.encoder.offset(data)
        if self.encoder.plain is None and np.isnan(terms).any():
            self._refuse_undefined(self._named(X))
        return terms, offsets

    def _named(self, X: Any) -> Any:
        return X if is_frame(X) else ArrayFrame(np.asarray(X, dtype=float), self._features)

    def _refuse_undefined(self, data: Any) -> None:
        """Name a term that has no value where its features have one."""
        for term, count in self.encoder.undefined(data).items():
            if count:
                raise SpecificationError(
                    f"formula {self._text!r}: {term} is undefined in {count:,} of {len(data):,} "
                    "rows that these features give. Give them a law within the term's range."
                )
