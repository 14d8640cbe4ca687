"""The two-step algorithm with a logistic model, under three margin exponents."""

import karmic_sim as km

study = km.Study(
    name="gaussian_margin",
    title="How fast does a tuned logistic classifier approach the best one?",
    distributions=[km.GaussianMargin(separation=2.0, prior=0.3, dim=5)],
    estimators=[km.GLM("y ~ .")],
    threshold_rules=["bisection", "oracle"],
    metrics=["accuracy", "f1", "g_mean"],
    n=[2**k for k in range(8, 17)],
    alpha=[0.5, 1, 2],
    seeds=1500,
    variance_reduction=True,
    precision=0.026,
    claims=["two_step_rate", "plug_in_rate", "ks_bound"],
)
