"""Studies that hold everything that release f89f1d8 added, written with its defaults.

`store/` is what that release wrote for them. Never edit either: a later release adds its own.
The study "edition" was run with `PINNED_POWER=1` in the environment, and then without it.
"""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

STANDARD = [
    *("auc", "brier", "log_loss", "calibration_slope", "calibration_intercept"),
    *("sensitivity", "specificity", "ppv", "npv", "confusion_shift"),
]
SMALL = {"n": [300], "seeds": 2, "integration_points": 1024}
GAUSSIAN = km.Gaussian(2.0, 0.3, 2)
ROWS = pd.DataFrame({"a": np.arange(200) % 31 / 8, "b": np.arange(200) % 7 / 2})


class Midpoint:
    def fit(self, frame, *, metric, rng):
        self.cut = frame.groupby("y")["x1"].mean().mean() + rng.random() / 10
        return self

    def predict(self, frame):
        return frame["x1"] > self.cut


@dataclass(frozen=True)
class Powered:
    def fit(self, frame, *, rng=None):
        return PoweredFit(km.GLM().fit(frame), float(os.environ.get("PINNED_POWER", 2)))


@dataclass(frozen=True)
class PoweredFit:
    model: object
    power: float

    def predict(self, frame):
        return self.model.predict(frame) ** self.power


def slope(replication):
    return replication.fit.summary().table.loc["x1", ["estimate", "low", "high"]].to_dict()


suite = km.Suite(
    "released",
    [
        km.Study(
            "methods",
            distributions=[GAUSSIAN],
            estimators=[km.GLM()],
            methods={
                "halves": km.TwoStep(km.GLM()),
                "share": km.TwoStep(km.GLM(), split=0.7, threshold_rule="empirical"),
                "folds": km.TwoStep(km.GLM(), cv=5),
                "all rows": km.TwoStep(km.GLM(), cv=2, threshold_rule=0.5),
                "scikit": LogisticRegression(),
                "classifier": TwoStepClassifier(LogisticRegression()),
                "by metric": lambda metric: LogisticRegression(C=1 / len(metric.name)),
                "mine": Midpoint(),
            },
            metrics=["f1", "mcc"],
            **SMALL,
        ),
        km.Study(
            "laws",
            distributions={
                "normal": km.FormulaLaw("y ~ .", [1, -0.5], 2, correlation=0.3, prevalence=0.25),
                "product": km.FormulaLaw("y ~ x1 * x2", [1, 0.5, 0.25], 2, link="probit"),
                "mixed": km.FormulaLaw(
                    "y ~ age + site",
                    [0.5, 1.0],
                    {"age": scipy.stats.gamma(2), "site": {"north": 0.75, "south": 0.25}},
                    intercept=-2,
                ),
                "rows": km.FormulaLaw("y ~ a + b", [0.5, -0.5], ROWS),
                "shifted": km.Shifted(km.Gaussian(prior=0.5, dim=2), GAUSSIAN),
                "noisy": km.LabelNoise(GAUSSIAN, 0.125),
                "by class": km.LabelNoise(GAUSSIAN, {0: 0.0625, 1: 0.25}),
            },
            estimators=[km.GLM()],
            metrics=["f1"],
            measures=["auc"],
            **SMALL,
        ),
        km.Study(
            "sized",
            distributions=[km.by_n(lambda n: km.Gaussian(prior=0.3, dim=n // 100))],
            estimators={
                "firth": km.GLM(penalty="firth"),
                "ridge": km.by_n(lambda n: km.GLM(penalty="ridge", strength=n / 100)),
            },
            threshold_rules=["bisection", "smooth"],
            exclude=lambda estimator, n: estimator == "firth" and n > 200,
            metrics=["f1"],
            **SMALL | {"n": [200, 400]},
        ),
        km.Study(
            "standard",
            distributions=[GAUSSIAN],
            estimators={"glm": km.GLM(), "knn": KNeighborsClassifier(5)},
            metrics=["f1"],
            outcomes=STANDARD,
            **SMALL,
        ),
        km.Study(
            "precise",
            distributions=[GAUSSIAN],
            estimators=[km.GLM()],
            metrics=["f1"],
            measures=[slope],
            variance_reduction=True,
            precision=0.1,
            **SMALL | {"seeds": 200},
        ),
        km.Study(
            "separated",
            distributions=[km.Gaussian(3.0, 0.3, 2)],
            estimators=[km.GLM()],
            methods={"folds": km.TwoStep(km.GLM(), cv=5)},
            metrics=["f1"],
            **SMALL | {"n": [24, 80], "seeds": 12},
        ),
        km.Study(
            "edition", distributions=[GAUSSIAN], estimators=[Powered()], metrics=["f1"], **SMALL
        ),
    ],
)
