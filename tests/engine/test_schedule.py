import heapq
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from karmic_sim.engine import schedule as scheduling
from karmic_sim.engine.schedule import Schedule


def test_batches_cover_exactly_what_is_missing():
    rng = np.random.default_rng(0)
    masks = [rng.random((11, 40)) < share for share in (0, 0.02, 0.5, 1)]
    schedule = Schedule([SimpleNamespace(n=10)] * len(masks), masks)
    covered = np.zeros(np.shape(masks), dtype=int)
    while batch := schedule.take(1, idle=True):
        request = batch.request()
        covered[request.job][np.ix_(request.cells, list(request.seeds))] += 1
        schedule.finish(batch, 0.1 * len(request.seeds))
    assert (covered == np.array(masks)).all() and schedule.left == 0


@pytest.mark.parametrize("threads, seeds", [(2, 300), (50, 5_000), (500, 100_000)])
def test_on_a_simulated_clock_batches_are_few_and_workers_finish_together(
    threads, seeds, monkeypatch
):
    now = 0.0
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: now))
    costs = {2**k: 2**k * 1e-6 for k in range(8, 18)}
    jobs = [SimpleNamespace(n=n) for n in costs]
    schedule = Schedule(jobs, [np.ones((2, seeds), dtype=bool)] * len(jobs))
    ideal = sum(costs.values()) * seeds / threads
    running, count, estimate = [], itertools.count(), None
    while schedule.left:
        while len(running) < threads and (batch := schedule.take(threads, idle=not running)):
            seconds = costs[jobs[batch.job].n] * len(batch.seeds)
            heapq.heappush(running, (now + seconds, next(count), batch, seconds))
        now, _, batch, seconds = heapq.heappop(running)
        schedule.finish(batch, seconds)
        if estimate is None and now > ideal / 2:
            estimate = now + schedule.work_left() / threads
    assert now < 1.02 * ideal
    assert estimate == pytest.approx(ideal, rel=0.1)
    assert next(count) < threads * (ideal + 25)


def test_the_first_estimate_does_not_multiply_what_is_done_once(monkeypatch):
    now = 0.0
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: now))
    jobs = [SimpleNamespace(n=2**k) for k in range(8, 17)] * 3
    schedule = Schedule(jobs, [np.ones((2, 1000), dtype=bool)] * len(jobs))
    warm, estimates = set(), []
    while batch := schedule.take(1, idle=True):
        law = batch.job // 9
        seconds = (5e-3 + 2e-7 * jobs[batch.job].n) * len(batch.seeds) + (law not in warm)
        warm.add(law)
        now += seconds
        schedule.finish(batch, seconds)
        if (left := schedule.outlook(1).seconds) is not None:
            estimates.append((now, now + left))
    assert estimates[0][0] < now / 50
    assert [total for _, total in estimates] == pytest.approx([now] * len(estimates), rel=0.25)
