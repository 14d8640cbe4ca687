"""A metric as a function of labels and predictions, which is how scikit-learn takes one."""

from typing import Any

import numpy as np

from karmic_sim.errors import DataError


class LabelScore:
    """The function inside `Metric.scorer`."""

    def __init__(self, metric: Any) -> None:
        self.metric, self.__name__ = metric, metric.name

    def __call__(
        self, y_true: Any, y_pred: Any, *, pos_label: Any = 1, sample_weight: Any = None
    ) -> float:
        truth, called = np.ravel(y_true), np.ravel(y_pred)
        is_positive, is_called = truth == pos_label, called == pos_label
        others = np.concatenate([truth[~is_positive], called[~is_called]])
        if (others != others[:1]).any():
            labels = sorted({*truth.tolist(), *called.tolist()}, key=str)
            raise DataError(
                f"{self.__name__} needs two classes of which one is pos_label={pos_label!r}, and "
                f"the labels are {labels[:10]}. Name the positive one: scorer(pos_label=...)."
            )
        tn, fp, fn, tp = counts = np.bincount(2 * is_positive + is_called, sample_weight, 4)
        return float(self.metric(tuple(np.array([tp, fp, fn, tn]) / counts.sum())))
