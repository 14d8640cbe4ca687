"""Whole methods for a classifier that is tuned to a metric, as the positive class grows rare."""

from dataclasses import dataclass

import numpy as np

import karmic_sim as km

try:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import TunedThresholdClassifierCV
except ImportError:
    raise km.KarmicError("this study needs scikit-learn: pip install scikit-learn") from None


@dataclass(frozen=True)
class WeightedERM:
    """Weighted logistic regressions on half of the rows, of which the other half picks the best.

    A false positive costs c and a false negative 1 − c, for `costs` values of c.
    """

    costs: int = 12

    def fit(self, frame, *, metric, rng):
        labels, half = frame.pop("y").to_numpy(), len(frame) // 2
        rows = frame.to_numpy()

        def fitted(cost):
            model = LogisticRegression(C=np.inf, class_weight={0: cost, 1: 1 - cost})
            return model.fit(rows[:half], labels[:half])

        def utility(model):
            cells = 2 * model.predict(rows[half:]) + labels[half:]
            tn, fn, fp, tp = np.bincount(cells, minlength=4) / len(cells)
            return metric(tp, fp, fn, tn)

        best = max(map(fitted, np.linspace(0, 0.75, self.costs + 1)[1:]), key=utility)
        return Hyperplane(best.intercept_[0], best.coef_[0])


@dataclass(frozen=True)
class Hyperplane:
    intercept: float
    slopes: np.ndarray

    def predict(self, frame):
        return self.intercept + frame.to_numpy() @ self.slopes > 0

    def linear_index(self):
        return self.intercept, self.slopes, "logit"


def tuner(metric):
    return TunedThresholdClassifierCV(LogisticRegression(C=np.inf), scoring=metric.scorer())


study = km.Study(
    name="threshold_rules",
    title="Which way of tuning a classifier to a metric works best?",
    names={
        "prior": "share of positives",
        "weighted ERM": (
            "weighted ERM",
            "It fits logistic regressions with 12 pairs of class costs to half of the rows, and "
            "keeps the one that does best on the other half.",
        ),
    },
    description="Six ways from n rows to a classifier, each built on logistic regression and given "
    "the same samples: the plug-in rule with two ways to cut, cross-fitting with the smooth rule, "
    "scikit-learn's tuner, a cost-weighted fit, and balanced class weights with no tuning.",
    distributions=[km.Gaussian(separation=2.0, dim=5)],
    estimators={"plug-in": km.GLM()},
    split=0.5,
    threshold_rules=["bisection", "empirical"],
    methods={
        "cross-fitted": km.TwoStep(km.GLM()),
        "scikit-learn's tuner": tuner,
        "weighted ERM": WeightedERM(),
        "balanced weights": LogisticRegression(C=np.inf, class_weight="balanced"),
    },
    metrics=["f1", "mcc"],
    n=[2**10, 2**12, 2**14],
    vary={"prior": [0.3, 0.1, 0.03]},
    seeds=50,
)
