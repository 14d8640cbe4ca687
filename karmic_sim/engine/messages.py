"""What passes between the driver and the processes that compute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from karmic_sim.results.outcomes import Outcomes


class Request(NamedTuple):
    job: int
    seeds: Sequence[int]
    cells: Sequence[int]


class Done(NamedTuple):
    outcomes: Outcomes
    seconds: float


class Stopped(NamedTuple):
    """The process died, or was ended for taking too long, in this step. The batch is lost."""

    seed: int
    step: int
    timed_out: bool
    message: str


class Lost(NamedTuple):
    """The cluster gave up on the batch; perhaps because workers died while they held it."""

    workers_died: bool


class Unfit(NamedTuple):
    """The study cannot run there at all."""

    message: str


class StudyWanted(NamedTuple):
    """The study is too large to come with each batch, and this worker does not have it yet."""

    worker: str


Reply = Done | Stopped | Lost | Unfit | StudyWanted
