"""The most powerful classifier at a specificity of 0.9: what does a guarantee cost?"""

import karmic_sim as km

misses = km.Outcome("slack", within=(None, 0))
study = km.Study(
    name="neyman_pearson",
    title="Neyman-Pearson classification: the plain cut against a confident one",
    description="A confidence of 0.5 stands for the plain cut, which leaves no margin.",
    distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
    estimators=[km.GLM()],
    metrics=[km.constrained("sensitivity", "specificity >= 0.9")],
    vary={"confidence": [0.5, 0.9]},
    threshold_rules=["empirical"],
    split=0.5,
    n=[250, 500, 1000, 2000, 4000, 8000],
    seeds=2000,
    claims=[
        km.BoundClaim(misses, at_most=0.1, where={"confidence": 0.9}, name="guarantee"),
        km.RateClaim("excess", -1),
    ],
)
