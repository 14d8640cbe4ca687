"""The regret of a tuned threshold on public data, against scikit-learn's threshold tuner.

    python benchmarks/real_data.py [--splits 5] [--save FILE.csv]

Each data set gives 500 or 2,000 training rows at random, and the other rows are the test set.
Regret is the metric at the test set's best cut, for the model of all the training rows, less the
metric of the method's predictions. The tuner and the default are given only the model and the
metric. The best cut and the bagged cut get the default's five folds, and share its fits.
The times come from separate fits, which share nothing.
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from public_data import DEVELOPMENT, HELD_OUT
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

SIZES = (500, 2000)
METRICS = [km.metric(name) for name in ("f1", "mcc", "g_mean", "balanced_accuracy")]
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "logistic, balanced weights": make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000, class_weight="balanced")
    ),
    "random forest": RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
    "naive Bayes": GaussianNB(),
}


def best_cut(scores: np.ndarray, labels: np.ndarray, metric: Any) -> tuple[float, float]:
    """The best threshold, midway between two scores, and the metric there."""
    order = np.argsort(scores)
    scores, labels = scores[order], labels[order]
    ends = np.flatnonzero(np.diff(scores))
    if not len(ends):
        return scores[0], metric(0.0, 0.0, labels.mean(), 1 - labels.mean())
    fn, tn = labels.cumsum()[ends], (~labels).cumsum()[ends]
    values = metric(*np.array([labels.sum() - fn, (~labels).sum() - tn, fn, tn]) / len(labels))
    at = ends[values.argmax()]
    return (scores[at] + scores[at + 1]) / 2, values.max()


class BaggedCut:
    """The mean of the best cuts of 50 bootstrap resamples, as in R's cutpointr."""

    def choose(self, sample: Any, metric: Any) -> float:
        resamples = sample.rng.integers(sample.size, size=(50, sample.size))
        cuts = [best_cut(sample.scores[at], sample.labels[at], metric)[0] for at in resamples]
        return float(np.mean(cuts))


def remembering(model: Any, X: np.ndarray) -> Any:
    """The model as a classifier of row numbers, which is fitted once to each set of rows."""
    known: dict[bytes, np.ndarray] = {}

    class Remembered(ClassifierMixin, BaseEstimator):
        def fit(self, rows: np.ndarray, y: np.ndarray) -> Any:
            if (key := rows.tobytes()) not in known:
                known[key] = clone(model).fit(X[rows[:, 0]], y).predict_proba(X)
            self.classes_, self.probabilities_ = np.unique(y), known[key]
            return self

        def predict_proba(self, rows: np.ndarray) -> np.ndarray:
            return self.probabilities_[rows[:, 0]]

        def predict(self, rows: np.ndarray) -> np.ndarray:
            return self.classes_[self.predict_proba(rows).argmax(axis=1)]

    return Remembered()


def methods(model: Any, metric: Any) -> dict[str, Any]:
    return {
        "no tuning": model,
        "halves": TwoStepClassifier(model, metric, split=0.5, threshold_rule="bisection"),
        "the tuner": TunedThresholdClassifierCV(model, scoring=metric.scorer()),
        "best cut": TwoStepClassifier(model, metric, threshold_rule="empirical"),
        "bagged cut": TwoStepClassifier(model, metric, threshold_rule=BaggedCut()),
        "default": TwoStepClassifier(model, metric),
    }


def regrets(X: np.ndarray, y: np.ndarray, seed: int) -> Iterator[dict[str, Any]]:
    """Each method's regret in thousandths, for each size, model and metric."""
    for size, (name, plain) in itertools.product(SIZES, MODELS.items()):
        train, test, y_train, y_test = train_test_split(
            np.arange(len(y))[:, None], y, train_size=size, stratify=y, random_state=size + seed
        )
        model = remembering(plain, X)
        scores = clone(model).fit(train, y_train).predict_proba(test)[:, 1]
        for metric in METRICS:
            best, scorer = best_cut(scores, y_test, metric)[1], metric.scorer()
            yield {"split": seed, "size": size, "model": name, "metric": metric.name} | {
                label: 1000 * (best - scorer(method.fit(train, y_train), test, y_test))
                for label, method in methods(model, metric).items()
            }


def seconds(X: np.ndarray, y: np.ndarray) -> Iterator[dict[str, Any]]:
    """CPU time for F1 on 2,000 rows. Most of the tuner's is in its scorer, and ours is quicker."""
    X, _, y, _ = train_test_split(X, y, train_size=SIZES[-1], stratify=y, random_state=0)
    for name, model in MODELS.items():
        taken: dict[str, Any] = {"model": name}
        for label, method in {
            "the tuner": TunedThresholdClassifierCV(model, scoring="f1"),
            "with our scorer": TunedThresholdClassifierCV(model, scoring=METRICS[0].scorer()),
            "default": TwoStepClassifier(model, "f1"),
        }.items():
            start = time.process_time()
            method.fit(X, y)
            taken[label] = time.process_time() - start
        yield taken


def ratio(found: pd.DataFrame, other: str) -> str:
    """Of the mean regrets, with a standard error over the data sets."""
    value = found["default"].mean() / found[other].mean()
    gaps = (found["default"] - value * found[other]).groupby(found.data).mean()
    return f"{value:.2f} ± {gaps.sem() / found[other].mean():.2f}"


def show(found: pd.DataFrame) -> None:
    labels = list(methods(None, METRICS[0]))
    rivals = ["no tuning", "the tuner", "bagged cut"]
    held_out = found.data.isin([task.name for task in HELD_OUT])
    print("| |", " | ".join([*labels, *(f"default / {rival}" for rival in rivals)]), "|")
    print("|---|" + "--:|" * (len(labels) + len(rivals)))
    for name, part in [
        ("all", found),
        ("development sets", found[~held_out]),
        ("held-out sets", found[held_out]),
        *found.groupby("model", sort=False),
        *found.groupby("metric", sort=False),
        *(
            (f"held out: {name}", part)
            for name, part in found[held_out].groupby("model", sort=False)
        ),
    ]:
        means = (f"{mean:.1f}" for mean in part[labels].mean())
        print("|", " | ".join([name, *means, *(ratio(part, rival) for rival in rivals)]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--save", help="a CSV file for every regret, written after each split")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The scores are not calibrated")
    data = {task.name: task.load() for task in DEVELOPMENT + HELD_OUT}

    times = pd.DataFrame(row for X, y in data.values() for row in seconds(X, y))
    print(
        "Mean CPU seconds:",
        times.groupby("model", sort=False).mean().round(3),
        sep="\n",
        flush=True,
    )
    rows: list[dict[str, Any]] = []
    for seed in range(options.splits):
        rows += [{"data": name} | row for name in data for row in regrets(*data[name], seed)]
        if options.save:
            pd.DataFrame(rows).to_csv(options.save, index=False)
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
