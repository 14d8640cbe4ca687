"""A user's fit, whose predictions are seeded and checked."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.items import Adapter
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.estimators.base import FitBase
from karmic_sim.formulas.array_frame import ArrayFrame, as_frame

TRIAL_ROWS = 256


class UserFit(Adapter, FitBase):
    """In a study each prediction is made by a copy, so none depends on those before it."""

    def __init__(self, declared: Any, data: Any, stream: Stream) -> None:
        super().__init__(declared)
        self._data, self._stream = data, stream

    def private_copy(self) -> Any:
        # A copy of an object with a finaliser would free what the original still needs.
        return self.declared if hasattr(self.declared, "__del__") else super().private_copy()

    def predict(self, frame: Any) -> np.ndarray:
        with self._stream.seeded():
            scores = self._stream.lend(self).predict(as_frame(frame))
        return self._checked(np.asarray(scores), len(frame))

    def _checked(self, scores: np.ndarray, rows: int) -> np.ndarray:
        return checked_scores(scores, rows)

    def log_odds(self, frame: Any) -> np.ndarray | None:
        if hasattr(self.declared, "log_odds"):
            with self._stream.seeded():
                stated = self._stream.lend(self).log_odds(as_frame(frame))
            if stated is not None:
                return np.asarray(stated, dtype=float).ravel()
        if not (isinstance(frame, ArrayFrame) and (index := self.linear_index())):
            return None
        slopes = [index.slopes.get(column, 0.0) for column in frame.names]
        return LINKS[index.link].to_log_odds(index.intercept + frame.features @ slopes)

    def linear_index(self) -> LinearIndex | None:
        """The fit's own account of its linear rule, unless its predictions contradict it."""
        stated = self.declared.linear_index() if hasattr(self.declared, "linear_index") else None
        if not (index := self._named(stated)):
            return None
        columns, trial = self._data.names, self._data.features[:TRIAL_ROWS]
        line = index.intercept + trial @ [index.slopes.get(column, 0.0) for column in columns]
        gap = LINKS[index.link].to_probability(line) - self.predict(ArrayFrame(trial, columns))
        return index if np.abs(gap).max() < 1e-6 else None

    def _named(self, stated: Any) -> LinearIndex | None:
        """A stated index, with its slopes by the names of their columns."""
        if stated is None or not isinstance(self._data, ArrayFrame):
            return None
        (intercept, given, link), columns = LinearIndex(*stated), self._data.names
        pairs: Any = given if hasattr(given, "items") else zip(columns, given, strict=True)
        slopes = dict(pairs)
        if strangers := slopes.keys() - set(columns):
            raise DataError(f"linear_index() names {min(strangers)!r}, which is not a feature")
        return LinearIndex(intercept, slopes, link)


def checked_scores(scores: Any, rows: int) -> np.ndarray:
    """A model's predictions as one probability a row. NaN stands for a missing feature."""
    scores = np.asarray(scores)
    if scores.dtype == object:
        with suppress(TypeError, ValueError):
            scores = scores.astype(float)
    if scores.size != rows or scores.dtype.kind not in "biuf":
        raise DataError(
            f"the model must predict one probability for each of {rows:,} rows, not an array of "
            f"shape {scores.shape} and type {scores.dtype}."
        )
    if ((scores < -1e-9) | (scores > 1 + 1e-9)).any():
        raise DataError(
            f"the model must predict probabilities, and its values run from {np.nanmin(scores):.3g}"
            f" to {np.nanmax(scores):.3g}. Clip them to [0, 1], or apply the link's inverse."
        )
    return np.clip(scores.reshape(rows).astype(float), 0.0, 1.0)
