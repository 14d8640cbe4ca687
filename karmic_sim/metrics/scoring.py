"""A metric as a function of labels and predictions, which is how scikit-learn takes one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.positive_class import evident_positive, is_symmetric, unnamed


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
            pos_label = self._positive(levels, truth, getattr(y_true, "dtype", None))
        if len(levels - {pos_label}) > 1:
            raise DataError(
                f"{self.__name__} needs two classes, of which one is pos_label={pos_label!r}. The "
                f"labels and predictions hold {sorted(levels, key=str)[:8]}."
            )
        cells = 2 * (truth == pos_label) + (called == pos_label)
        counts = np.bincount(cells, sample_weight, minlength=4)
        tn, fp, fn, tp = (counts / counts.sum()).tolist()
        return float(self.metric(tp, fp, fn, tn))

    def _positive(self, levels: set[Any], truth: np.ndarray, dtype: Any) -> Any:
        """The class that a two-step classifier would take."""
        if len(levels) == 1:
            if levels <= {-1, 0, 1}:
                return 1
            raise DataError(f"every label is {levels.pop()!r}: give scorer() a pos_label.")
        if len(levels) > 2:
            raise DataError(
                f"{self.__name__} needs two classes, not {sorted(levels, key=str)[:8]}."
            )
        first, second = sorted(levels, key=lambda level: (isinstance(level, str), level))
        # Of pandas, and of polars.
        if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
            declared = [level for level in dtype.categories if level in levels]
            first, second = declared if len(declared) == 2 else (first, second)
        if (evident := evident_positive(first, second)) is not None:
            return evident
        if is_symmetric(self.metric):
            return second
        raise unnamed((first, second), truth == second, "pos_label")
