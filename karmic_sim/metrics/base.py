"""What every metric offers: G, its gradient, and the sign of H that bisection follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from karmic_sim.base.items import Item
from karmic_sim.base.text import Words, literal
from karmic_sim.metrics.scoring import LabelScore

Confusion = tuple[Any, Any, Any, Any]
"""The shares (TP, FP, FN, TN), which sum to 1: floats, or arrays that broadcast."""

_ROUNDING = 1e-12
_COIN = 1e-30


class Metric(Item, ABC):
    """A function G of the confusion matrix, larger being better.

    Where the formula reads 0/0, the value is its limit as a vanishing share of the predictions
    is left to a coin. So MCC is 0 when a predicted class is empty. The gradient is not finite
    there.
    """

    has_gradient: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str:
        """The default label."""

    @abstractmethod
    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        """The bare formula, on floats or arrays."""

    @abstractmethod
    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        """The four partial derivatives of the formula, on floats or arrays."""

    def describe(self) -> str:
        return self.name

    @property
    def definition(self) -> str:
        """The formula for a reader, as plain text; empty for a user's function."""
        return ""

    def words(self, varied: Collection[str]) -> Words:
        return Words(literal(self.definition))

    def __call__(self, confusion: Any, *rest: Any) -> Any:
        """The value at the tuple (tp, fp, fn, tn), or at those four arguments."""
        tp, fp, fn, tn = confusion = (confusion, *rest) if rest else confusion
        if type(tp) is type(fp) is type(fn) is type(tn) is float:
            try:
                plain = self.value(tp, fp, fn, tn)
                if plain == plain:
                    return plain
            except ArithmeticError:
                pass
        tp, fp, fn, tn = as_arrays(confusion)
        with np.errstate(all="ignore"):
            value = self.value(tp, fp, fn, tn)
            if np.isnan(value).any():
                positive, negative = _COIN * (tp + fn + _COIN), _COIN * (fp + tn + _COIN)
                limit = self.value(tp + positive, fp + negative, fn + positive, tn + negative)
                value = np.where(np.isnan(value), limit, value)
        return np.asarray(value)[()]

    def gradient(self, confusion: Confusion) -> np.ndarray:
        """∇G, with the four partial derivatives along the first axis."""
        shares = as_arrays(confusion)
        with np.errstate(all="ignore"):
            return np.array(np.broadcast_arrays(*self.partials(*shares), shares[0])[:4])

    def karmic_constant(self, confusion: Confusion) -> Any:
        """C_G = ∇G·(1, −1, −1, 1), the gain from correcting one error of each kind."""
        d_tp, d_fp, d_fn, d_tn = self.gradient(confusion)
        with np.errstate(invalid="ignore"):
            return (d_tp - d_fn) + (d_tn - d_fp)

    def slope(self, threshold: Any, confusion: Confusion) -> Any:
        """H = ∇G·(−δ, δ−1, δ, 1−δ), the derivative of the utility in δ over the density of η."""
        d_tp, d_fp, d_fn, d_tn = self.gradient(confusion)
        with np.errstate(invalid="ignore"):
            return (1 - threshold) * (d_tn - d_fp) - threshold * (d_tp - d_fn)

    def direction(self, threshold: float, confusion: Confusion) -> int:
        """1 if the threshold should rise, −1 if it should fall, 0 if the rule is perfect."""
        tp, fp, fn, tn = confusion
        try:
            d_tp, d_fp, d_fn, d_tn = self.partials(tp, fp, fn, tn)
            gain, loss = (1 - threshold) * (d_tn - d_fp), threshold * (d_tp - d_fn)
            size = abs(gain) + abs(loss)
            if 0 < size < math.inf:
                return 1 if gain - loss >= -_ROUNDING * size else -1
        except ArithmeticError:
            pass
        if tp == 0:
            return -1
        if tn == 0:
            return 1
        if fp == 0 and fn == 0:
            return 0
        return 1 if fp >= fn else -1

    def scorer(self, pos_label: Any = None) -> Any:
        """The metric as `scoring=` for scikit-learn, which must be installed.

        `pos_label` is the positive class. Numbers, bools and pairs such as yes/no need none.
        """
        from sklearn.metrics import make_scorer

        return make_scorer(LabelScore(self, self.name), pos_label=pos_label)

    @cached_property
    def needs_both_predictions(self) -> bool:
        """Whether the metric, like MCC, is singular just where a predicted class is empty."""
        empty, all_wrong = (0.0, 0.0, 0.3, 0.7), (0.0, 0.1, 0.3, 0.6)
        smooth = [0 < np.abs(self.gradient(at)).sum() < math.inf for at in (empty, all_wrong)]
        return smooth == [False, True]


def as_arrays(confusion: Confusion) -> tuple[np.ndarray, ...]:
    return np.broadcast_arrays(*(np.asarray(share, dtype=float) for share in confusion))
