"""What passes between the driver and the processes that compute."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from karmic_sim.base.errors import KarmicError, RunError

if TYPE_CHECKING:
    from karmic_sim.results.records import Records


class Request(NamedTuple):
    job: int
    seeds: Sequence[int]
    cells: Sequence[int]


class Done(NamedTuple):
    records: Records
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


class StudyWanted(NamedTuple):
    """The study is too large to come with each batch, and this worker does not have it yet."""

    worker: str


Reply = Done | Stopped | Lost | RunError
"""An error says that the study cannot run there at all."""


def cannot_run(place: str, error: Exception) -> RunError:
    if isinstance(error, KarmicError):
        return RunError(f"{place} cannot run the study: {error}")
    trace = "".join(traceback.format_exception(error))
    return RunError(f"{place} cannot run the study:\n\n{trace}")


class Job(Protocol):
    """Cells that share a sample, as the engine sees them. It can be pickled with cloudpickle.

    A cell's value at a seed does not depend on which other cells or seeds run with it.
    """

    @property
    def keys(self) -> tuple[str, ...]:
        """One key a cell: 32 hexadecimal digits, unique over the jobs of a study."""

    @property
    def n(self) -> int:
        """The sample size, a first guess at the cost."""

    @property
    def steps(self) -> tuple[tuple[int, ...], ...]:
        """For each step of a replication (the draw, a fit, a cell), the cells that need it."""

    def describe(self, cell: int) -> str:
        """The cell's coordinates, for a message."""

    def leeway(self, cell: int, values: Sequence[float]) -> float:
        """How far from these values of a cell another method of integration may come out."""

    def load_libraries(self) -> None:
        """Do the slow imports that `run` would otherwise do in its first replication."""

    def run(
        self, seeds: Sequence[int], cells: Sequence[int], watch: Callable[[int, int], None] = ...
    ) -> Records:
        """Compute `cells` at `seeds`, calling `watch(seed, step)` before each step.

        Exceptions and warnings are recorded in the records. It changes process-wide state while
        it runs (the warning filters, the global seeds), so one process runs one at a time.
        """
