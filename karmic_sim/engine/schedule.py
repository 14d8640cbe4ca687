"""What is left to compute, cut into batches by its measured cost."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from karmic_sim.engine.messages import Job, Reply, Request, Stopped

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
    """Whether to run it with nothing else in flight, because it is suspected of killing workers."""

    @property
    def size(self) -> int:
        return len(self.cells) * len(self.seeds)

    def request(self) -> Request:
        first, last = int(self.seeds[0]), int(self.seeds[-1])
        unbroken = last - first + 1 == len(self.seeds)
        seeds = range(first, last + 1) if unbroken else self.seeds.tolist()
        return Request(self.job, seeds, self.cells)


Replies = list[tuple[Batch, Reply]]


class Outlook(NamedTuple):
    """What is left of a run, with the rounds that are likely to come."""

    results: int
    seconds: float | None
    """The time left, or None until it can be told without a guess."""
    is_bound: bool
    """Whether some cells count up to the cap, because their first round has not ended."""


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
        self._costs_known: tuple[float, np.ndarray | None] = (-np.inf, None)
        self.left = int(self._left.sum())

        # A job's first batch also pays for what is done once, so one more seed is timed after it.
        self._second_tries: dict[int, Batch] = {}
        self._is_cold = np.ones(len(self._left), dtype=bool)
        self._all_sizes_timed = False

        self._group_of = {work.job: work.group for work in self._untried}
        self._left_of = Counter({job: int(missing[job].sum()) for job in self.needed})
        self._finished: list[int] = []
        self._to_come = np.zeros(len(self._left))
        self._in_first_round = set(self.needed)

    def finished_jobs(self) -> list[int]:
        """The jobs that have run out of work since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def add(self, job: int, missing: np.ndarray) -> None:
        """Another round of a finished job, if its mask holds any."""
        self._in_first_round.discard(job)
        for cells, seeds in _rectangles(missing):
            work = Batch(job, cells, seeds, self._group_of[job])
            self.left += work.size
            self._left[work.group] += work.size
            self._left_of[job] += work.size
            self.put(work)

    def foresee(self, job: int, results: int) -> None:
        """Take note of how many results the job's later rounds are likely to add."""
        self._to_come[self._group_of[job]] = results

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
        rest = work.seeds[count:]
        if len(rest) and not self._timed[work.group] and work.group not in self._second_tries:
            self._second_tries[work.group], rest = replace(work, seeds=rest[:1]), rest[1:]
        self.put(replace(work, seeds=rest))
        return replace(work, seeds=work.seeds[:count])

    def put(self, work: Batch) -> None:
        if work.size and work.alone:
            self._suspects.append(work)
        elif work.size:
            cost = self._cost(work)
            # Work that is being timed waits, since it could only be cut into single seeds.
            rank = 1.0 if not cost else -cost if cost > BATCH_SECONDS else 0.0
            # First rounds go before later ones, since they tell how much is to come.
            rank = rank if work.job in self._in_first_round else 2.0
            heapq.heappush(self._queue, (rank, work.group, next(self._tickets), work))

    def finish(self, batch: Batch, seconds: float | None = None) -> None:
        self.left -= batch.size
        self._left[batch.group] -= batch.size
        self._left_of[batch.job] -= batch.size
        if not self._left_of[batch.job]:
            self._finished.append(batch.job)
        group, second_try = batch.group, self._second_tries.pop(batch.group, None)
        if second_try:
            self._untried.appendleft(second_try)
        if seconds is not None:
            past = 0.0 if self._is_cold[group] else 0.5
            self._seconds[group] = past * self._seconds[group] + max(seconds, 1e-6)
            self._timed[group] = past * self._timed[group] + batch.size
            self._is_cold[group] = second_try is not None and self._is_cold[group]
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
        """Seconds on one thread for the present rounds, or None until something has been timed."""
        costs = self._costs()
        return None if costs is None else float(costs @ self._left)

    def outlook(self, threads: int = 0) -> Outlook:
        """The time is held back until each size has been timed, as a guess can be hours out."""
        costs, seconds = self._costs(), None
        if costs is not None and threads and self._all_sizes_timed:
            seconds = float(costs @ (self._left + self._to_come)) / threads
        to_come = int(self._to_come.sum())
        return Outlook(self.left + to_come, seconds, bool(to_come and self._in_first_round))

    def _costs(self) -> np.ndarray | None:
        """Seconds a result, by group. That of a group which has not been timed goes by its n."""
        when, costs = self._costs_known
        if time.monotonic() - when > 0.1 and (timed := ~self._is_cold).any():
            n, known = self._n[timed], self._seconds[timed] / self._timed[timed]
            order = np.argsort(n)
            costs = np.interp(self._n, n[order], known[order]) * np.maximum(1, self._n / n.max())
            costs[timed] = known
            self._costs_known = time.monotonic(), costs
            self._all_sizes_timed = bool(np.isin(self._n[self._left > 0], n).all())
        return costs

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
