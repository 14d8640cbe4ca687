"""The CPU time of a replication, for the work that most users bring.

python benchmarks/outcomes.py [--baseline CHECKOUT] [--turns 9] [--seconds 1] [JOB ...]

Each job is timed through `Study.run`, on one thread. A baseline is another checkout of the package,
which takes turns with this one. Times and ratios are medians over the turns. The R peer of the
first job runs when Rscript is on the PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import stats

import karmic_sim as km

OUTCOMES = ["auc", "brier", "calibration_slope", "calibration_intercept", "l1"]
GAUSSIAN = km.Gaussian(separation=2.0, prior=0.3, dim=5)
study = partial(km.Study, "job", seeds=2)


def of_outcomes(law):
    declare = partial(study, distributions=[law], n=[535], outcomes=OUTCOMES)
    try:
        return declare(estimators=[km.GLM()])
    except (TypeError, km.KarmicError):  # A baseline may need a metric, and a method for all rows.
        whole = km.TwoStep(km.GLM(), cv=2, threshold_rule=0.5)
        return declare(methods=[whole], metrics=["accuracy"])


def normal():
    return of_outcomes(km.FormulaLaw("y ~ .", [0.55666] * 10, 10, intercept=-2.0744))


def mixed():
    features = dict.fromkeys(["x1", "x2", "x3"], stats.norm())
    features |= {"treated": stats.bernoulli(0.5), "site": ["a", "b", "c"]}
    slopes = [0.6, 0.5, 0.4, 0.5, 0.3, -0.3]
    return of_outcomes(km.FormulaLaw("y ~ .", slopes, features, prevalence=0.2))


def folds(n):
    method = km.TwoStep(km.GLM(), cv=5)
    return study(distributions=[GAUSSIAN], methods=[method], metrics=["f1"], n=[n])


def paper(engine, n):
    """The job of `throughput`."""
    return study(
        distributions=[GAUSSIAN],
        estimators=[km.GLM(engine=engine)],
        metrics=["f1", "g_mean", "balanced_accuracy", "mcc"],
        n=[n],
        split=0.5,
        threshold_rules=["bisection"],
    )


JOBS = {
    "normal": normal,
    "mixed": mixed,
    **{f"folds-{n}": partial(folds, n) for n in (1024, 16384)},
    **{
        f"{engine}-{n}": partial(paper, engine, n)
        for engine in ("statsmodels", "newton")
        for n in (1024, 16384)
    },
}


def serve():
    """For each line with a job and a count, print the seconds of one replication."""
    declared = cache(lambda job, count: JOBS[job]().replace(seeds=int(count)))
    for line in sys.stdin:
        own = declared(*line.split())
        start = time.process_time()
        own.run(workers=0, progress=False)
        print((time.process_time() - start) / own.seeds, flush=True)


def server(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes)


def seconds(process, job, count):
    print(job, count, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def filling(process, job, length):
    """The number of replications that fills a turn. Finding it warms the process up."""
    seconds(process, job, 2)
    count = max(2, round(length / seconds(process, job, 10) / 4))
    return max(2, round(length / seconds(process, job, count)))


def against_r(ours):
    script = Path(__file__).with_name("validation_sample.R")
    new, kept, *errors = map(float, subprocess.check_output(["Rscript", script, "50"]).split())
    print("\n| in R | ms | times the first job's |\n|---|--:|--:|")
    for name, each in {"a new validation sample": new, "one that is kept": kept}.items():
        print(f"| {name} | {1000 * each:.0f} | {each / ours:.0f} |")
    print("\nIts errors:", *(f"{it} {sd:.2g}" for it, sd in zip(OUTCOMES, errors, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1, help="of one turn")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        return serve()
    # R inherits this too. The idle threads of its BLAS would count as CPU time.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    checkouts, usual = [Path(km.__file__).parents[1], given.baseline], {}
    print("| job | ms | the baseline's | times faster |\n|---|--:|--:|--:|")
    with ExitStack() as stack:
        servers = [stack.enter_context(server(it.resolve())) for it in checkouts if it]
        for job in given.jobs:
            counts = {it: filling(it, job, given.seconds) for it in servers}
            turns = [[seconds(it, job, counts[it]) for it in servers] for _ in range(given.turns)]
            ours, *theirs = np.transpose(turns)
            usual[job] = np.median(ours)
            others = [f"{1000 * np.median(it):.2f} | {np.median(it / ours):.2f}" for it in theirs]
            print(f"| {job} | {1000 * usual[job]:.2f} | {''.join(others) or '|'} |", flush=True)
    if "normal" in usual and shutil.which("Rscript"):
        against_r(usual["normal"])


if __name__ == "__main__":
    main()
