"""Simulated data without the cost of a DataFrame, which exceeds that of a small fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

RESPONSE = "y"


class ArrayFrame:
    """Finite float features of shape (rows, columns), and bool labels unless it is for prediction.

    It stands for the frame with the columns `y` and `names`. Several estimators share one table,
    so none may write to it. Features are usually in column-major order.
    """

    __slots__ = ("features", "labels", "names")

    def __init__(
        self, features: np.ndarray, names: tuple[str, ...], labels: np.ndarray | None = None
    ) -> None:
        self.features = features
        self.names = names
        self.labels = labels

    def __len__(self) -> int:
        return len(self.features)

    def to_frame(self) -> pd.DataFrame:
        """A copy as a DataFrame, with the response as 0 and 1."""
        import pandas as pd

        frame = pd.DataFrame(self.features, columns=list(self.names), copy=True)
        if self.labels is not None:
            frame.insert(0, RESPONSE, self.labels.astype(np.int64))
        return frame


def as_frame(data: ArrayFrame | pd.DataFrame) -> pd.DataFrame:
    """A DataFrame that the caller may change."""
    return data.to_frame() if isinstance(data, ArrayFrame) else data.copy()
