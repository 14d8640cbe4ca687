"""Do corrections for class imbalance improve a logistic risk model?"""

from dataclasses import dataclass

import karmic_sim as km


@dataclass(frozen=True)
class Logistic:
    correction: str

    def fit(self, frame, *, rng=None):
        sizes, classes = frame["y"].value_counts(), frame.groupby("y")
        if self.correction == "undersampling":
            frame = classes.sample(sizes.min(), random_state=rng)
        if self.correction == "oversampling":
            extra = frame[frame["y"] == sizes.idxmin()]
            extra = extra.sample(sizes.max() - sizes.min(), replace=True, random_state=rng)
            frame = frame.loc[[*frame.index, *extra.index]]
        weights = 1 / frame["y"].map(sizes / sizes.max()) if "weights" in self.correction else None
        return km.GLM().fit(frame, weights=weights)


corrections = {
    "no correction": "It fits a logistic regression by maximum likelihood.",
    "undersampling": "It first drops random rows of the larger class, until the classes are equal.",
    "oversampling": "It first repeats random rows of the smaller class, until they are equal.",
    "class weights": "It weights each row inversely to the size of its class.",
}
calibration = ["calibration_intercept", "calibration_slope"]
law = km.FormulaLaw("y ~ .", [0.6, 0.5, 0.4, 0.3, 0.2, 0.1], features=6, correlation=0.2)
study = km.Study(
    name="imbalance",
    title="Do corrections for class imbalance improve a logistic risk model?",
    description="A logistic model, cut at 0.5, with each correction and with none.",
    names={"formula_law": "logistic"} | {how: (how, said) for how, said in corrections.items()},
    distributions=[law],
    methods={how: km.TwoStep(Logistic(how), cv=2, threshold_rule=0.5) for how in corrections},
    metrics=["accuracy"],
    outcomes=["auc", "brier", *calibration, "sensitivity", "specificity"],
    n=[2500, 10_000],
    vary={"prevalence": [0.3, 0.1, 0.01]},
    seeds=200,
)
