"""Bisection against other ways to choose a threshold, on rare classes and miscalibrated scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

import karmic_sim as km

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.metrics import make_scorer
    from sklearn.model_selection import TunedThresholdClassifierCV
except ImportError:
    raise km.KarmicError("this study needs scikit-learn: pip install scikit-learn") from None


@dataclass(frozen=True)
class Rebalanced:
    """A logistic fit moved to even class priors, which is what balanced class weights do."""

    def fit(self, frame, *, rng=None):
        intercept, slopes, _ = km.GLM("y ~ .").fit(frame).linear_index()
        return LogisticScores(intercept - logit(frame["y"].mean()), slopes)


@dataclass(frozen=True)
class LogisticScores:
    intercept: float
    slopes: dict

    def predict(self, frame):
        return expit(self.intercept + frame[list(self.slopes)].to_numpy() @ [*self.slopes.values()])

    def linear_index(self):
        return self.intercept, self.slopes, "logit"


class GivenScores(ClassifierMixin, BaseEstimator):
    """Hands scikit-learn the scores that every other rule sees."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


class TunedThresholdCV:
    """scikit-learn's tuner with its defaults: 100 thresholds, scored on 5 folds."""

    def choose(self, sample, metric):
        def score(labels, called):
            tn, fp, fn, tp = (np.bincount(2 * labels + called, minlength=4) / len(labels)).tolist()
            return metric((tp, fp, fn, tn))

        tuner = TunedThresholdClassifierCV(GivenScores(), scoring=make_scorer(score))
        return tuner.fit(sample.scores[:, None], sample.labels.astype(int)).best_threshold_


study = km.Study(
    name="threshold_rules",
    description="Four ways to choose the threshold, all on the same scores. Bisection reads the "
    "scores as probabilities, so it should do well when the model is right and badly when it is "
    "miscalibrated.",
    distributions=[km.Gaussian(separation=2.0, dim=5)],
    estimators={"right": km.GLM("y ~ ."), "miscalibrated": Rebalanced()},
    threshold_rules=["bisection", "empirical", 0.5, TunedThresholdCV()],
    metrics=["f1", "mcc"],
    n=[2**10, 2**12, 2**14, 2**16],
    vary={"prior": [0.3, 0.1, 0.01]},
    seeds=200,
)
