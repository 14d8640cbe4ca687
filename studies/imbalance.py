"""Do corrections for class imbalance improve a logistic risk model?"""

import numpy as np

import karmic_sim as km


class Logistic:
    def __init__(self, correction):
        self.correction = correction

    def fit(self, frame, *, rng):
        y = frame["y"].to_numpy()
        rare, common = sorted([np.flatnonzero(y == 1), np.flatnonzero(y == 0)], key=len)
        if self.correction == "undersampling":
            frame = frame.take(np.append(rng.choice(common, len(rare), replace=False), rare))
        if self.correction == "oversampling":
            extra = rng.choice(rare, len(common) - len(rare))
            frame = frame.take(np.append(np.arange(len(y)), extra))
        weights = len(common) / np.bincount(y)[y] if "weight" in self.correction else None
        return km.GLM().fit(frame, weights=weights)


corrections = {
    "the uncorrected fit": "It fits a logistic regression by maximum likelihood.",
    "undersampling": "It first drops random rows of the larger class, until the classes are equal.",
    "oversampling": "It first repeats random rows of the smaller class, until they are equal.",
    "class weighting": "It weights each row inversely to the size of its class.",
}
decisions = km.Outcome("net_benefit", at=[0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
calibration = ["calibration_intercept", "calibration_slope", "calibration_curve"]
study = km.Study(
    name="imbalance",
    title="Do corrections for class imbalance improve a logistic risk model?",
    names={"formula_law": "logistic"} | {how: (how, said) for how, said in corrections.items()},
    distributions=[km.FormulaLaw("y ~ .", [0.6, 0.5, 0.4, 0.3, 0.2, 0.1], 6, correlation=0.2)],
    estimators={how: Logistic(how) for how in corrections},
    threshold_rules=[0.5],
    outcomes=["brier", "auc", decisions, *calibration],
    measures=["sensitivity", "specificity"],
    n=[2500, 10_000],
    vary={"prevalence": [0.3, 0.1, 0.01]},
    seeds=200,
)
