"""How often a constrained goal is missed, on a Gaussian law and on public data.

    python benchmarks/constraints.py law [--seeds 400]
    python benchmarks/constraints.py data [--splits 5]

On the law, half of the rows are negative. With held-out rows the share of misses is known exactly.
On data, a model gets 500 or 2,000 rows, and the other rows say whether the constraint is met. Their
own noise adds misses. The plain cut is the best that meets the constraint on the tuning rows.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from public_data import DEVELOPMENT, HELD_OUT
from real_data import MODELS, SIZES, remembering
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

MISSES = km.Outcome("slack", within=(None, 0))
SPECIFIC = km.constrained("sensitivity", "specificity >= 0.9")
SENSITIVE = km.constrained("specificity", "sensitivity >= 0.9")
PRECISE = km.constrained("recall", "precision >= 0.9")


def exact_misses(rows: int) -> float:
    """The binomial tail at the order statistic, averaged over the number of negative rows."""
    counts = np.arange(1, rows + 1)
    tails = stats.binom.sf(np.minimum(stats.binom.isf(0.1, counts, 0.9), counts - 1), counts, 0.9)
    return stats.binom.pmf(counts, rows, 0.5) @ tails


def on_the_law(seeds: int) -> None:
    forest = RandomForestClassifier(10, min_samples_leaf=5)
    for name, model, split, goals, count in [
        ("held out", km.GLM(), 0.5, [SPECIFIC, SENSITIVE], 5 * seeds),
        ("five folds", km.GLM(), 1, [SPECIFIC, PRECISE], seeds),
        ("five folds, forest", forest, 1, [SPECIFIC], seeds // 4),
    ]:
        for n in (100, 1000, 10_000):
            study = km.Study(
                name,
                distributions=[km.Gaussian(dim=3)],
                estimators=[model],
                threshold_rules=["smooth", "empirical"] if split == 1 else ["empirical"],
                metrics=goals,
                split=split,
                n=[n],
                seeds=count,
            )
            table = km.summarize(study.run(workers=0, progress=False), MISSES)
            exact = f", exactly {exact_misses(n // 2):.1%}" if split < 1 else ""
            for row in table.itertuples():
                found = f"{row.estimate:.1%} ({row.low:.1%} to {row.high:.1%}) of {count}{exact}"
                print(f"{name}, n = {n}, {row.metric}, {row.threshold_rule}: {found}", flush=True)


def on_data(splits: int) -> None:
    found = []
    for task in DEVELOPMENT + HELD_OUT:
        X, y = task.load()
        for seed, size in itertools.product(range(splits), SIZES):
            train, test, y_train, y_test = train_test_split(
                np.arange(len(y))[:, None], y, train_size=size, stratify=y, random_state=size + seed
            )
            for name in ("logistic", "random forest"):
                model = remembering(MODELS[name], X)
                for goal in (SPECIFIC, SENSITIVE):
                    fit = TwoStepClassifier(model, goal).fit(train, y_train).result_
                    cuts = {"plain": fit.tuning.guarantee.plain_cut[0], "confident": fit.threshold}
                    for cut, threshold in cuts.items():
                        called = fit.scores(test) > threshold
                        tn, fp, fn, tp = confusion_matrix(y_test, called, normalize="all").ravel()
                        slack, aim = goal.slack((tp, fp, fn, tn)), goal.objective(tp, fp, fn, tn)
                        found.append((goal.constraint, name, cut, slack < 0, slack < -0.05, aim))
    columns = ["constraint", "model", "cut", "missed", "missed by 0.05", "objective"]
    print(pd.DataFrame(found, columns=columns).groupby(columns[:3], sort=False).mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["law", "data"])
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "This cut holds")
    with threadpool_limits(1):
        on_the_law(options.seeds) if options.part == "law" else on_data(options.splits)
