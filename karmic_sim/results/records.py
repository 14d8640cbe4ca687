"""How replications ended, and their numbers.

A *cell* is one law, n, split, estimator and metric, with one threshold rule or one measure. A
*result* is one cell at one seed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

WIDTH = 4
"""Numbers per cell and seed: excess, utility, threshold and integration error for a rule.

A measure uses the first and leaves the others NaN.
"""

MESSAGE_LENGTH = 300


class Status(IntEnum):
    """How a replication ended. From NOT_RUN up, its values are NaN."""

    SEPARATED = -1
    """The classes were separated in the sample or in a fold, and the fit is kept."""
    CLEAN = 0
    WARNED = 1
    NOT_RUN = 2
    ONE_CLASS = 3
    SEPARATION = 4
    """Only in older stores, which have no value for a separated sample."""
    EXCEPTION = 5
    KILLED = 6
    TIMED_OUT = 7
    NOT_IN_DESIGN = 8
    """Such as a method crossed with a rule, or an excluded cell. It is never a failure."""

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


def is_lost(status: Any) -> Any:
    """Whether each result belongs to the design and has no value: it failed, or was not run."""
    return (status >= Status.NOT_RUN) & (status != Status.NOT_IN_DESIGN)


def is_outdated(status: np.ndarray, message: np.ndarray, texts: Iterable[str]) -> np.ndarray:
    """Whether each result is a failure that an older release stored, and that now has a value."""
    few_rows = np.array([" needs a row of each class in each fold" in text for text in texts])
    return (status == Status.SEPARATION) | ((status == Status.ONE_CLASS) & few_rows[message])


@dataclass
class Records:
    """Results by cell (axis 0) and seed (axis 1)."""

    values: np.ndarray
    """float64, with a last axis of length WIDTH."""
    status: np.ndarray
    """int8 codes of `Status`."""
    message: np.ndarray
    """int32 positions in `messages`; 0 is no message."""
    messages: dict[str, int] = field(default_factory=lambda: {"": 0})
    """Each distinct message and its code, in the order of the codes."""
    traceback: str = ""
    """That of the first exception, if any. It is shown, not stored."""
    new_shapes: set[Any] = field(default_factory=set)
    """What measures gave that has no cells; see `results.shapes`. Such a batch is not kept."""

    @classmethod
    def not_run(cls, cells: int, seeds: int) -> Records:
        return cls(
            values=np.full((cells, seeds, WIDTH), np.nan),
            status=np.full((cells, seeds), Status.NOT_RUN, dtype=np.int8),
            message=np.zeros((cells, seeds), dtype=np.int32),
        )

    def forget_outdated(self) -> None:
        outdated = is_outdated(self.status, self.message, self.messages)
        self.status[outdated], self.message[outdated] = Status.NOT_RUN, 0

    def code(self, message: str) -> int:
        """The code of a message, which is added if it is new."""
        return self.messages.setdefault(message[:MESSAGE_LENGTH], len(self.messages))
