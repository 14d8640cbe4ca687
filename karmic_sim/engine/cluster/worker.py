"""What runs on a Dask worker: it hands each batch to a child process, kept for the whole run."""

from __future__ import annotations

import pickle
import signal
import threading
import time
from dataclasses import dataclass, field

from karmic_sim.engine.child.supervisor import Supervisor
from karmic_sim.engine.messages import StudyWanted

IDLE_SECONDS = 120
"""A driver that is killed cannot say so, and its processes must not stay for ever."""


@dataclass
class _Run:
    payload: bytes
    idle: list[tuple[Supervisor, float]] = field(default_factory=list)
    busy: int = 0
    over: bool = False


_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def dask_setup(worker: object) -> None:
    """Dask calls this in a local cluster's workers. Ctrl-C is for the driver, which closes them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def run_batch(token: str, time_limit: float | None, request: bytes, payload: bytes | None) -> bytes:
    """The pickled reply."""
    from distributed import get_worker

    worker = get_worker()
    name = f"worker {worker.address}"
    with _lock:
        if token not in _runs:
            if payload is None:
                return pickle.dumps(StudyWanted(worker.address))
            _runs[token] = _Run(payload)
            threading.Thread(target=_expire, args=(token,), daemon=True).start()
        run = _runs[token]
        supervisor = run.idle.pop()[0] if run.idle else Supervisor(run.payload, time_limit, name)
        run.busy += 1
    task = worker.state.tasks.get(worker.get_current_task())
    try:
        reply = supervisor.run(
            request, lambda: run.over or getattr(task, "state", "") == "cancelled"
        )
    finally:
        with _lock:
            run.busy -= 1
            run.idle.append((supervisor, time.monotonic()))
    return reply


def end_run(token: str) -> None:
    with _lock:
        if run := _runs.get(token):
            run.over = True


def _expire(token: str) -> None:
    run = _runs[token]
    while True:
        time.sleep(0.5)
        with _lock:
            # Supervisors are taken from the end, so the first has waited longest.
            while run.idle and (run.over or time.monotonic() - run.idle[0][1] > IDLE_SECONDS):
                run.idle.pop(0)[0].close()
            if not run.idle and not run.busy:
                del _runs[token]
                return
