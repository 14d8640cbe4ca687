"""Is the KS distance bounded by the L1 error? Real estimators, and a counterexample."""

import karmic_sim as km

study = km.Study(
    name="ks_lemma",
    title="Does a small error in the scores mean a small error in their distribution?",
    description="Lemma C.6 bounds the KS distance between the laws of η and of its estimate by a "
    "constant times their L1 distance. This study follows the ratio as n grows, for three "
    "estimators, and as a narrow bump on η shrinks.",
    distributions=[km.GaussianMargin(separation=2.0, prior=0.3, dim=5)],
    estimators=[
        km.GLM("y ~ ."),
        km.NadarayaWatson("y ~ x1", bandwidth="theory"),
        km.LocalPolynomial("y ~ x1", degree=1, bandwidth="theory"),
    ],
    metrics=["f1"],
    n=[2**k for k in range(9, 18)],
    alpha=[0.5, 1, 2],
    seeds=300,
    claims=[
        km.claim(name, counterexample=True)
        for name in ("ks_bound", "ks_sqrt_bound", "confusion_bound")
    ],
)
