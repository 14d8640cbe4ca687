"""The CPU time of shipped studies, report included, here and in another checkout.

python benchmarks/shipped.py CHECKOUT gaussian_margin paper_audit imbalance

Each runs afresh in one process. The widths of its verdicts' intervals are then held against the
other checkout's, or its outcomes' standard errors if it has no claims.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import karmic_sim as km


def run(checkout, name):
    """The seconds, and the widths by their labels."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "karmic_sim", "run", name, "--out", out, "--workers", "0"]
        before = os.times()
        subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
        after = os.times()
        widths = widths_in(Path(out))
    spent = [now.children_user + now.children_system for now in (before, after)]
    return spent[1] - spent[0], widths


def widths_in(out):
    if (path := out / "verdicts.csv").exists() and len(table := pd.read_csv(path)):
        return table.loc[:, :"predicted"].iloc[:, :-1].assign(width=table["high"] - table["low"])
    results, tables = km.load(out / "store"), []
    for name in {"auc", "brier", "calibration_slope", "calibration_intercept"}.intersection(
        results
    ):
        table = km.summarize(results, km.Outcome(name, summary="mean"))
        labels = [dim for dim in results.dims if dim in table and results.sizes[dim] > 1]
        tables.append(table[labels].assign(outcome=name, width=table["se"]))
    return pd.concat(tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("names", nargs="+")
    given = parser.parse_args()
    print("| study | baseline, s | here, s | share | interval over the baseline's, median | most |")
    for name in given.names:
        old, theirs = run(given.baseline.resolve(), name)
        new, ours = run(Path(km.__file__).parents[1], name)
        cell = list(ours.columns[:-1].intersection(theirs.columns))
        both = ours.merge(theirs, on=cell, suffixes=("", "_old"))
        widths = both["width"] / both["width_old"]
        figures = f"{old:.0f} | {new:.0f} | {new / old:.0%} | {widths.median():.2f}"
        print(f"| {name} | {figures} | {widths.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
