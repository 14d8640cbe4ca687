"""An axis's limits and ticks, chosen once so that no format has to lay the figure out again."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from karmic_sim.base.text import number, superscript

_HUGE = 1e100
"""An axis ends here, so that its arithmetic cannot overflow."""


@dataclass(frozen=True)
class Scale:
    log: bool
    limits: tuple[float, float]
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        """How far along the axis a value lies."""
        low, high, at = np.log([*self.limits, value]) if self.log else (*self.limits, value)
        return float((at - low) / (high - low))


def scale_for(values: np.ndarray, log: bool, most: int, margin: float = 0.06) -> Scale:
    """With at most about `most` ticks. The `margin` is a share of the range."""
    ends = np.clip([values.min(), values.max()], 1 / _HUGE if log else -_HUGE, _HUGE)
    low, high = np.log10(ends) if log else ends
    least = 0.1 if log else 1e-3 * max(abs(low), abs(high))
    least = least if least > 1 / _HUGE else 1.0
    room = max(margin * (high - low), (least - (high - low)) / 2)
    low, high = float(low - room), float(high + room)
    if not log:
        return Scale(False, (low, high), _even(low, high, most))
    limits, decades = (10**low, 10**high), range(math.ceil(low), math.floor(high) + 1)
    if len(decades) > 1 and high - low > 1.8:
        powers = decades[:: math.ceil(len(decades) / most)]
        plain = decades[0] >= -2 and decades[-1] <= 2
        ticks = {10.0**k: number(10.0**k) if plain else f"10{superscript(k)}" for k in powers}
        return Scale(True, limits, ticks)
    steps = (1, 2, 5) if high - low < 1.4 else (1, 3)
    candidates = (step * 10.0**k for k in range(math.floor(low), math.ceil(high)) for step in steps)
    ticks = {at: number(at) for at in candidates if limits[0] <= at <= limits[1]}
    return Scale(True, limits, ticks if len(ticks) > 2 else _even(*limits, most))


def _even(low: float, high: float, most: int) -> dict[float, str]:
    ticks = MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    return {
        float(at): number(0.0 if abs(at) < 1e-9 * (high - low) else at, 6)
        for at in ticks
        if low <= at <= high
    }
