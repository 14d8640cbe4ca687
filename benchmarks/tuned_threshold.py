"""Bisection's F1 excess against the best empirical cut and TunedThresholdClassifierCV.

python benchmarks/tuned_threshold.py [--seeds 2000] [--tuner-seeds 200]

The law is Gaussian(separation=2, prior=0.3, dim=5). The two-step classifier fits on half the rows.
scikit-learn's tuner is used as it is meant to be: it cross-validates on all but two of the rows,
then fits again on them. Both see the same samples.
"""

import argparse

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import karmic_sim as km


def f1(labels, called):
    """scikit-learn's f1_score, without the checks that take most of its time."""
    return 2 * np.sum(labels & called) / (labels.sum() + called.sum())


class Tuner:
    """Its threshold is moved into the intercept, so that the rule is `predict > 0.5`."""

    def fit(self, frame, *, rng=None):
        tuner = TunedThresholdClassifierCV(LogisticRegression(C=np.inf), scoring=make_scorer(f1))
        tuner.fit(frame.drop(columns="y").to_numpy(), frame["y"].to_numpy())
        self.intercept = tuner.estimator_.intercept_[0] - logit(tuner.best_threshold_)
        self.slopes = tuner.estimator_.coef_[0]
        return self

    def predict(self, frame):
        return expit(self.intercept + frame.to_numpy() @ self.slopes)

    def linear_index(self):
        return self.intercept, self.slopes


def shown(values):
    return f"{values.mean():.3g} ± {values.std(ddof=1) / len(values) ** 0.5:.1g}"


def ratio(top, bottom):
    """Of the means, with the standard error of paired seeds."""
    top = top[: len(bottom)]
    value = top.mean() / bottom.mean()
    error = np.std(top - value * bottom, ddof=1) / len(top) ** 0.5 / bottom.mean()
    return f"{value:.3f} ± {error:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--tuner-seeds", type=int, default=200)
    options = parser.parse_args()
    print("| n | bisection | empirical cut | tuner | bisection / empirical | bisection / tuner |")
    print("|--:|--:|--:|--:|--:|--:|")
    for n in (2**10, 2**13, 2**16):
        study = km.Study(
            "two_step",
            distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
            estimators=[km.GLM()],
            threshold_rules=["bisection", "empirical"],
            metrics=["f1"],
            n=[n],
            seeds=options.seeds,
        )
        peer = study.replace(
            estimators=[Tuner()], threshold_rules=[0.5], split=1 - 2 / n, seeds=options.tuner_seeds
        )
        (bisection, empirical), tuner = (
            each.run(workers=2)["excess"].squeeze().values for each in (study, peer)
        )
        cells = [
            *map(shown, (bisection, empirical, tuner)),
            ratio(bisection, empirical),
            ratio(bisection, tuner),
        ]
        print("|", " | ".join([f"{n:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
