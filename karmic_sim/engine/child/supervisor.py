"""Batches computed in a child interpreter, which may crash or hang without harm to its parent.

Before each step the child writes its seed and step to shared memory. So a crash or a hang, even
inside compiled code, is pinned on one step of one replication.
"""

from __future__ import annotations

import json
import mmap
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from karmic_sim.base.errors import RunError
from karmic_sim.engine.child.program import BETWEEN_STEPS, STEPS, receive, send
from karmic_sim.engine.messages import Lost, Stopped

# The number of threads changes the order of sums, and so the last bits of a result.
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "LOKY_MAX_CPU_COUNT",  # LightGBM asks joblib for the cores.
    ),
    "1",
)
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from karmic_sim.engine.child.program import main; main(*sys.argv[1:])"
)
_STARTS = 3


class Supervisor:
    """Runs the batches of one study, one at a time, and replaces its child when that dies."""

    def __init__(self, payload: bytes, time_limit: float | None, name: str) -> None:
        self.payload, self.time_limit, self.name = payload, time_limit, name
        self._child: _Child | None = None

    def run(self, request: bytes, unwanted: Callable[[], bool] = bool) -> bytes:
        """The pickled reply to a pickled request. It gives up once `unwanted()` is true."""
        for _ in range(_STARTS):
            if self._child is None:
                try:
                    self._child = _Child(self.name)
                except OSError as error:
                    return pickle.dumps(RunError(f"{self.name} cannot start a process: {error}."))
                self._child.send(self.payload)
            child = self._child
            child.send(request)
            reply = self._await(child, unwanted)
            if isinstance(reply, bytes):
                return reply
            self.close()
            if reply is not None:
                return pickle.dumps(reply)
            if child.process.returncode == -signal.SIGTERM:
                # A queue ends a job by this signal to all its processes. If this one's is on its
                # way, the step is not to blame and nothing must be reported.
                time.sleep(2)
            message = _cause_of_death(child.process.returncode)
            if (position := child.position[0]) != BETWEEN_STEPS:
                return pickle.dumps(Stopped(*divmod(position, STEPS), False, message))
        message = f"{self.name} cannot load the study: {message}, {_STARTS} times running."
        return pickle.dumps(RunError(message))

    def _await(self, child: _Child, unwanted: Callable[[], bool]) -> bytes | Stopped | Lost | None:
        """The reply, or None if the child died."""
        limit = self.time_limit or float("inf")
        pause = min(0.2, max(limit / 10, 0.002))
        last, spent = BETWEEN_STEPS, 0.0
        while True:
            start = time.monotonic()
            with suppress(queue.Empty):
                return child.replies.get(timeout=pause)
            if child.process.poll() is not None:
                return None
            if unwanted():
                return Lost(workers_died=False)
            position = child.position[0]
            # A long gap means that this process was suspended, which is not the step's fault.
            spent = spent + min(time.monotonic() - start, 1.0) if position == last else 0.0
            last = position
            if position != BETWEEN_STEPS and spent > limit:
                message = f"a step took longer than the time limit of {limit:g} s"
                return Stopped(*divmod(position, STEPS), True, message)

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.end()


class _Child:
    def __init__(self, name: str) -> None:
        self._name = name
        handle, file_name = tempfile.mkstemp(prefix="karmic-sim-")
        self._file = Path(file_name)
        with os.fdopen(handle, "r+b") as file:
            file.write(BETWEEN_STEPS.to_bytes(8, sys.byteorder, signed=True))
            file.flush()
            self.position = memoryview(mmap.mmap(handle, 8)).cast("q")
        self.replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        started: queue.SimpleQueue[subprocess.Popen[bytes] | OSError] = queue.SimpleQueue()
        threading.Thread(target=self._attend, args=(started,), daemon=True).start()
        if isinstance(process := started.get(), OSError):
            self._file.unlink()
            raise process
        self.process = process

    def _attend(self, started: queue.SimpleQueue[subprocess.Popen[bytes] | OSError]) -> None:
        """Start the child and read its replies. Linux ends it when this very thread ends."""
        path = json.dumps([str(entry) for entry in sys.path])
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _PROGRAM, self._name, str(self._file), path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_environment(),
                # Out of reach of Ctrl-C, which would otherwise look like a crash. The first is
                # for POSIX, and the second for Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            started.put(error)
            return
        started.put(process)
        assert process.stdout is not None
        with process.stdout as stream:
            while (reply := receive(stream)) is not None:
                self.replies.put(reply)
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=1)
        self.replies.put(None)

    def send(self, message: bytes) -> None:
        assert self.process.stdin is not None
        # If the child is dead, waiting for its reply finds that out.
        with suppress(OSError, ValueError):
            send(self.process.stdin, message)

    def end(self) -> None:
        if sys.platform != "win32":
            # With any processes that the user's code has started.
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()
        with suppress(OSError):
            self._file.unlink()


def _environment() -> dict[str, str]:
    # Dask's nannies make glibc return freed memory at once. A replication would then spend more
    # time on page faults than on its arithmetic.
    inherited = {
        name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"
    }
    return inherited | _ONE_THREAD


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"the process exited with code {code}"
    name = {number.value: number.name for number in signal.Signals}.get(-code, f"signal {-code}")
    hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
    return f"the process was killed by {name}{hint}"
