"""The CPU time of shipped studies, report included, here and in another checkout.

python benchmarks/shipped.py CHECKOUT gaussian_margin paper_audit

Each runs afresh in one process. The slopes' intervals are then held against the other checkout's.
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
    """The seconds, and the verdicts by claim and cell."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "karmic_sim", "run", name, "--out", out, "--workers", "0"]
        before = os.times()
        subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
        after = os.times()
        verdicts = pd.read_csv(Path(out, "verdicts.csv"))
    spent = [now.children_user + now.children_system for now in (before, after)]
    return spent[1] - spent[0], verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("names", nargs="+")
    given = parser.parse_args()
    print("| study | baseline, s | here, s | share | interval over the baseline's, median | most |")
    for name in given.names:
        old, theirs = run(given.baseline.resolve(), name)
        new, ours = run(Path(km.__file__).parents[1], name)
        cell = list(ours.loc[:, :"predicted"].columns[:-1].intersection(theirs.columns))
        both = ours.merge(theirs, on=cell, suffixes=("", "_old"))
        widths = (both["high"] - both["low"]) / (both["high_old"] - both["low_old"])
        figures = f"{old:.0f} | {new:.0f} | {new / old:.0%} | {widths.median():.2f}"
        print(f"| {name} | {figures} | {widths.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
