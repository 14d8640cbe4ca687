"""How optimistic are the apparent AUC and a data-driven cut, and which correction is best?"""

import karmic_sim as km

ways = {"apparent": {}, "split": {}, "cv": {}, "bootstrap": {"resamples": 25}}
study = km.Study(
    name="validation",
    title="How optimistic are an apparent AUC and a tuned cut, and which correction is best?",
    names={"formula_law": "logistic"},
    description="The utility is the balanced accuracy, at the cut that is best in five folds.",
    distributions=[km.FormulaLaw("y ~ .", features=10, auc=0.75, prevalence=0.3)],
    estimators=[km.GLM(engine="newton")],
    threshold_rules=["empirical"],
    metrics=["balanced_accuracy"],
    outcomes=[
        km.Validation(measure, how, **options)
        for measure in ("auc", "utility")
        for how, options in ways.items()
    ],
    n=[100, 200, 400],
    seeds=200,
)
