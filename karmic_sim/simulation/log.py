"""What goes wrong in replications, recorded as the status of their cells."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from karmic_sim.errors import OneClassError, SeparationError
from karmic_sim.results.outcomes import Outcomes, Status


class Log:
    """Runs steps, and turns their exceptions and warnings into the status of their cells."""

    def __init__(self, outcomes: Outcomes, caught: list[warnings.WarningMessage]) -> None:
        outcomes.status[:] = Status.CLEAN
        self.outcomes = outcomes
        self.column = 0
        self._caught = caught

    def attempt(self, rows: Any, step: Callable[..., Any], *arguments: Any, about: str = "") -> Any:
        """The step's result, or None if it raised."""
        try:
            result = step(*arguments)
        except OneClassError as error:
            self._record(rows, Status.ONE_CLASS, f"{about}{error}")
        except SeparationError as error:
            self._record(rows, Status.SEPARATION, f"{about}{error}")
        except (Exception, SystemExit) as error:
            self.outcomes.traceback = self.outcomes.traceback or traceback.format_exc()
            self._record(rows, Status.EXCEPTION, f"{about}{type(error).__name__}: {error}")
        else:
            if self._caught:
                first = self._caught[0]
                self._record(
                    rows, Status.WARNED, f"{about}{first.category.__name__}: {first.message}"
                )
            return result
        return None

    def _record(self, rows: Any, status: Status, message: str) -> None:
        self._caught.clear()
        self.outcomes.status[rows, self.column] = status
        self.outcomes.message[rows, self.column] = self.outcomes.code(message)


@contextmanager
def recording(cells: int, seeds: int) -> Iterator[Log]:
    """The log of a batch, which gets every warning that is given meanwhile."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # These two depend on the history of the process, not on the replication.
        warnings.simplefilter("ignore", ResourceWarning)
        warnings.simplefilter("ignore", ImportWarning)
        yield Log(Outcomes.not_run(cells, seeds), caught)
