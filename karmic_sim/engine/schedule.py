"""What is left to compute, cut into batches by its measured cost."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from karmic_sim.engine.messages import Job, Request, Stopped

BATCH_SECONDS = 1.0
"""Hundreds of times what a task costs Dask, and little to lose."""
SECONDS_PER_THREAD = 0.02
"""Batches lengthen on a large cluster, so that the driver gets at most 50 a second."""
SHORTEST_BATCH = 0.05
MOST_RESULTS = 100_000
_CRASHES = 3


@dataclass(frozen=True, eq=False)
class Batch:
    """Some cells of a job at some seeds."""

    job: int
    cells: tuple[int, ...]
    seeds: np.ndarray
    group: int
    """Batches cut from one piece of work share an estimate of their cost."""
    crashes: tuple[int, ...] = ()
    """The steps in which this replication has crashed."""
    alone: bool = False
    """To be run with nothing else in flight, because it is suspected of killing workers."""

    @property
    def size(self) -> int:
        return len(self.cells) * len(self.seeds)

    def request(self) -> Request:
        first, last = int(self.seeds[0]), int(self.seeds[-1])
        unbroken = last - first + 1 == len(self.seeds)
        seeds = range(first, last + 1) if unbroken else self.seeds.tolist()
        return Request(self.job, seeds, self.cells)


class Schedule:
    """First a little of each job, which measures it; then the slow ones; then the rest in order."""

    def __init__(self, jobs: Sequence[Job], missing: Sequence[np.ndarray]) -> None:
        """`missing` has, for each job, a mask by cell and seed."""
        self.jobs = jobs
        self._untried: deque[Batch] = deque()
        for job, mask in enumerate(missing):
            for cells, seeds in _rectangles(mask):
                self._untried.append(Batch(job, cells, seeds, group=len(self._untried)))
        self.needed = {work.job: jobs[work.job] for work in self._untried}
        self._queue: list[tuple[float, int, int, Batch]] = []
        self._suspects: list[Batch] = []
        self._tickets = itertools.count()
        self._ranked = False
        self._n = np.array([jobs[work.job].n for work in self._untried], dtype=float)
        self._left = np.array([work.size for work in self._untried], dtype=float)
        self._seconds = np.zeros(len(self._left))
        self._timed = np.zeros(len(self._left))
        self._alike: dict[tuple[float, int], float] = {}
        self._estimate: tuple[float, float | None] = (-np.inf, None)
        self.left = int(self._left.sum())

    def take(self, threads: int, *, idle: bool) -> Batch | None:
        """The next batch, if any can start. `idle` says that none is in flight."""
        if self._suspects:
            return self._suspects.pop() if idle else None
        if not self._untried and not self._queue:
            return None
        work = self._untried.popleft() if self._untried else heapq.heappop(self._queue)[-1]
        seconds = max(BATCH_SECONDS, SECONDS_PER_THREAD * threads)
        if threads > 1 and (left := self.work_left()) is not None:
            # The time left counts a running batch whole, so a long one must be a small part of it.
            seconds = max(BATCH_SECONDS, min(seconds, left / (8 * threads)))
            # Batches shrink towards the end, so that all the workers finish together.
            seconds = max(SHORTEST_BATCH, min(seconds, left / (4 * threads)))
        # The cost of another job of the same shape is a guess, to be relied on less.
        cost = self._cost(work) or 4 * self._alike.get(self._shape(work), np.inf)
        count = max(1, int(min(seconds / cost, MOST_RESULTS / len(work.cells))))
        self.put(replace(work, seeds=work.seeds[count:]))
        return replace(work, seeds=work.seeds[:count])

    def put(self, work: Batch) -> None:
        if work.size and work.alone:
            self._suspects.append(work)
        elif work.size:
            cost = self._cost(work)
            # Work that is being timed waits, since it could only be cut into single seeds.
            rank = 1.0 if not cost else -cost if cost > BATCH_SECONDS else 0.0
            heapq.heappush(self._queue, (rank, work.group, next(self._tickets), work))

    def finish(self, batch: Batch, seconds: float | None = None) -> None:
        self.left -= batch.size
        self._left[batch.group] -= batch.size
        if seconds is not None:
            # The past counts for half, because a first batch also pays for what is done once.
            self._seconds[batch.group] = self._seconds[batch.group] / 2 + max(seconds, 1e-6)
            self._timed[batch.group] = self._timed[batch.group] / 2 + batch.size
            self._alike[self._shape(batch)] = self._cost(batch)
            self._rerank_once()

    def _rerank_once(self) -> None:
        """When the last job has been timed, the slow ones move to the front."""
        if not self._ranked and self._timed.all():
            self._ranked = True
            waiting, self._queue = self._queue, []
            for *_, work in waiting:
                self.put(work)

    def stopped(self, batch: Batch, stop: Stopped) -> Batch | None:
        """Queue again what a crash or a time-out took with it, and return the part to blame."""
        at = batch.seeds == stop.seed
        self.put(replace(batch, seeds=batch.seeds[batch.seeds < stop.seed]))
        self.put(replace(batch, seeds=batch.seeds[batch.seeds > stop.seed]))
        one = replace(batch, seeds=batch.seeds[at])
        # A process can be killed from outside, so a crash counts only when it recurs.
        if not (stop.timed_out or stop.step in one.crashes or len(one.crashes) >= _CRASHES):
            self._untried.appendleft(replace(one, crashes=(*one.crashes, stop.step)))
            return None
        needing = set(self.jobs[batch.job].steps[stop.step]) & set(one.cells) or set(one.cells)
        spared = tuple(cell for cell in one.cells if cell not in needing)
        if spared:
            self._untried.appendleft(replace(one, cells=spared, crashes=()))
        return replace(one, cells=tuple(sorted(needing)))

    def workers_died(self, batch: Batch) -> Batch | None:
        """Narrow down which part, if any, kills whole workers; return it once that is certain."""
        if batch.alone:
            return batch
        if len(batch.seeds) > 1:
            for seeds in np.array_split(batch.seeds, 16):
                self.put(replace(batch, seeds=seeds))
        else:
            for cell in batch.cells:
                self.put(replace(batch, cells=(cell,), alone=True))
        return None

    def work_left(self) -> float | None:
        """Seconds on one thread, or None until something has been timed."""
        when, estimate = self._estimate
        if time.monotonic() - when > 0.1 and (timed := self._timed > 0).any():
            n, known = self._n[timed], self._seconds[timed] / self._timed[timed]
            order = np.argsort(n)
            cost = np.interp(self._n, n[order], known[order]) * np.maximum(1, self._n / n.max())
            cost[timed] = known
            estimate = float((cost * self._left).sum())
            self._estimate = time.monotonic(), estimate
        return estimate

    def _cost(self, work: Batch) -> float:
        """Seconds a seed, or 0 if not yet known."""
        timed = self._timed[work.group]
        return float(self._seconds[work.group] / timed * len(work.cells)) if timed else 0.0

    def _shape(self, work: Batch) -> tuple[float, int]:
        return self._n[work.group], len(work.cells)


def _rectangles(mask: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Group the seeds by which cells they lack."""
    cells, seeds = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(seeds):
        return
    if np.count_nonzero(mask) == len(cells) * len(seeds):
        yield tuple(cells.tolist()), seeds
        return
    packed = np.ascontiguousarray(np.packbits(mask[:, seeds], axis=0).T)
    pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    order = np.argsort(pattern, kind="stable")
    for group in np.split(seeds[order], np.flatnonzero(np.diff(pattern[order])) + 1):
        yield tuple(np.flatnonzero(mask[:, group[0]]).tolist()), group
