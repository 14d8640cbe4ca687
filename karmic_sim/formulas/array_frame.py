"""Simulated data without the cost of a DataFrame, which exceeds that of a small fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

RESPONSE = "y"


@dataclass(slots=True, eq=False)
class ArrayFrame:
    """Finite float features of shape (rows, columns), and bool labels unless it is for prediction.

    It stands for the frame with the columns `y` and `names`. Several estimators share one table,
    so none may write to it. Features are usually in column-major order.
    """

    features: np.ndarray
    names: tuple[str, ...]
    labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.features)

    def to_frame(self) -> pd.DataFrame:
        """A copy as a DataFrame, with the response as 0 and 1."""
        import pandas as pd

        # Names come last, since making an index of text costs more than all the rest.
        frame, names = pd.DataFrame(self.features, copy=True), self.names
        if self.labels is not None:
            frame.insert(0, -1, self.labels.astype(np.int64))
            names = (RESPONSE, *names)
        frame.columns = _index(tuple(names)).copy(deep=True)
        return frame


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    import pandas as pd

    return pd.Index(names)


def as_frame(data: ArrayFrame | pd.DataFrame) -> pd.DataFrame:
    """A DataFrame that the caller may change."""
    return data.to_frame() if isinstance(data, ArrayFrame) else data.copy()
