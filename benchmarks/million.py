"""A million replications: the driver's memory, and the time to reopen their store.

python benchmarks/million.py [--workers N] [--trial]
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import karmic_sim as km


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--trial", action="store_true", help="10,000 replications")
    options = parser.parse_args()
    sizes = [256, 512]
    study = km.Study(
        name="million",
        distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
        estimators=[km.GLM("y ~ .", engine="newton")],
        split=0.5,
        threshold_rules=["bisection"],
        metrics=["f1", "g_mean", "balanced_accuracy", "mcc"],
        n=sizes,
        seeds=(10_000 if options.trial else 1_000_000) // len(sizes),
    )
    with tempfile.TemporaryDirectory() as store:
        results, computing = timed(lambda: study.run(workers=options.workers, store=store))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_mb = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
        loaded, loading = timed(lambda: km.load(store))
        assert loaded.equals(results), "the store does not hold what was computed"
        del loaded
        _, resuming = timed(lambda: study.run(workers=options.workers, store=store))
        shards = [path.stat().st_size for path in Path(store).glob("shards/*")]

    arrays_mb = results.nbytes / 1e6
    rows = [
        ("replications, of four metrics each", f"{len(sizes) * results.sizes['seed']:,}", ""),
        ("results not run", f"{int((results.status == 2).sum()):,}", "0"),
        (f"computing, workers={options.workers}", f"{computing:.0f} s", ""),
        ("result arrays", f"{arrays_mb:.0f} MB", ""),
        (
            "peak memory of driver and scheduler",
            f"{peak_mb:.0f} MB",
            f"{500 + 3 * arrays_mb:.0f} MB",
        ),
        ("store", f"{sum(shards) / 1e6:.0f} MB in {len(shards)} shards", ""),
        ("`km.load`", f"{loading:.2f} s, {loading / computing:.2%} of computing", "5%"),
        ("`study.run` again", f"{resuming:.2f} s, {resuming / computing:.2%} of computing", "5%"),
    ]
    print("| | measured | limit |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
