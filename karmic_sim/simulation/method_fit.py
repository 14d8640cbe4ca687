"""A whole method's fit: its checked decisions, and its scores if it offers any."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Stream
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.estimators.user_fit import UserFit
from karmic_sim.formulas.array_frame import ArrayFrame, as_frame
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, Labeller, Target

_TRIAL_ROWS = 128
_NEAR = 1e-7


class FittedMethod(Fitted):
    """A classifier of all the rows, whose own `predict` decides."""

    def __init__(self, draw: Draw, points: int, fit: Any, data: Any, stream: Stream) -> None:
        if not callable(getattr(fit, "predict", None)):
            raise DataError(f"a method's fit must return an object with predict, not {fit!r}")
        self._calls = _Calls(fit, data, stream)
        has_scores = callable(getattr(fit, "predict_proba", None))
        scores = UserFit(_Probabilities(fit), data, stream) if has_scores else None
        super().__init__(draw, draw.n, points, self._calls, scores)

    def decide(self, target: Target, rule: RuleBase) -> Labeller:
        return self._own_decision()

    @shared
    def _own_decision(self) -> Labeller:
        return Labeller(self._compared(self._calls), 0.5, self._calls.threshold)


class _Probabilities:
    """A method's fit with the interface of an estimator's."""

    def __init__(self, fit: Any) -> None:
        self.fit = fit

    def predict(self, frame: Any) -> np.ndarray:
        scores = np.asarray(self.fit.predict_proba(frame))
        return scores[:, 1] if scores.shape[1:] == (2,) else scores

    def log_odds(self, frame: Any) -> Any:
        return self.fit.log_odds(frame) if hasattr(self.fit, "log_odds") else None

    def linear_index(self) -> Any:
        return self.fit.linear_index() if hasattr(self.fit, "linear_index") else None


class _Calls(UserFit):
    """The method's labels, as scores of 0 and 1."""

    @property
    def threshold(self) -> float:
        stated = getattr(self.declared, "threshold", None)
        return float(stated) if isinstance(stated, Real) else math.nan

    def predict(self, frame: Any) -> np.ndarray:
        with self._stream.seeded():
            labels = np.asarray(self._stream.lend(self).predict(as_frame(frame)))
        if labels.shape not in ((len(frame),), (len(frame), 1)):
            raise DataError(
                f"a method must predict one label for each of {len(frame):,} rows, not an array "
                f"of shape {labels.shape}."
            )
        if strange := {label for label in set(labels.ravel().tolist()) if label not in (0, 1)}:
            shown = ", ".join(sorted(map(repr, strange))[:3])
            raise DataError(
                f"a method must predict the two labels 0 and 1, and this one gave {shown}. A model "
                "of probabilities belongs in estimators, or in km.TwoStep."
            )
        return labels.reshape(-1).astype(float)

    def linear_index(self) -> LinearIndex | None:
        """An index that is positive just where the method says 1, if its fit states one.

        The predictions must bear it out, at some rows and just beside the boundary.
        """
        stated = _Probabilities(self.declared).linear_index()
        if stated is None:
            return None
        intercept, given, link = LinearIndex(*stated)
        columns, rows = self._data.names, self._data.features[:_TRIAL_ROWS]
        named = given if hasattr(given, "items") else dict(zip(columns, given, strict=True))
        slopes = np.array([named.get(column, 0.0) for column in columns], dtype=float)
        if not (length := np.linalg.norm(slopes)):
            return None
        for cut in self._cuts(link):
            normal, offset = slopes / length, (intercept - cut) / length
            on_boundary = rows - np.outer(rows @ normal + offset, normal)
            trial = np.vstack([rows, on_boundary + _NEAR * normal, on_boundary - _NEAR * normal])
            if (self.predict(ArrayFrame(trial, columns)) == (trial @ normal + offset > 0)).all():
                return LinearIndex(offset, dict(zip(columns, normal, strict=True)))
        return None

    def _cuts(self, link: str) -> Iterator[float]:
        """Where the index may be cut: the threshold is a probability, or a value of the index."""
        if 0 < self.threshold < 1:
            yield float(LINKS[link].to_index(self.threshold))
        yield self.threshold if math.isfinite(self.threshold) else 0.0
