"""Precision for the CPU time spent: efficiency is 1/(variance × CPU time).

python benchmarks/efficiency.py [--baseline CHECKOUT] [--seeds 20000] [--store FOLDER] [--turns 5]

The first table is for a study of 100 seeds: F1, a GLM with the default engine, and bisection. Its
time covers declaring, running and summarizing it. The variance of its mean is measured on studies
drawn from the pool of `adjusted_means`. The baseline is another checkout of the package, or else
this one with plain means. Each contender has a process, and is given the best of its turns.

The second table is for the job of `throughput`, beside its peers.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import throughput
from adjusted_means import arrays, row, simulated
from threadpoolctl import threadpool_limits

import karmic_sim as km
from karmic_sim.claims.view import cells
from karmic_sim.results.means import estimate

SIZES = (1024, 16384)
TIMER = """
import sys, time
import karmic_sim as km
for line in sys.stdin:
    alpha, n = line.split()
    start = time.process_time()
    km.summarize(km.Study(
        "job", distributions=[km.GaussianMargin(separation=2.0, prior=0.3, dim=5)],
        estimators=[km.GLM()], metrics=["f1"], alpha=[float(alpha)], n=[int(n)], seeds=100,
        split=0.5, threshold_rules=["bisection"], **dict.fromkeys(sys.argv[1:], True),
    ).run(workers=0))
    print(time.process_time() - start, flush=True)
"""


def timer(checkout, *options):
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", "-c", TIMER, *options]
    return subprocess.Popen(command, env=environment, **pipes)


def seconds(process, alpha, n):
    print(alpha, n, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def variances(cell, n, rng, studies=2000):
    """Of the plain and the adjusted mean of 100 seeds, over the square of the mean."""
    at = cell.sizes.tolist().index(n)
    values, controls = arrays(cell)
    picked = at, rng.integers(values.shape[1], size=(studies, 100))
    adjusted = estimate(values[picked], [control[picked] for control in controls]).mean
    return np.array([values[at].var() / 100, adjusted.var()]) / adjusted.mean() ** 2


def against_the_baseline(pool, baseline, turns):
    here, rng, relative = Path(km.__file__).parents[1], np.random.default_rng(0), {}
    row("α", "n", "baseline, ms", "adjusted, ms", "variance over the adjusted", "efficiency")
    with timer(baseline or here) as before, timer(here, "variance_reduction") as after:
        for cell in cells(pool, "excess", ["bisection"]):
            for n in SIZES:
                alpha = cell.labels["alpha"]
                times = [[seconds(it, alpha, n) for it in (before, after)] for _ in range(turns)]
                old, new = np.min(times, axis=0)
                plain, relative[alpha, n] = variances(cell, n, rng)
                gain = plain / relative[alpha, n]
                figures = (1000 * old, 1000 * new, gain, gain * old / new)
                row(f"{alpha:g}", f"{n:,}", *(f"{figure:,.1f}" for figure in figures))
    return relative


def job(n, count, **options):
    declared = {"distributions": [throughput.LAW], "metrics": throughput.METRICS, "n": n}
    options = {"split": 0.5, "threshold_rules": "bisection"} | options
    study = km.Study("job", **declared, estimators=[km.GLM()], seeds=count, **options)
    return km.summarize(study.run(workers=0)).iloc[0]


def against_the_peers(relative, turns):
    """The peers take the best cut. SimDesign's excess is exact, and varies as that rule's."""
    row("n", "contender", "ms a replication", "relative variance", "seconds for an error of 1%")
    for n in SIZES:
        cut, usual = job(n, 1000, threshold_rules="empirical"), throughput.usual_excesses(n, 200)
        of_the_cut = (cut["sd"] / cut["mean"]) ** 2
        # The test set hides so small a mean, so the script's variance is set against the true one.
        contenders = {
            "bisection, adjusted": (partial(job, variance_reduction=True), 100 * relative[1, n]),
            "best cut, plain": (partial(job, threshold_rules="empirical"), of_the_cut),
            "usual script": (throughput.usual_script, usual.var(ddof=1) / cut["mean"] ** 2),
        }
        timers = {name: partial(throughput.timed, run) for name, (run, _) in contenders.items()}
        spreads = {name: variance for name, (_, variance) in contenders.items()}
        if shutil.which("Rscript"):
            timers["SimDesign"], spreads["SimDesign"] = throughput.simdesign, of_the_cut
        best = dict.fromkeys(timers, np.inf)
        for name in [*timers] * turns:
            count = 20 if name == "usual script" else 100 if n > 10_000 else 500
            best[name] = min(best[name], timers[name](n, count)[0])
        for name, each in best.items():
            needed = each * spreads[name] / 0.01**2
            row(f"{n:,}", name, f"{1000 * each:.2f}", f"{spreads[name]:.3g}", f"{needed:,.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--seeds", type=int, default=20_000)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    pool = simulated("margin", given.seeds, 1, given.store)
    relative = against_the_baseline(pool, given.baseline, given.turns)
    print()
    against_the_peers(relative, given.turns)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
