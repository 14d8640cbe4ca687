"""`Solve`: the published sample sizes, its cost beside SimDesign's, and its limits' coverage.

    python benchmarks/solving.py published|peer|coverage [--roots 200]

"published" finds the 535 and the 701 of samplesizedev to 3%, and "peer" finds the 701 with R's
`SimSolve`, which needs Rscript on the PATH. Times are CPU seconds, after the imports. "coverage"
repeats three searches from many root seeds. The truth of the mean is a closed form. Those of the
median and the share are from 25,000 fits a size.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

import karmic_sim as km

LAW = km.FormulaLaw("y ~ .", features=10, auc=0.85, prevalence=0.2)
SHARE = km.Outcome("calibration_slope", within=(0.85, 1.15))


def squared_error(run: Any) -> float:
    """Of the prevalence. Its mean is 0.2 · 0.8 / n, and it is as skewed as a χ² on one degree."""
    return (run.data["y"].mean() - 0.2) ** 2


def study(solve: km.Solve, engine: str = "statsmodels", root_seed: int = 0) -> km.Study:
    return km.Study(
        "solving",
        distributions=[LAW],
        estimators=[km.GLM(engine=engine)],
        n=[100, 5000],
        seeds=20_000,
        solve=solve,
        root_seed=root_seed,
    )


def published() -> None:
    study(km.Solve(SHARE, 0.8)).replace(seeds=20).run()  # The imports.
    for outcome, target, size in (("calibration_slope", 0.9, 535), (SHARE, 0.8, 701)):
        for engine in ("statsmodels", "newton"):
            start = time.process_time()
            search = study(km.Solve(outcome, target, precision=0.03), engine)
            row = search.solution(search.run()).iloc[0]
            print(
                f"published {size}, engine={engine}: {row.value:.0f} ({row.low:.0f} to "
                f"{row.high:.0f}), {row.replications:,} fits, {time.process_time() - start:.1f} s"
            )


def coverage(roots: int) -> None:
    designs = {
        "mean": (km.Solve(squared_error, 0.16 / 300, precision=0.15), 300),
        "median": (km.Solve("calibration_slope", 0.9, precision=0.15), 534),
        "share": (km.Solve(SHARE, 0.8, precision=0.1), 698),
    }
    for name, (solve, truth) in designs.items():
        searches = (study(solve, "newton", root) for root in range(roots))
        rows = [it.solution(it.run()).iloc[0] for it in searches]
        covers = np.mean([row.low <= truth <= row.high for row in rows])
        bias = np.mean([row.value for row in rows]) / truth - 1
        fits = np.median([row.replications for row in rows])
        print(f"{name}: covered in {covers:.1%}, bias {bias:+.1%}, typically {fits:,.0f} fits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["published", "peer", "coverage"])
    parser.add_argument("--roots", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.part == "published":
        published()
    elif arguments.part == "coverage":
        coverage(arguments.roots)
    else:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        subprocess.run(["Rscript", Path(__file__).with_name("simsolve.R")], check=True)
