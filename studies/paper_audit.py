"""A verdict on every claim of the paper, with negative controls."""

import numpy as np
from scipy import stats

import karmic_sim as km

GAUSSIAN = km.GaussianMargin(separation=2.0, prior=0.3, dim=5)
# Unlike G-mean, its square has a bounded Hessian, so it meets the assumptions of Lemma 5.1.
METRICS = {"f1": "f1", "g_mean_squared": "tpr * tnr"}
RATES = [
    "two_step_rate",
    "bayes_optimality",
    "margin",
    "estimation_rate",
    "pointwise_tail",
    "disagreement_rate",
    "excess_linearisation",
    "plug_in_rate",
    "curved_plug_in_rate",
    "threshold_rate",
    "two_step_tail",
    "confusion_rate",
    "matched_mass",
]


class ThreeRiskGroups:
    """The one feature is η itself, which is near 0.05, 0.4 or 0.95. MCC has two peaks here."""

    weights = np.array([0.6, 0.3, 0.1])
    a, b = np.array([2.0, 16.0, 38.0]), np.array([38.0, 24.0, 2.0])

    def sample(self, n, rng):
        group = rng.choice(3, size=n, p=self.weights)
        eta = rng.beta(self.a[group], self.b[group])
        return eta[:, None], rng.random(n) < eta

    def eta(self, X):
        return X[:, 0]

    def density(self, threshold):
        return stats.beta.pdf(np.asarray(threshold)[..., None], self.a, self.b) @ self.weights

    def confusion(self, threshold):
        at, mean = np.asarray(threshold)[..., None], self.a / (self.a + self.b)
        return tuple(
            tail(at, self.a + y, self.b + 1 - y) @ (self.weights * (mean if y else 1 - mean))
            for tail in (stats.beta.sf, stats.beta.cdf)
            for y in (1, 0)
        )


population = km.Study(
    name="population",
    names={
        "three_risk_groups": (
            "three risk groups",
            "In the law of three risk groups the one feature is η itself, which is near 0.05, 0.4 "
            "or 0.95.",
        )
    },
    description="The claims that need no sampling, by quadrature.",
    distributions=[km.Gaussian(separation=2.0, prior=0.3), ThreeRiskGroups()],
    estimators=[km.GLM("y ~ .")],
    metrics=[
        *("accuracy", "balanced_accuracy", "f1", "f2", "jaccard", "cohen_kappa"),
        *("g_mean", "h_mean", "q_mean", "mcc"),
    ],
    n=[1024],
    seeds=20,
    claims=[
        *("bayes_optimality", "bayes_threshold", "characteristic_bound"),
        *("logistic_posterior", "logistic_lipschitz"),
    ],
)

logistic = km.Study(
    name="logistic",
    description="The paper's first example: the logistic MLE on the Gaussian model.",
    distributions=[GAUSSIAN],
    estimators=[km.GLM("y ~ .")],
    metrics=METRICS,
    names={"g_mean_squared": "squared G-mean"},
    n=[2**k for k in range(8, 17)],
    alpha=[0.5, 1, 2],
    # The claims about tails need these, so no cell stops early.
    seeds=300,
    variance_reduction=True,
    claims=[
        *RATES,
        km.claim("ks_bound", counterexample=True),
        km.claim("ks_sqrt_bound", counterexample=True),
        km.claim("confusion_bound", counterexample=True),
    ],
)

normality = km.Study(
    name="normality",
    description="The distribution of the logistic MLE, which takes many seeds but few sizes.",
    distributions=[GAUSSIAN],
    estimators=[km.GLM("y ~ .")],
    metrics=METRICS,
    names={"g_mean_squared": "squared G-mean"},
    n=[2**10, 2**14],
    alpha=[0.5, 1, 2],
    seeds=1000,
    claims=["mle_normality"],
)

kernels = km.Study(
    name="kernels",
    description="The paper's second example: kernel estimates of a Hölder-smooth η.",
    distributions=[km.HolderMargin(dim=1)],
    estimators=[
        km.NadarayaWatson("y ~ x1", bandwidth="theory"),
        km.LocalPolynomial("y ~ x1", degree=1, bandwidth="theory"),
    ],
    metrics=METRICS,
    names={"g_mean_squared": "squared G-mean"},
    n=[2**k for k in range(9, 18)],
    alpha=[0.5, 1, 2],
    seeds=500,
    claims=[*RATES, "sup_norm_rate"],
)

constant = km.Study(
    name="constant",
    description="The constant of the rate, which takes a precise mean to check to 5%.",
    distributions=[GAUSSIAN],
    estimators=[km.GLM("y ~ .")],
    threshold_rules=["oracle"],
    metrics=["f1"],
    n=[2**12, 2**14, 2**16],
    alpha=[0.5, 1, 2],
    seeds=4000,
    variance_reduction=True,
    precision=0.01,
    claims=["plug_in_constant"],
)

controls = km.Study(
    name="negative_controls",
    description="Rules that the theory does not cover, held to its rates. These must fail, or the "
    "tests have no power.",
    distributions=[GAUSSIAN],
    estimators=[km.GLM("y ~ .")],
    threshold_rules=[0.5, "empirical"],
    metrics=["f1"],
    n=[2**k for k in range(8, 17)],
    seeds=1000,
    claims=[
        km.claim("plug_in_rate", rules=[0.5]),
        km.claim("two_step_rate", rules=["empirical"]),
        km.claim("two_step_tail", rules=["empirical"]),
    ],
)

study = km.Suite(
    "paper_audit",
    [logistic, population, normality, kernels, constant, controls],
    title="Do the theorems of Yan, Koyejo, Zhong and Ravikumar (2018) hold?",
    description="Each claim in the supplement of Yan, Koyejo, Zhong and Ravikumar, Binary "
    "Classification with Karmic, Threshold-Quasi-Concave Metrics (ICML 2018), put to a test.",
)
