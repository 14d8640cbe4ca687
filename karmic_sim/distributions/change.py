"""A user's function that changes a law's rows, checked so that a mistake gets its own message."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import default_label, isolated
from karmic_sim.distributions.law import is_frame
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.values import listing

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Change:
    """The `train` or `test` function of `Observed`, on rows in the law's own form."""

    role: str
    function: Callable[..., Any]
    columns: tuple[str, ...]

    def of_sample(self, X: Any, labels: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        changed = self._applied(self._frame(X, labels), rng)
        if not (len(changed) and changed[RESPONSE].isin([0, 1]).all()):
            raise self._broken(f"must leave some rows, with {RESPONSE} as 0 or 1 in each")
        if not np.array_equal(changed.index, np.arange(len(labels))):
            # A split takes the first rows, so they must come in no order.
            changed = changed.iloc[rng.permutation(len(changed))]
        return self._features(changed, X), changed[RESPONSE].to_numpy(dtype=bool)

    def of_features(self, X: Any, rng: np.random.Generator) -> Any:
        changed = self._applied(self._frame(X, None), rng)
        if len(changed) != len(X):
            raise self._broken(
                f"must keep the number of rows: it made {len(changed):,} of {len(X):,}"
            )
        if not np.array_equal(changed.index, np.arange(len(X))):
            raise self._broken("must keep the order of the rows")
        return self._features(changed, X)

    def check(self, X: Any, labels: np.ndarray | None) -> None:
        """Try the function on some rows."""
        rng = np.random.default_rng
        first, again = (self._applied(self._frame(X, labels), rng(0)) for _ in range(2))
        if not first.equals(again):
            raise self._broken("must draw all its random numbers from rng")
        if labels is not None:
            self.of_sample(X, labels, rng(0))
            return
        self.of_features(X, rng(0))
        # A new index hides a new order, but the values show it.
        pairs = [(column, first[name]) for name, column in self._frame(X, None).items()]
        is_kept = any(old.tolist() == new.tolist() for old, new in pairs)
        counts = ((old.value_counts(), new.value_counts()) for old, new in pairs)
        if not is_kept and any(old.to_dict() == new.to_dict() for old, new in counts):
            raise self._broken("must keep the order of the rows")

    def _frame(self, X: Any, labels: np.ndarray | None) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(X, columns=list(self.columns), copy=True).reset_index(drop=True)
        if labels is not None:
            frame.insert(0, RESPONSE, labels.astype(np.int64))
        return frame

    def _applied(self, frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        names = list(frame.columns)
        with blamed(f"{self._name}, on the columns {listing(names)},"):
            changed = isolated(self.function)(frame, rng)
        if not isinstance(changed, type(frame)):
            raise self._broken(f"must return a pandas DataFrame, not {type(changed).__name__}")
        if len(changed.columns) != len(names) or set(changed.columns) != set(names):
            raise self._broken(f"must keep the columns {listing(names)}, and add none")
        return changed

    def _features(self, changed: pd.DataFrame, X: Any) -> Any:
        """An array if the law's rows are one, unless they now hold gaps or categories."""
        frame = changed[list(self.columns)]
        if not is_frame(X) and all(dtype.kind == "f" for dtype in frame.dtypes):
            numbers = frame.to_numpy(dtype=float, na_value=np.nan)
            if np.isfinite(numbers).all():
                return numbers
        return frame.reset_index(drop=True)

    @property
    def _name(self) -> str:
        return f"the {self.role} function {default_label(self.function)!r} of Observed"

    def _broken(self, problem: str) -> SpecificationError:
        return SpecificationError(f"{self._name} {problem}.")
