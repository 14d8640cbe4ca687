"""What goes wrong in replications, recorded as the status of their cells."""

import platform
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

import numpy as np

from karmic_sim.base.errors import OneClassError, SeparationWarning
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.results.records import MESSAGE_LENGTH, Records, Status
from karmic_sim.results.shapes import NewShapes

MOST_WARNINGS = 5
"""The warnings that one result's message shows. The others are counted."""


class Log:
    """Runs steps, and turns their exceptions and warnings into the status of their cells."""

    def __init__(self, records: Records, caught: list[warnings.WarningMessage]) -> None:
        records.status[:] = Status.CLEAN
        self.records = records
        self.column = 0
        self._caught = caught
        self._warned: dict[tuple[int, int], tuple[str, ...]] = {}

    def attempt(self, rows: Any, step: Callable[..., Any], *arguments: Any, about: str = "") -> Any:
        """The step's result, or None if it raised."""
        try:
            result = step(*arguments)
        except NewShapes as new:
            self.records.new_shapes |= new.found
            self._record(rows, Status.EXCEPTION, f"{about}it gives other numbers than before")
        except OneClassError as error:
            self._record(rows, Status.ONE_CLASS, f"{about}{error}")
        except (Exception, SystemExit) as error:
            self.records.traceback = self.records.traceback or traceback.format_exc()
            self._record(rows, Status.EXCEPTION, f"{about}{type(error).__name__}: {error}")
        else:
            if self._caught:
                texts = (f"{about}{one.category.__name__}: {one.message}" for one in self._caught)
                separated = any(one.category is SeparationWarning for one in self._caught)
                self._add_warnings(rows, list(dict.fromkeys(texts)), separated)
            return result
        return None

    def _add_warnings(self, rows: Any, texts: list[str], separated: bool) -> None:
        """Add warnings to those of the replication's earlier steps."""
        for row in np.arange(len(self.records.status))[rows].reshape(-1).tolist():
            earlier = self._warned.get((row, self.column), ())
            every = self._warned[row, self.column] = tuple(dict.fromkeys([*earlier, *texts]))
            was_separated = self.records.status[row, self.column] == Status.SEPARATED
            status = Status.SEPARATED if separated or was_separated else Status.WARNED
            self._record(row, status, _in_one_message(every))

    def _record(self, rows: Any, status: Status, message: str) -> None:
        self._caught.clear()
        self.records.status[rows, self.column] = status
        self.records.message[rows, self.column] = self.records.code(message)


def _in_one_message(texts: tuple[str, ...]) -> str:
    """The longest are cut short, so that none crowds out another."""
    shown = texts[:MOST_WARNINGS]
    rest = [f"and {len(texts) - len(shown)} more"] if len(texts) > len(shown) else []
    room = MESSAGE_LENGTH - len(" | ".join([""] * len(shown) + rest))
    widths = {}
    for done, text in enumerate(sorted(shown, key=len)):
        widths[text] = min(len(text), room // (len(shown) - done))
        room -= widths[text]
    return " | ".join([text[: widths[text]] for text in shown] + rest)


class _Forgiving:
    """A stream whose troubles, such as a closed pipe, are no fault of the code that prints."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError):
            self._stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        with suppress(OSError, ValueError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def recording(cells: int, seeds: int) -> Iterator[Log]:
    """The log of a batch, which gets every warning that is given meanwhile."""
    with (
        warnings.catch_warnings(record=True) as caught,
        keeping_separated(),
        redirect_stdout(sys.stdout and _Forgiving(sys.stdout)),
        redirect_stderr(sys.stderr and _Forgiving(sys.stderr)),
    ):
        warnings.simplefilter("always")
        # These two depend on the history of the process, not on the replication.
        warnings.simplefilter("ignore", ResourceWarning)
        warnings.simplefilter("ignore", ImportWarning)
        if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
            # Apple's BLAS raises floating-point flags on products that are sound.
            warnings.filterwarnings("ignore", ".* encountered in matmul", RuntimeWarning)
        yield Log(Records.not_run(cells, seeds), caught)
