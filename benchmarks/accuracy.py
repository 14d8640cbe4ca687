"""What doubling the integration's resolution does to the mean excess, on the same seeds.

python benchmarks/accuracy.py [--seeds 100]
"""

import argparse

from karmic_sim.cli import study_files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    shipped = study_files.load(study_files.shipped()["holder_margin"])
    study = shipped.replace(n=[2**9, 2**13, 2**17], seeds=parser.parse_args().seeds, claims=[])
    doubled = study.replace(integration_points=2 * study.integration_points)
    usual, fine = (each.run(workers=2) for each in (study, doubled))
    change = abs(usual["excess"].mean("seed") / fine["excess"].mean("seed") - 1)
    error = usual["excess_error"].mean("seed") / usual["excess"].mean("seed")
    print("| dimension | largest change of a mean | largest mean error of one replication |")
    print("|--:|--:|--:|")
    for dim in usual["dim"].values:
        print(f"| {dim} | {change.sel(dim=dim).max():.2%} | {error.sel(dim=dim).max():.2%} |")


if __name__ == "__main__":
    main()
