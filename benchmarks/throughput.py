"""Replications a second through `Study.run`, beside what users would otherwise run.

python benchmarks/throughput.py [--turns 5] [--seconds 2]

The job: the Gaussian model (separation 2, prior 0.3, dim 5), a logistic fit on half the rows, a
threshold for each of four metrics, and the excess of each. Contenders take turns on one thread,
and each is given the CPU time of its best turn. The R peer runs when Rscript is on the PATH.
"""

import argparse
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from threadpoolctl import threadpool_limits

import karmic_sim as km

LAW = km.Gaussian(separation=2.0, prior=0.3, dim=5)
METRICS = {name: km.metric(name) for name in ("f1", "g_mean", "balanced_accuracy", "mcc")}
BEST = {name: LAW.bayes_rule(metric).utility for name, metric in METRICS.items()}
TEST_ROWS = 100_000
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"


def product(engine, n, count):
    """The declaration is timed with the run."""
    estimators = [km.GLM("y ~ .", engine=engine)]
    study = km.Study(
        "job",
        distributions=[LAW],
        estimators=estimators,
        metrics=METRICS,
        n=[n],
        seeds=count,
        split=0.5,
        threshold_rules=["bisection"],
    )
    return study.run(workers=0, progress=False)["excess"].sel(metric="f1").mean().item()


def floor(n, count):
    """One generator for all replications, which is cheaper than a stream for each."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        LAW.sample(n, rng)
    return np.nan


def frame(n, rng):
    features, labels = LAW.sample(n, rng)
    return pd.DataFrame(features, columns=[f"x{k}" for k in range(1, 6)]).assign(
        y=labels.astype(int)
    )


def confusion(called, positive):
    """Counted once for all four metrics, and for many thresholds at a time."""
    tp, total, positives = (called & positive).mean(-1), called.mean(-1), positive.mean()
    return tp, total - tp, positives - tp, np.maximum(1 - total - positives + tp, 0)


def usual_script(n, count):
    return usual_excesses(n, count).mean()


def usual_excesses(n, count):
    """Those of F1."""
    rng, grid, excess = np.random.default_rng(0), np.arange(1, 100) / 100, []
    for _ in range(count):
        data, test = frame(n, rng), frame(TEST_ROWS, rng)
        train, tune = data[: n // 2], data[n // 2 :]
        fit = smf.glm(FORMULA, train, family=sm.families.Binomial()).fit()
        matrices = confusion(
            fit.predict(tune).to_numpy() > grid[:, None], tune["y"].to_numpy() == 1
        )
        scores, positive = fit.predict(test).to_numpy(), test["y"].to_numpy() == 1
        excess.append(
            [
                BEST[name] - metric(confusion(scores > grid[metric(matrices).argmax()], positive))
                for name, metric in METRICS.items()
            ]
        )
    return np.array(excess)[:, 0]


def scikit_learn(n, count):
    def g_mean(labels, called):
        return METRICS["g_mean"](confusion(called == 1, labels == 1))

    scorers = ("f1", make_scorer(g_mean), make_scorer(balanced_accuracy_score), "matthews_corrcoef")
    rng, excess = np.random.default_rng(0), []
    for _ in range(count):
        (features, labels), (test, positive) = LAW.sample(n, rng), LAW.sample(TEST_ROWS, rng)
        for (name, metric), scorer in zip(METRICS.items(), scorers, strict=True):
            tuner = TunedThresholdClassifierCV(LogisticRegression(C=np.inf), scoring=scorer)
            called = tuner.fit(features, labels.astype(int)).predict(test) == 1
            excess.append(BEST[name] - metric(confusion(called, positive)))
    return np.mean(excess[::4])


def timed(contender, n, count):
    start = time.process_time()
    excess = contender(n, count)
    return (time.process_time() - start) / count, excess


def simdesign(n, count):
    """R times its own run, so that starting it and loading SimDesign are not counted."""
    script = Path(__file__).with_name("simdesign.R")
    line = ["Rscript", script, str(n), str(max(count, 2)), *map(repr, BEST.values())]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds, excess = subprocess.check_output(line, env=one_thread, text=True).split()[-2:]
    return float(seconds), float(excess)


def filling(contender, n, seconds):
    """The number of replications that fills a turn. Finding it warms the contender up."""
    count = 1
    contender(n, count)
    while (each := contender(n, count)[0]) * count < seconds / 2:
        count *= 4
    return max(1, round(seconds / each))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of one contender's turn")
    options = parser.parse_args()
    contenders = {
        "floor": partial(timed, floor),
        "newton": partial(timed, partial(product, "newton")),
        "default": partial(timed, partial(product, "statsmodels")),
        "SimDesign": simdesign,
        "usual script": partial(timed, usual_script),
        "scikit-learn": partial(timed, scikit_learn),
    }
    if not shutil.which("Rscript"):
        del contenders["SimDesign"]
        print("Rscript was not found, so SimDesign is left out.\n")

    seconds, excess = {}, {}
    for n in (1024, 16384):
        counts = {
            name: filling(contender, n, options.seconds) for name, contender in contenders.items()
        }
        for name in [*contenders] * options.turns:
            each, excess[name, n] = contenders[name](n, counts[name])
            seconds[name, n] = min(each, seconds.get((name, n), np.inf))

    print("| contender | ms, n = 1,024 | ms, n = 16,384 | mean F1 excess, n = 1,024 | n = 16,384 |")
    print("|---|--:|--:|--:|--:|")
    for name in contenders:
        times = [f"{1000 * seconds[name, n]:,.3f}" for n in (1024, 16384)]
        means = [f"{excess[name, n]:.2g}".replace("nan", "") for n in (1024, 16384)]
        print("|", " | ".join([name, *times, *means]), "|")
    print("\n| time of | over that of | n = 1,024 | n = 16,384 |\n|---|---|--:|--:|")
    peers = [name for name in ("usual script", "SimDesign", "scikit-learn") if name in contenders]
    pairs = [(peer, engine) for engine in ("default", "newton") for peer in peers]
    for slow, fast in [*pairs, ("newton", "floor")]:
        ratios = [f"{seconds[slow, n] / seconds[fast, n]:,.1f}" for n in (1024, 16384)]
        print("|", " | ".join([slow, fast, *ratios]), "|")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
