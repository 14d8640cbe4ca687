"""The ways to declare a bandwidth, and the numbers that each gives on some data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.validation import number_between

NAMES = ("theory", "cv")


@dataclass(frozen=True)
class Theory:
    """What "theory" becomes once the smoothness that the estimator can use is known."""

    smoothness: float

    revision: ClassVar[int] = 1

    @property
    def default_scale(self) -> float:
        # At a cusp the rate's window is narrow, and half of it would hold too few rows.
        return 1.0 if self.smoothness <= 0.5 else 0.5

    def width(self, rows: int, dim: int) -> float:
        """The bandwidth at scale 1, which balances bias against variance."""
        return rows ** (-1 / (2 * self.smoothness + dim))


Bandwidth = float | Sequence[float] | Callable[[int], Any] | str | Theory | None


def checked_bandwidth(bandwidth: Any) -> Bandwidth:
    """The bandwidth, checked, in a form that compares by value."""
    if isinstance(bandwidth, str) and bandwidth not in NAMES:
        raise unknown("bandwidth", bandwidth, NAMES)
    if bandwidth is None or isinstance(bandwidth, str | Theory) or callable(bandwidth):
        return bandwidth
    return _positive("bandwidth", bandwidth)


def for_columns(bandwidth: Any, rows: int, columns: Sequence[str]) -> np.ndarray:
    """One number a column, from numbers or from a function of the number of rows."""
    if callable(bandwidth):
        bandwidth = _positive(f"bandwidth({rows})", bandwidth(rows))
    if isinstance(bandwidth, tuple) and len(bandwidth) != len(columns):
        raise SpecificationError(
            f"bandwidth has length {len(bandwidth)}, and the formula's columns are "
            f"{list(columns)}. Give one number, or one for each."
        )
    return np.full(len(columns), bandwidth)


def _positive(name: str, value: Any) -> float | tuple[float, ...]:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return number_between(name, value, 0)
    if not value:
        raise SpecificationError(f"{name} is empty. Give one number, or one for each column.")
    return tuple(number_between(name, item, 0) for item in value)
