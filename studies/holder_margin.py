"""Kernel estimates of a Hölder-smooth η, in one and two dimensions."""

import karmic_sim as km

study = km.Study(
    name="holder_margin",
    title="How fast does a tuned kernel classifier approach the best one?",
    names={"dim": "dimension"},
    distributions=[km.HolderMargin()],
    estimators=[
        km.NadarayaWatson("y ~ .", bandwidth="theory"),
        km.LocalPolynomial("y ~ .", degree=1, bandwidth="theory"),
    ],
    threshold_rules=["bisection", "oracle"],
    metrics=["f1"],
    n=[2**k for k in range(9, 18)],
    alpha=[0.5, 1, 2],
    vary={"dim": [1, 2]},
    seeds=300,
    claims=["estimation_rate", "plug_in_rate", "two_step_rate"],
)
