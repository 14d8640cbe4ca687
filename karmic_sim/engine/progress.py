"""The progress bar; or, in a log file, a line now and then."""

from __future__ import annotations

import shutil
import sys
import time
from typing import Any

_FIRST_LINE, _LONGEST_GAP = 5.0, 300.0


class Progress:
    """The schedule gives the time left. A bar would take all results to cost the same."""

    def __init__(self, name: str, total: int, stored: int, shown: bool | None) -> None:
        self.name, self.total, self.stored = name, total, stored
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
                total=total,
                initial=stored,
                ncols=size.columns - 1,
                nrows=size.lines,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}{postfix}]",
            )
        elif self._lines:
            self._print(f"{total - stored:,} results to compute, {stored:,} already stored")

    def update(self, left: int, failed: int, seconds_left: float | None, threads: int) -> None:
        now = time.monotonic()
        elapsed = now - self._start
        gap = 0.1 if self._bar is not None else min(_FIRST_LINE + elapsed / 4, _LONGEST_GAP)
        if (self._bar is None and not self._lines) or (left and now - self._last < gap):
            return
        from tqdm import tqdm

        self._last = now
        notes = [f"{failed:,} failed"] if failed else []
        if left and not threads:
            notes.insert(0, "waiting for workers")
        elif left and seconds_left is not None:
            notes.insert(0, f"{tqdm.format_interval(seconds_left)} left")
        if self._bar is not None:
            self._bar.n = self.total - left
            self._bar.set_postfix_str(", ".join(notes))
        else:
            count = f"{self.total - left:,}/{self.total:,} after {tqdm.format_interval(elapsed)}"
            self._print(", ".join([count, *notes]))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _print(self, text: str) -> None:
        print(f"{self.name}: {text}", file=sys.stderr, flush=True)
