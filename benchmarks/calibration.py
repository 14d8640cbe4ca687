"""How often intervals cover and verdicts err, on synthetic studies whose slope is −1.

python benchmarks/calibration.py [--studies 10000]

Each study has 9 sizes from 256 to 65,536. Verdicts are taken one at a time, before Holm's
correction, but for the last line, which takes 50 at a time, each on the very edge of its band.
"""

import argparse

import numpy as np

from karmic_sim.claims.decisions import TOLERANCE, control_false_violations, judge_slope
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.log_means import LogMeans

SIZES = 2.0 ** np.arange(8, 17)
NOISES = {
    "χ² with 1 degree of freedom": lambda rng, shape: rng.chisquare(1, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "log-normal, σ = 1": lambda rng, shape: rng.lognormal(size=shape),
    "cube of a half-normal": lambda rng, shape: np.abs(rng.normal(size=shape)) ** 3,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=10000)
    count, rng = parser.parse_args().studies, np.random.default_rng(0)
    print("| noise | seeds | interval covers | true claim `violated` | 0.2 too fast `violated` |")
    print("|---|--:|--:|--:|--:|")
    on_the_edge = []
    for seeds in (20, 300):
        for name, noise in NOISES.items():
            studies = [
                LogMeans.of(SIZES, noise(rng, (9, seeds)) / SIZES[:, None]) for _ in range(count)
            ]
            true, too_fast = (
                [judge_slope(each, claim) for each in studies] for claim in (-1, -1.2)
            )
            shares = [
                np.mean([found.low <= -1 <= found.high for found in true]),
                *(
                    np.mean([found.verdict == "violated" for found in of])
                    for of in (true, too_fast)
                ),
            ]
            print("|", " | ".join([name, str(seeds), *(f"{share:.1%}" for share in shares)]), "|")
            if seeds == 300:
                on_the_edge += [judge_slope(each, -1 - TOLERANCE) for each in studies]

    findings = [Finding("", "", {}, "slope", decision) for decision in on_the_edge]
    reports = [findings[at : at + 50] for at in range(0, len(findings), 50)]
    before, after = (
        np.mean([any(found.decision.verdict == "violated" for found in report) for report in of])
        for of in (reports, map(control_false_violations, reports))
    )
    print(
        f"\nReports with a false `violated`: {before:.1%} before the correction, {after:.1%} after."
    )


if __name__ == "__main__":
    main()
