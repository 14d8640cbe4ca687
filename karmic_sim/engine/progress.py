"""The progress bar; or, in a log file, a line now and then."""

from __future__ import annotations

import shutil
import sys
import time
from typing import Any

from karmic_sim.engine.schedule import Outlook

_FIRST_LINE, _LONGEST_GAP = 5.0, 300.0


class Progress:
    """The schedule gives the time left. A bar would take all results to cost the same."""

    def __init__(self, name: str, stored: int, outlook: Outlook, shown: bool | None) -> None:
        self.name = name
        self._start = self._last = time.monotonic()
        self._bar: Any = None
        notebook = "ipykernel" in sys.modules
        live = notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._lines = bool(shown) and not live
        if live and shown is not False:
            from tqdm import tqdm

            # Left to itself, tqdm draws nothing on a terminal that reports no size.
            size = shutil.get_terminal_size()
            self._bar = tqdm(
                desc=name,
                total=stored + outlook.results,
                initial=stored,
                ncols=size.columns - 1,
                nrows=size.lines,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}{postfix}]",
            )
        elif self._lines:
            bound = "at most " if outlook.is_bound else ""
            self._print(f"{bound}{outlook.results:,} results to compute, {stored:,} already stored")

    def update(self, done: int, failed: int, outlook: Outlook, threads: int) -> None:
        now, left = time.monotonic(), outlook.results
        elapsed = now - self._start
        gap = 0.1 if self._bar is not None else min(_FIRST_LINE + elapsed / 4, _LONGEST_GAP)
        if (self._bar is None and not self._lines) or (left and now - self._last < gap):
            return
        from tqdm import tqdm

        self._last = now
        notes = [f"{failed:,} failed"] if failed else []
        if left and not threads:
            notes.insert(0, "waiting for workers")
        elif left and outlook.seconds is not None:
            bound = "at most " if outlook.is_bound else ""
            notes.insert(0, f"{bound}{tqdm.format_interval(outlook.seconds)} left")
        if self._bar is not None:
            self._bar.n, self._bar.total = done, done + left
            self._bar.set_postfix_str(", ".join(notes))
        else:
            count = f"{done:,}/{done + left:,} after {tqdm.format_interval(elapsed)}"
            self._print(", ".join([count, *notes]))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _print(self, text: str) -> None:
        print(f"{self.name}: {text}", file=sys.stderr, flush=True)
