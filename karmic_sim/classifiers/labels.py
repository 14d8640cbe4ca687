"""A whole method's fit, read for its labels, its threshold and its linear rule."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.base.errors import DataError
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.estimators.scores import Scores, only_ranks
from karmic_sim.estimators.user_fit import TRIAL_ROWS, UserFit
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame, as_frame

_NEAR = 1e-7


@dataclass(frozen=True)
class MethodScores(Scores):
    """A method's probabilities, or else its decision function squeezed into (0, 1)."""

    def predict(self, frame: Any) -> np.ndarray:
        scores = super().predict(frame)
        return special.expit(scores) if self.reads == "decision_function" else scores


class Labels(UserFit):
    """The method's labels, as scores of 0 and 1. What else it states, they must bear out."""

    @cached_property
    def scores(self) -> UserFit | None:
        for reads in ("predict_proba", "decision_function"):
            if hasattr(self.declared, reads):
                return UserFit(MethodScores(self.declared, reads), self._data, self._stream)
        return None

    def _checked(self, labels: np.ndarray, rows: int) -> np.ndarray:
        if labels.shape not in ((rows,), (rows, 1)):
            raise DataError(
                f"a method must predict one label for each of {rows:,} rows, not an array "
                f"of shape {labels.shape}."
            )
        if strange := {label for label in set(labels.ravel().tolist()) if label not in (0, 1)}:
            shown = ", ".join(sorted(map(repr, strange))[:3])
            raise DataError(
                f"a method must predict the two labels 0 and 1, and this one gave {shown}. A model "
                "of probabilities belongs in estimators, or in km.TwoStep."
            )
        return labels.reshape(-1).astype(float)

    @cached_property
    def threshold(self) -> float:
        """The score of class 1 at which its labels change, if it states one; or else NaN.

        A stated threshold may be on class 0, on the log odds, or on something else altogether.
        """
        names = ("best_threshold_", "threshold_", "threshold")
        found = (getattr(self.declared, name, None) for name in names)
        stated = next((float(each) for each in found if isinstance(each, Real)), math.nan)
        if self.scores is None or math.isnan(stated):
            return stated
        readings = [stated, 1 - stated, special.expit(stated), special.expit(-stated)]
        if only_ranks(self.declared):
            readings = [stated, -stated]
        if getattr(self.declared, "pos_label", None) == 0:
            readings = readings[1::2]
        rows = as_frame(self._data).drop(columns=RESPONSE)[: 4 * TRIAL_ROWS]
        labels, scores = self.predict(rows), self.scores.predict(rows)
        for reading in readings:
            cut = special.expit(reading) if only_ranks(self.declared) else reading
            if 0 <= cut <= 1 and ((labels == (scores > cut)) | (abs(scores - cut) < 1e-6)).all():
                return float(reading)
        return math.nan

    def linear_index(self) -> LinearIndex | None:
        """An index that is positive just where the method says 1, if its fit states one.

        The predictions must bear it out, at some rows and just beside the boundary.
        """
        if not (index := self._named(Scores(self.declared).linear_index())):
            return None
        columns, rows = self._data.names, self._data.features[: TRIAL_ROWS // 2]
        slopes = np.array([index.slopes.get(column, 0.0) for column in columns], dtype=float)
        if not (length := np.linalg.norm(slopes)):
            return None
        # The threshold is a probability, or a value of the index.
        cuts = [float(LINKS[index.link].to_index(self.threshold))] if 0 < self.threshold < 1 else []
        for cut in [*cuts, self.threshold if math.isfinite(self.threshold) else 0.0]:
            normal, offset = slopes / length, (index.intercept - cut) / length
            on_boundary = rows - np.outer(rows @ normal + offset, normal)
            trial = np.vstack([rows, on_boundary + _NEAR * normal, on_boundary - _NEAR * normal])
            if (self.predict(ArrayFrame(trial, columns)) == (trial @ normal + offset > 0)).all():
                return LinearIndex(offset, dict(zip(columns, normal, strict=True)))
        return None
