"""The kernel estimators against statsmodels' KernelReg, R's locpoly, and their own exact path.

python benchmarks/kernels.py [--trial] [kernelreg] [scaling] [locpoly] [excess] [--seeds N]

A time is that of fitting to n rows and predicting at n new ones, on one thread: the best of several
runs, for every contender. The data are HolderMargin's at α = 0.5 for F1, and the bandwidth is the
theory's for a local line. The R peer runs when Rscript is on the PATH.
"""

import argparse
import shutil
import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg
from threadpoolctl import threadpool_limits

import karmic_sim as km
from karmic_sim.formulas.array_frame import ArrayFrame

ROWS = 65_536
SUBSET = 200
TURNS = 3


def problem(rows, dim):
    """A table to fit, a table to predict at, and the bandwidth."""
    law, rng = km.HolderMargin(dim=dim).at(0.5, km.metric("f1")), np.random.default_rng(0)
    names = tuple(f"x{k + 1}" for k in range(dim))
    (features, labels), (queries, _) = law.sample(rows, rng), law.sample(rows, rng)
    return (
        ArrayFrame(features, names, labels),
        ArrayFrame(queries, names),
        0.5 * rows ** (-1 / (4 + dim)),
    )


def seconds(function, repeats):
    return min(timeit.repeat(function, number=1, repeat=repeats))


def our_seconds(model, data, queries, repeats):
    return seconds(lambda: model.fit(data).predict(queries), repeats)


def errors(predicted, exact):
    error = np.clip(predicted[: len(exact)], 0, 1) - np.clip(exact, 0, 1)
    return f"{np.sqrt(np.mean(error**2)):.1e}", f"{np.abs(error).max():.1e}"


