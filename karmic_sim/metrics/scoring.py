"""A metric as a function of labels and predictions, which is how scikit-learn takes one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karmic_sim.errors import DataError


class LabelScore:
    """The function inside `Metric.scorer`."""

    def __init__(self, metric: Callable[..., Any], name: str) -> None:
        self.metric, self.__name__ = metric, name

    def __call__(
        self, y_true: Any, y_pred: Any, *, pos_label: Any = None, sample_weight: Any = None
    ) -> float:
        truth, called = np.ravel(y_true), np.ravel(y_pred)
        levels = {*np.unique(truth).tolist(), *np.unique(called).tolist()}
        if pos_label is None:
            pos_label = _second_level(levels, getattr(y_true, "dtype", None))
        if len(levels - {pos_label}) > 1:
            raise DataError(
                f"{self.__name__} needs two classes, of which one is pos_label={pos_label!r}. The "
                f"labels and predictions hold {sorted(levels, key=str)[:8]}."
            )
        cells = 2 * (truth == pos_label) + (called == pos_label)
        counts = np.bincount(cells, sample_weight, minlength=4)
        tn, fp, fn, tp = (counts / counts.sum()).tolist()
        return float(self.metric(tp, fp, fn, tn))


def _second_level(levels: set[Any], dtype: Any) -> Any:
    """The positive class, in the order that a model's response has."""
    if len(levels) == 1:
        if levels <= {-1, 0, 1}:
            return 1
        raise DataError(f"every label is {levels.pop()!r}: give scorer() a pos_label.")
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):  # Of pandas, and of polars.
        return [level for level in dtype.categories if level in levels][-1]
    if all(isinstance(level, int | float) for level in levels):
        return max(levels)
    return max(levels, key=lambda level: (str(level).casefold(), str(level).swapcase()))
