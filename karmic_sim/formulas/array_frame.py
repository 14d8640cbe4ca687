"""Simulated data without the cost of a DataFrame, which exceeds that of a small fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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


def suited_to(model: Any, data: ArrayFrame | pd.DataFrame) -> ArrayFrame | pd.DataFrame:
    """The data as an estimator or a fit takes it: a table if its class says so, else a frame.

    `accepts_tables` is not inherited, because a subclass's own `fit` expects a DataFrame.
    """
    if not isinstance(data, ArrayFrame):
        return data.copy()
    return data if type(model).__dict__.get("accepts_tables") else data.to_frame()