def print_table(caption, header, rows):
    print(f"\n{caption}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def against_kernelreg(options):
    def row(dim, degree):
        data, queries, bandwidth = problem(options.rows, dim)
        model = km.LocalPolynomial(degree=degree, bandwidth=bandwidth, kernel="gaussian")
        frames = data.to_frame(), queries.to_frame()
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            peer = KernelReg(
                data.labels.astype(float),
                data.features,
                "c" * dim,
                reg_type=("lc", "ll")[degree],
                bw=[bandwidth] * dim,
            )
        subset = queries.features[:SUBSET]
        theirs = seconds(lambda: peer.fit(subset), TURNS) * options.rows / SUBSET
        ours = our_seconds(model, *frames, options.repeats)
        _, largest = errors(model.fit(data).predict(queries), peer.fit(subset)[0])
        return dim, degree, f"{theirs:.0f}", f"{1e3 * ours:.1f}", f"{theirs / ours:,.0f}", largest

    print_table(
        f"Against KernelReg at n = {options.rows:,}, Gaussian kernel, from DataFrames. "
        f"KernelReg is timed on {SUBSET} of the points, and scaled to all.",
        ["d", "degree", "KernelReg (s)", "karmic_sim (ms)", "times faster", "largest difference"],
        (row(dim, degree) for dim in (1, 2) for degree in (0, 1)),
    )


def scaling(options):
    def row(dim, degree):
        runs = []
        for rows in (options.rows, 10 * options.rows):
            data, queries, bandwidth = problem(rows, dim)
            model = km.LocalPolynomial(degree=degree, bandwidth=bandwidth)
            runs.append((model, data.to_frame(), queries.to_frame(), options.repeats))
        times = np.min([[our_seconds(*run) for run in runs] for _ in range(TURNS)], axis=0)
        return dim, degree, *(f"{1e3 * time:.1f}" for time in times), f"{times[1] / times[0]:.1f}"

    print_table(
        "Ten times the rows, Epanechnikov kernel, from DataFrames.",
        ["d", "degree", f"n = {options.rows:,} (ms)", f"n = {10 * options.rows:,} (ms)", "ratio"],
        (row(dim, degree) for dim in (1, 2) for degree in (0, 1)),
    )


def locpoly(data, queries, bandwidth, gridsize, repeats):
    """R's best time, and its predictions."""
    with tempfile.TemporaryDirectory() as folder:
        given, fitted = Path(folder, "data"), Path(folder, "fitted")
        np.concatenate([data.features[:, 0], data.labels, queries.features[:, 0]]).tofile(given)
        script = Path(__file__).with_name("locpoly.R")
        arguments = map(str, [script, given, fitted, len(data), bandwidth, gridsize, repeats])
        output = subprocess.check_output(["Rscript", *arguments], text=True)
        return min(map(float, output.split())), np.fromfile(fitted)


def against_locpoly(options):
    if not shutil.which("Rscript"):
        print("\nRscript is not on the PATH, so locpoly is left out.")
        return
    data, queries, bandwidth = problem(options.rows, 1)
    model = km.LocalPolynomial(bandwidth=bandwidth, kernel="gaussian")
    reference = km.LocalPolynomial(bandwidth=bandwidth, kernel="gaussian", method="exact")
    subset = ArrayFrame(queries.features[: 10 * SUBSET], queries.names)
    exact = reference.fit(data).predict(subset)

    def ours(data, queries):
        time = our_seconds(model, data, queries, options.repeats)
        return time, model.fit(data).predict(queries)

    contenders = {
        "locpoly and approx, 401 nodes (its default)": lambda: locpoly(
            data, queries, bandwidth, 401, options.repeats
        ),
        "locpoly and approx, 1,601 nodes": lambda: locpoly(
            data, queries, bandwidth, 1601, options.repeats
        ),
        "karmic_sim, from arrays as in a study": lambda: ours(data, queries),
        "karmic_sim, from DataFrames": lambda: ours(data.to_frame(), queries.to_frame()),
    }
    turns = [[contender() for contender in contenders.values()] for _ in range(TURNS)]
    best = [min(runs, key=lambda run: run[0]) for runs in zip(*turns, strict=True)]
    print_table(
        f"Against KernSmooth::locpoly at n = {options.rows:,}: local linear, Gaussian kernel, "
        f"d = 1. Errors are from the exact fit, at {len(exact):,} of the points.",
        ["route", "time (ms)", "times faster", "RMS error", "largest error"],
        (
            (name, f"{1e3 * time:.2f}", f"{best[0][0] / time:.1f}", *errors(predicted, exact))
            for name, (time, predicted) in zip(contenders, best, strict=True)
        ),
    )


def change_in_excess(options):
    def cell(dim, alpha, degree, n):
        results = km.Study(
            name="fast_against_exact",
            distributions=[km.HolderMargin(dim=dim)],
            estimators={
                method: km.LocalPolynomial(degree=degree, bandwidth="theory", method=method)
                for method in ("auto", "exact")
            },
            split=0.5,
            threshold_rules=["oracle"],
            metrics=["f1"],
            n=[n],
            alpha=[alpha],
            seeds=options.seeds,
        ).run(workers=0, progress=False)
        fast, exact = (results.excess.sel(estimator=m).values.ravel() for m in ("auto", "exact"))
        ratio = fast.mean() / exact.mean()
        error = np.std(fast - ratio * exact, ddof=1) / np.sqrt(len(exact)) / exact.mean()
        return f"{100 * (ratio - 1):+.2f} ± {100 * error:.2f}"

    print_table(
        "Change in the mean F1 excess from the exact path to the fast one, in percent, with its "
        f"standard error: HolderMargin, oracle threshold, the same {options.seeds} seeds.",
        ["d", "α", "degree", *(f"n = {n:,}" for n in options.n)],
        (
            (dim, alpha, degree, *(cell(dim, alpha, degree, n) for n in options.n))
            for dim in (1, 2)
            for alpha, degree in ((0.5, 0), (0.5, 1), (1, 0), (2, 0), (2, 1))
        ),
    )


PARTS = {
    "kernelreg": against_kernelreg,
    "scaling": scaling,
    "locpoly": against_locpoly,
    "excess": change_in_excess,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=30, help="for the change in the excess")
    parser.add_argument("--n", type=int, nargs="+", default=[256, 4096, 32_768], help="likewise")
    parser.add_argument("--trial", action="store_true", help="a short run, to see that it works")
    options = parser.parse_args(namespace=argparse.Namespace(rows=ROWS, repeats=30))
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    if options.trial:
        vars(options).update(rows=2048, repeats=2, seeds=3, n=[256])
    with threadpool_limits(1):
        for part in options.parts or PARTS:
            PARTS[part](options)


if __name__ == "__main__":
    main()
