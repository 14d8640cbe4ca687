"""Two workers against one, and how many workers one driver can feed.

python benchmarks/scaling.py [--trial]

The second part runs a job that costs nothing, in batches of two sizes, with the store on and the
scheduler in a process of its own. That gives the CPU time of the scheduler and of the driver for a
batch and for a result. The number of workers is an extrapolation from those: the most for which
neither would be busy more than 80% of the time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import xarray as xr

import karmic_sim as km
from karmic_sim.engine import schedule as planning
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import RunOptions
from karmic_sim.engine.run import Run
from karmic_sim.results.records import Records

METRICS = ["f1", "g_mean", "balanced_accuracy", "mcc"]
BUSY = 0.8


def seconds_for(seeds, *, n, engine, workers):
    study = km.Study(
        name="scaling",
        distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
        estimators=[km.GLM("y ~ .", engine=engine)],
        split=0.5,
        threshold_rules=["bisection"],
        metrics=METRICS,
        n=[n],
        seeds=seeds,
    )
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        study.run(workers=workers, store=store, progress=False)
        return time.perf_counter() - start


def replications_a_second(n, engine):
    seconds_for(5, n=n, engine=engine, workers=0)
    few, many = (seconds_for(seeds, n=n, engine=engine, workers=0) for seeds in (5, 2005))
    return 2000 / (many - few)


def two_against_one(rate, seconds):
    seeds = round(rate * seconds)
    times = {k: seconds_for(seeds, n=16_384, engine="statsmodels", workers=k) for k in (1, 2)}
    print(f"{seeds:,} replications at n = 16,384, with the store on and the start-up counted.\n")
    print("| workers | seconds | replications a second | against one |\n|---|---|---|---|")
    for k, taken in times.items():
        print(f"| {k} | {taken:.1f} | {seeds / taken:,.0f} | {times[1] / taken:.2f} |")


class FreeJob:
    keys = tuple(f"{cell:032x}" for cell in range(len(METRICS)))
    n = 1
    steps = (tuple(range(len(METRICS))),)

    def describe(self, cell):
        return f"cell {cell}"

    def load_libraries(self):
        pass

    def run(self, seeds, cells, watch=None):
        outcomes = Records.not_run(len(cells), len(seeds))
        outcomes.values[:] = np.random.default_rng(seeds[0]).random(outcomes.values.shape)
        outcomes.status[:] = 0
        return outcomes


@contextmanager
def separate_cluster(folder, workers):
    """A scheduler's process and its scheduler file, with workers."""
    file = Path(folder) / "scheduler.json"
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    common += ["--scheduler-file", str(file)]
    commands = [["distributed.cli.dask_scheduler", "--port=0"]]
    commands += [["distributed.cli.dask_worker", "--no-nanny", "--nthreads=1"]] * workers
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", *command, *common],
            cwd=tempfile.mkdtemp(dir=folder),
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        yield psutil.Process(processes[0].pid), file
    finally:
        for process in processes:
            process.kill()
            process.wait()


def cpu_per_batch(client, scheduler, batches, results_each):
    """Seconds of the scheduler and of the driver."""
    job = FreeJob()
    layout = xr.Dataset(
        {
            "excess": ("metric", np.arange(len(METRICS)), {"column": 0}),
            "cell_key": ("cell", list(job.keys)),
        },
        {"seed": np.arange(batches * results_each // len(METRICS))},
    )

    def used():
        return np.array([sum(scheduler.cpu_times()[:2]), time.process_time()])

    with (
        tempfile.TemporaryDirectory() as store,
        mock.patch.object(planning, "MOST_RESULTS", results_each),
    ):
        before = used()
        options = RunOptions(client=client, progress=False)
        with Computer(options) as computer, Run(store, computer) as run:
            run.results([job], layout, {})
        return (used() - before) / batches


def workers_fed(per_batch, per_result, rate):
    def load(workers):
        results = workers * rate * len(METRICS)
        length = max(planning.BATCH_SECONDS, planning.SECONDS_PER_THREAD * workers)
        batches = max(workers / length, results / planning.MOST_RESULTS)
        return max(batches * per_batch + results * per_result)

    return max((workers for workers in range(1, 10_001) if load(workers) <= BUSY), default=0)


def feeding(rates, batches):
    small, large = len(METRICS), 20_000
    with (
        tempfile.TemporaryDirectory() as folder,
        separate_cluster(folder, 1) as (scheduler, file),
        cluster_client(RunOptions(scheduler_file=file)) as client,
    ):
        cpu_per_batch(client, scheduler, 20, small)
        per_batch = cpu_per_batch(client, scheduler, batches, small)
        with_results = cpu_per_batch(client, scheduler, batches // 5, large)
    per_result = (with_results - per_batch) / (large - small)
    print("\n| CPU time | a batch | each result in it |\n|---|---|---|")
    for at, name in enumerate(("scheduler", "driver")):
        print(f"| {name} | {per_batch[at] * 1e3:.1f} ms | {per_result[at] * 1e6:.2f} µs |")
    print("\n| job | replications a second on a worker | workers fed |\n|---|---|---|")
    for (n, engine), rate in rates.items():
        fed = workers_fed(per_batch, per_result, rate)
        print(f"| n = {n:,}, {engine} | {rate:,.0f} | {fed:,} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true", help="a run of seconds, not of a minute")
    trial = parser.parse_args().trial
    jobs = [(n, engine) for engine in ("statsmodels", "newton") for n in (16_384, 1_024)]
    rates = {job: replications_a_second(*job) for job in jobs[: 1 if trial else None]}
    two_against_one(rates[jobs[0]], 3 if trial else 60)
    feeding(rates, 300 if trial else 3_000)


if __name__ == "__main__":
    main()
