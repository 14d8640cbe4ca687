"""How often verdicts err: on real studies of true claims, and on synthetic ones.

python benchmarks/calibration.py real [--seeds 2000] [--store FOLDER] [--laws held-out] [--adjusted]
python benchmarks/calibration.py synthetic [--studies 1000]

Real: 15 Gaussian laws on which the paper's rates are true and slow to settle. Each is simulated
once, and every block of seeds is a study of its own, as independent as one with another root seed.
The rule was settled on the first six laws, and the next six were held out. On the last three, many
small samples are separated.

Synthetic: 9 sizes from 256 to 65,536, and a slope of −1.

Verdicts are taken one at a time, before Holm's correction, but for the last synthetic line.
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

import karmic_sim as km
from karmic_sim.claims.decisions import TOLERANCE, control_false_violations, judge_slope
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.results.records import Status
from karmic_sim.results.view import Results

SIZES = 2.0 ** np.arange(8, 17)
# The separation, the prior and the number of features.
LAWS = {
    "development": [
        *((1.0, 0.02, 5), (0.6, 0.05, 10), (2.0, 0.01, 5)),
        *((0.5, 0.3, 20), (1.0, 0.1, 30), (0.4, 0.5, 10)),
    ],
    "held-out": [
        *((1.5, 0.01, 10), (0.8, 0.03, 5), (0.7, 0.2, 30)),
        *((1.0, 0.05, 20), (0.3, 0.3, 10), (2.5, 0.005, 5)),
    ],
    "separated": [(4.0, 0.3, 2), (5.0, 0.5, 3), (3.5, 0.1, 8)],
}
GRIDS = {
    "short": [(256, 4096), (1024, 4096), (1024, 16384), (4096, 65536)],
    "long": [(256, 16384), (1024, 65536), (256, 65536)],
}
CLAIMS = [km.claim(name) for name in ("plug_in_rate", "two_step_rate", "two_step_tail")]
NOISES = {
    "χ² with 1 degree of freedom": lambda rng, shape: rng.chisquare(1, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "log-normal, σ = 1": lambda rng, shape: rng.lognormal(size=shape),
    "cube of a half-normal": lambda rng, shape: np.abs(rng.normal(size=shape)) ** 3,
}


def simulated(parameters, seeds, store, adjusted):
    name = "-".join(map(str, parameters))
    study = km.Study(
        name,
        distributions=[km.Gaussian(*parameters)],
        estimators=[km.GLM(engine="newton")],
        metrics=["f1", "g_mean", "accuracy"],
        n=[int(size) for size in SIZES],
        seeds=seeds,
        claims=CLAIMS,
        variance_reduction=adjusted,
    )
    return study.run(store=store and store / name)


def decisions(results, grids, seeds):
    for (least, most), start in product(grids, range(0, results.sizes["seed"] - seeds + 1, seeds)):
        part = results.sel(n=slice(least, most)).isel(seed=slice(start, start + seeds))
        view = Results(part)
        yield from (found.decision for claim in CLAIMS for found in claim.judge(view))


def real(seeds, store, groups, adjusted):
    print("| laws | grids | seeds | verdicts | slope above the band | `violated` | pass |")
    print("|---|---|--:|--:|--:|--:|--:|")
    notes = []
    for group in groups:
        pool = [simulated(parameters, seeds, store, adjusted) for parameters in LAWS[group]]
        shares = [float((it["status"].isel(n=0) == Status.SEPARATED).mean()) for it in pool]
        notes.append(f"{group}: {min(shares):.0%} to {max(shares):.0%}")
        for (length, grids), block in product(GRIDS.items(), (100, 1000)):
            found = [it for results in pool for it in decisions(results, grids, block)]
            counts = Counter(it.verdict for it in found)
            above = sum(it.low > it.band[1] for it in found)
            passed = counts["tight"] + counts["loose"] + counts["holds"]
            shares = [
                f"{count:,} ({count / max(len(found), 1):.1%})"
                for count in (above, counts["violated"], passed)
            ]
            print(
                "|",
                " | ".join([group, length, f"{block:,}", f"{len(found):,}", *shares]),
                "|",
                flush=True,
            )
    print(f"\nSeparated samples at n = {SIZES[0]:.0f}, by law. {'; '.join(notes)}.")


def synthetic(count):
    rng = np.random.default_rng(0)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["real", "synthetic"])
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--laws", choices=list(LAWS))
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--adjusted", action="store_true", help="use variance_reduction")
    given = parser.parse_args()
    if given.kind == "real":
        real(given.seeds, given.store, [given.laws] if given.laws else LAWS, given.adjusted)
    else:
        synthetic(given.studies)


if __name__ == "__main__":
    main()
