"""The logistic MLE at dim = n/10, whose coefficients are too large at every n."""

import karmic_sim as km


def law(dim):
    """Equal coefficients on independent normal features. The true logit has a variance of 5."""
    return km.FormulaLaw("y ~ .", coefficients=[(5 / dim) ** 0.5] * dim, features=dim)


def inflation(replication):
    """The slope of the fitted coefficients on the true ones, through the origin."""
    true, fitted = (each.params.to_numpy()[1:] for each in (replication.law, replication.fit))
    return fitted @ true / (true @ true)


inflation.long_name = "inflation of the coefficients"
inflation.target = 1

study = km.Study(
    name="high_dimension",
    title="Does logistic regression overstate its coefficients when there are many features?",
    names={
        "dim = n/10": "one feature for every ten rows",
        "dim = 25": "25 features",
        "inflation": (
            "inflation of the coefficients",
            "The inflation is the slope of the fitted coefficients on the true ones.",
        ),
    },
    description="With a fixed number of features the MLE's bias fades as n grows. With a feature "
    "for every ten rows it does not: the coefficients stay too large by a constant factor, and the "
    "predictions stay too extreme.",
    distributions={"dim = n/10": km.by_n(lambda n: law(n // 10)), "dim = 25": law(25)},
    estimators={"MLE": km.GLM()},
    outcomes=[inflation, "calibration_slope", "auc"],
    n=[250, 500, 1000, 2000, 4000],
    seeds=100,
)
