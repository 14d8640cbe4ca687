"""Whether adjusted means are unbiased, and whether their intervals cover.

python benchmarks/adjusted_means.py [--seeds 20000] [--studies 1000] [--root-seed 1] [--store DIR]

Each design is simulated once. A study of fewer seeds draws them from that pool with replacement,
and its truth is the pool's own adjusted mean, which stands for the law's. The allowances of
`results.means` were set on the pool of root seed 0, so the default is another.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import special

import karmic_sim as km
from karmic_sim.claims.decisions import judge_slope
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.claims.view import cells
from karmic_sim.results.means import estimate, moments
from karmic_sim.results.rounds import FIRST_ROUND, next_round
from karmic_sim.results.view import Results

NEWTON = km.GLM(engine="newton")


class Ridge:
    """A user's law, which has only a sampler, and on which no GLM is right."""

    def sample(self, n, rng):
        X = rng.random((n, 2))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return 0.05 + 0.6 * X[:, 0] ** 2 + 0.3 * X[:, 0] * X[:, 1]


DESIGNS = {
    "margin": {
        "distributions": [km.GaussianMargin(separation=2.0, prior=0.3, dim=5)],
        "alpha": [0.5, 1, 2],
        "n": [1024, 4096, 16384],
    },
    "misspecified": {
        "distributions": [km.FormulaLaw("y ~ x1 * x2", coefficients=[1, 0.5, 0.8], features=2)],
        "n": [1024],
        "integration_points": 1024,
    },
    "user's law": {"distributions": [Ridge()], "n": [1024], "integration_points": 1024},
    "separation": {
        "distributions": [km.Gaussian(separation=4.0, prior=0.3, dim=2)],
        "n": [256, 512],
    },
    "Firth": {
        "distributions": [km.Gaussian(separation=4.0, prior=0.3, dim=2)],
        "estimators": [km.GLM(penalty="firth")],
        "n": [256],
    },
}


def simulated(name, seeds, root_seed, store):
    study = km.Study(
        name,
        **{"estimators": [NEWTON]} | DESIGNS[name],
        split=0.5,
        threshold_rules=["bisection", "oracle"],
        metrics=["f1"],
        seeds=seeds,
        root_seed=root_seed,
        variance_reduction=True,
    )
    return Results(study.run(store=store and store / name.replace("'", "").replace(" ", "_")))


def arrays(cell):
    """The excess by size and seed, and its controls."""
    own = cell.replications("excess")
    return own.values, [control for control in own.controls if np.isfinite(control).any()]


def bias(name, cell):
    """Each block of 100 seeds is a study. Their means are held against the plain ones."""
    for at, n in enumerate(cell.sizes):
        values, controls = arrays(cell)
        values, controls = values[at], [control[at] for control in controls]
        means, errors, _ = moments(np.array(controls))
        blocks = [part[: len(part) // 100 * 100].reshape(-1, 100) for part in (values, *controls)]
        adjusted, plain = estimate(blocks[0], blocks[1:]), estimate(blocks[0])
        gap, error, _ = moments(adjusted.mean - plain.mean)
        row(
            *(name, cell.labels["alpha"], cell.labels["threshold_rule"], f"{n:,}"),
            f"{np.isnan(values).mean():.2%}",
            f"{np.abs(means / errors).max():.1f}",
            f"{gap / plain.mean.mean():+.2%} ± {error / plain.mean.mean():.2%}",
            f"{np.mean(adjusted.gain > 1):.0%}",
            f"{plain.mean.var() / adjusted.mean.var():.1f}",
        )


def stopped(values, controls, precision):
    """For each size, the seeds up to the first round that is precise enough."""
    planned = np.ones(values.shape, dtype=bool)
    for at in range(len(values)):
        seeds, cap = FIRST_ROUND, values.shape[1]
        while seeds < cap and not estimate(
            values[at, :seeds], [control[at, :seeds] for control in controls]
        ).meets(precision):
            seeds = next_round(seeds)
        planned[at, seeds:] = False
    return planned


def coverage(cell, studies, rng, precision=None, adjust=True):
    """The shares of intervals that hold each mean and the slope, and the mean count of seeds."""
    values, controls = arrays(cell)
    truth = estimate(values, controls).mean
    slope = np.polyfit(np.log(cell.sizes), np.log(truth), 1)[0]
    sizes, found = np.arange(len(values))[:, None], []
    for _ in range(studies):
        picked = (
            sizes,
            rng.integers(values.shape[1], size=(len(values), 1000 if precision else 100)),
        )
        own, others = values[picked], [control[picked] for control in controls if adjust]
        planned = stopped(own, others, precision) if precision else True
        series = LogMeans.of(cell.sizes, own, planned=planned, controls=others)
        means = estimate(own, others, planned)
        holds = np.abs(means.mean - truth) < special.stdtrit(means.used - 1, 0.975) * means.error
        decision = judge_slope(series, slope)
        is_false = decision.verdict == "violated"
        found.append([*holds, decision.low < slope < decision.high, is_false, series.kept.mean()])
    *shares, seeds = np.mean(found, axis=0)
    return *(f"{share:.1%}" for share in shares), f"{seeds:.0f}"


def row(*entries):
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20_000)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--root-seed", type=int, default=1)
    parser.add_argument("--store", type=Path)
    given = parser.parse_args()
    pools = {name: simulated(name, given.seeds, given.root_seed, given.store) for name in DESIGNS}

    heads = ("failed", "largest z of a control", "adjusted less plain", "adjusted", "gain")
    row("design", "α", "rule", "n", *heads)
    for name, pool in pools.items():
        for cell in cells(pool, "excess"):
            bias(name, cell)

    print()
    sizes = [f"mean at {n:,}" for n in DESIGNS["margin"]["n"]]
    row("study", "α", "rule", *sizes, "slope", "true slope `violated`", "seeds")
    ways = {
        "adjusted": {},
        "adjusted, precision 0.02": {"precision": 0.02},
        "plain": {"adjust": False},
        "plain, precision 0.05": {"adjust": False, "precision": 0.05},
    }
    rng = np.random.default_rng(0)
    for name, way in ways.items():
        for cell in cells(pools["margin"], "excess"):
            labels = cell.labels["alpha"], cell.labels["threshold_rule"]
            row(name, *labels, *coverage(cell, given.studies, rng, **way))


if __name__ == "__main__":
    main()
