"""The program of a process that computes batches for its parent. See `supervisor`."""

from __future__ import annotations

import ctypes
import mmap
import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from karmic_sim.engine.messages import Done, Reply, cannot_run

STEPS = 2**31
"""The position is seed · STEPS + step: one word, so that the parent never reads half of it."""
BETWEEN_STEPS = -1
_PR_SET_PDEATHSIG = 1


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8, "little"))
    stream.write(message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes | None:
    """The next message, or None once the other side is gone."""
    header = stream.read(8)
    if len(header) < 8:
        return None
    message = stream.read(size := int.from_bytes(header, "little"))
    return message if len(message) == size else None


def main(name: str, position_file: str) -> None:
    if sys.platform == "linux":
        # Code stuck in C may hold the interpreter, so that `listen` could not end this process.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The user's code gets other streams, so that a print cannot corrupt the channel.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with Path(position_file).open("r+b") as file:
        position = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
    with suppress(OSError):
        Path(position_file).unlink()

    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        while (message := receive(requests)) is not None:
            inbox.put(message)
            del message
        os._exit(0)

    def watch(seed: int, step: int) -> None:
        position[0] = seed * STEPS + step

    threading.Thread(target=listen, daemon=True).start()
    jobs = None
    while True:
        reply: Reply
        try:
            if jobs is None:
                from karmic_sim.engine.packing import unpack

                jobs = unpack(inbox.get())
            request = pickle.loads(inbox.get())
            job = jobs[request.job]
            job.load_libraries()
            start = time.perf_counter()
            records = job.run(request.seeds, request.cells, watch)
            reply = Done(records, time.perf_counter() - start)
        except Exception as error:
            reply = cannot_run(name, error)
        except BaseException as error:
            # sys.exit in the user's code. An orderly exit would wait for the listening thread.
            code = getattr(error, "code", None)
            os._exit(code if isinstance(code, int) else 1)
        position[0] = BETWEEN_STEPS
        send(replies, pickle.dumps(reply))
