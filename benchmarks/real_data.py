"""Held-out F1 of the two-step classifier and of scikit-learn's tuned threshold, on real data.

    python benchmarks/real_data.py [--splits 30]

Every method gets the same logistic regression and the same training rows. TwoStep fits on half of
them and tunes on the rest. TunedThresholdClassifierCV keeps its defaults: it tunes by five-fold
cross-validation, then fits again on all of them.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedShuffleSplit, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import anes96, fair, randhie
from threadpoolctl import threadpool_limits

import karmic_sim as km

PEER = "TunedThresholdClassifierCV"
RULES = {"bisection": "bisection", "empirical": "empirical", "fixed 0.5": 0.5}
MODEL = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


def tasks() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """Each data set's own documentation credits its authors."""
    data = fair.load_pandas().data
    yield "`fair`: any affair", data.drop(columns="affairs"), data.affairs > 0
    data = randhie.load_pandas().data
    yield "`randhie`: 10 or more visits", data.drop(columns="mdvis"), data.mdvis >= 10
    data = anes96.load_pandas().data
    yield "`anes96`: votes Dole", data.drop(columns="vote"), data.vote == 1
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    yield "`breast_cancer`: malignant", X, y == 0
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    yield "`diabetes`: top quarter", X, y > y.quantile(0.75)
    X, y = datasets.load_digits(return_X_y=True, as_frame=True)
    yield "`digits`: an 8", X, y == 8


def compare(X: pd.DataFrame, y: pd.Series, splits: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """Each method's F1 on a held-out quarter, a row a split, and its CPU seconds in all."""
    scores, seconds = defaultdict(list), defaultdict(float)
    splitter = StratifiedShuffleSplit(splits, test_size=0.25, random_state=0)
    for seed, (train, test) in enumerate(splitter.split(X, y)):
        features, labels = X.iloc[train], y.iloc[train]
        for method in (PEER, *RULES):
            start = time.process_time()
            if method == PEER:
                fit = TunedThresholdClassifierCV(MODEL, scoring="f1").fit(features, labels)
            else:
                two_step = km.TwoStep(MODEL, "f1", threshold_rule=RULES[method])
                fit = two_step.fit(features.assign(y=labels), rng=seed)
            seconds[method] += time.process_time() - start
            scores[method].append(f1_score(y.iloc[test], fit.predict(X.iloc[test])))
    return pd.DataFrame(scores), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=30)
    splits = parser.parse_args().splits
    warnings.filterwarnings("ignore", "The scores are not calibrated")

    header = ["data", "rows", "positive", f"F1 of `{PEER}`", *RULES, "time ratio"]
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for name, X, y in tasks():
        scores, seconds = compare(X, y, splits)
        gaps = [scores[rule] - scores[PEER] for rule in RULES]
        cells = [
            *(name, f"{len(y):,}", f"{y.mean():.0%}", f"{scores[PEER].mean():.4f}"),
            *(f"{gap.mean():+.4f} ± {np.std(gap, ddof=1) / splits**0.5:.4f}" for gap in gaps),
            f"{seconds[PEER] / seconds['bisection']:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
