"""The processor time of writing a report, for the main study and for one with 30 estimators.

python benchmarks/reports.py [--store FOLDER] [--only main|wide]

It uses only released names, so it also times an earlier release that is first on the PYTHONPATH.
The time is that of the first report in a process, with the libraries already imported.
"""

import argparse
import importlib
import tempfile
import time
from pathlib import Path

import karmic_sim as km

STUDIES = {
    "main": km.Study(
        name="gaussian_margin",
        distributions=[km.GaussianMargin(separation=2.0, prior=0.3, dim=5)],
        estimators=[km.GLM("y ~ .")],
        threshold_rules=["bisection", "oracle"],
        metrics=["accuracy", "f1", "g_mean"],
        n=[2**k for k in range(8, 17)],
        alpha=[0.5, 1, 2],
        seeds=300,
        claims=["plug_in_rate", "two_step_rate", "ks_bound"],
    ),
    "wide": km.Study(
        name="wide",
        distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=30)],
        estimators={
            f"{count} features": km.GLM("y ~ " + " + ".join(f"x{at + 1}" for at in range(count)))
            for count in range(1, 31)
        },
        split=0.5,
        threshold_rules=["bisection", "oracle"],
        metrics=["f1"],
        n=[1024, 2048, 4096],
        seeds=10,
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="keeps the results between runs")
    parser.add_argument("--only", choices=list(STUDIES))
    options = parser.parse_args()
    importlib.import_module("seaborn")
    for name in [options.only] if options.only else STUDIES:
        study = STUDIES[name]
        results = study.run(store=options.store and options.store / name, progress=False)
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            study.report(results, folder)
            seconds = time.process_time() - start
            figures = sorted(path.stem for path in Path(folder).glob("figures/*.pdf"))
        print(f"{name}: {seconds:.1f} s for {len(figures)} figures: {', '.join(figures)}")


if __name__ == "__main__":
    main()
