"""Studies that hold every built-in of release 3f31d5f, and one of each kind of a user's own code.

`store/` is what that release wrote for them. Never edit either: a later release adds its own.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB

import karmic_sim as km

METRICS = [
    *("accuracy", "balanced_accuracy", "f1", "f2", "f0.5", "jaccard", "cohen_kappa"),
    *("g_mean", "h_mean", "q_mean", "mcc", "tp / (tp + fp + 3 * fn)"),
]
MEASURES = [
    *("l1", "ks", "sup_error", "disagreement", "confusion_gap"),
    *("matched_mass_ratio", "pointwise_error", "wald_level"),
]
RULES = ["bisection", "empirical", "oracle", 0.4]
SMALL = {"n": [300], "seeds": 2, "integration_points": 1024}
GAUSSIAN = km.Gaussian(2.0, 0.3, 2)


class Stated:
    """A fitted model whose numbers are exact, so that the law's key is alike on every platform."""

    def predict(self, frame):
        return frame["a"].to_numpy() / 64 + frame["b"].to_numpy() / 32 + 0.125


ROWS = pd.DataFrame({"a": np.arange(200) % 31, "b": np.arange(200) % 7})


@dataclass(frozen=True)
class Ring:
    radius: float = 1.0
    smoothness = 2.0

    def sample(self, n, rng):
        X = rng.normal(size=(n, 2))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return expit(2 * (self.radius**2 - (X**2).sum(axis=1)))


class Wider(km.Gaussian):
    pass


class Jittered:
    def fit(self, frame, *, rng=None):
        self.model = km.GLM().fit(frame)
        self.power = 1 + rng.random() / 10 + np.random.rand() / 10  # noqa: NPY002
        return self

    def predict(self, frame):
        return self.model.predict(frame) ** self.power


class Quantile:
    def choose(self, sample, metric):
        return np.quantile(sample.scores, 0.6 + sample.rng.random() / 10)


def dice(tp, fp, fn, tn):
    return 2 * tp / (2 * tp + fp + fn)


def noisy_threshold(replication):
    return replication.threshold + replication.rng.random()


built_in = km.Suite(
    "built_in",
    [
        km.Study(
            "metrics",
            distributions=[GAUSSIAN],
            estimators=[km.GLM()],
            metrics=METRICS,
            threshold_rules=RULES,
            **SMALL,
        ),
        km.Study(
            "families",
            distributions=[km.GaussianMargin(2.0, 0.3, 2), km.HolderMargin(2)],
            estimators=[km.GLM(), km.NadarayaWatson()],
            metrics=["f1", "g_mean"],
            alpha=[0.5, 1, 2],
            measures=MEASURES,
            **SMALL,
        ),
        km.Study(
            "estimators",
            distributions=[km.Gaussian(dim=2)],
            estimators={
                "newton": km.GLM(engine="newton"),
                "probit": km.GLM(link="probit"),
                "cloglog": km.GLM(link="cloglog"),
                "terms": km.GLM("y ~ poly(x1, 2) + ns(x2, 3) + x1:x2"),
                "cv": km.NadarayaWatson(bandwidth="cv", kernel="tricube"),
                "widths": km.NadarayaWatson(bandwidth=[0.5, 1.0], kernel="gaussian"),
                "linear": km.LocalPolynomial(scale=2.0),
                "quadratic": km.LocalPolynomial("y ~ x1", degree=2, bandwidth=1.5, method="exact"),
            },
            metrics=["f1"],
            vary={"prior": [0.3, 0.5], "split": [0.5, 0.7]},
            root_seed=7,
            **SMALL,
        ),
        km.Study(
            "empirical",
            distributions=[km.EmpiricalLaw(ROWS, Stated())],
            estimators=[km.GLM()],
            metrics=["f1"],
            measures=["l1", "ks"],
            **SMALL,
        ),
    ],
)
own = km.Study(
    "own",
    distributions=[Ring(), Wider(3.0, 0.4, 2)],
    estimators=[Jittered(), GaussianNB(), km.NadarayaWatson(bandwidth=lambda n: 3 * n**-0.2)],
    metrics=[dice],
    threshold_rules=["bisection", Quantile()],
    measures=[noisy_threshold, "l1"],
    **SMALL,
)
suite = km.Suite("released", [*built_in.studies, own])
