"""Each route to the excess, L1 and KS, against one that shares nothing with it."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler

import karmic_sim as km
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.distributions.integrals.comparison import Comparison, Points
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.distributions.integrals.population import Population

F1 = km.metric("f1")


def by_adaptive_quadrature(alpha, pivot, intercept, slope, noise, threshold, metric):
    """The excess of a linear rule, in the variable s = |x₁ − pivot|^α."""
    offset = intercept - special.logit(threshold)
    crossing = -offset / slope - pivot
    turns = np.abs(crossing + noise / slope * np.array([-10, -3, 0, 3, 10])) ** alpha

    def integral(weight, label):
        def integrand(s, side):
            x = pivot + side * s ** (1 / alpha)
            share, mean = (0.3, 1) if label else (0.7, -1)
            return share * math.exp(-((x - mean) ** 2) / 2) * weight(x, side)

        edges = np.unique([0, *turns, 1, 3**alpha, 12**alpha])
        return sum(
            integrate.quad(integrand, low, high, (side,), epsabs=1e-17, epsrel=1e-10)[0]
            for side in (-1, 1)
            for low, high in pairwise(edges)
        )

    def change(x, side):
        return -side * special.ndtr(-side * (offset + slope * x) / noise)

    best = np.array([integral(lambda x, side, s=s: side == s, y) for s in (1, -1) for y in (1, 0)])
    tp, fp = integral(change, 1), integral(change, 0)
    return metric(best / best.sum()) - metric((best + np.array([tp, fp, -tp, -fp])) / best.sum())


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("alpha", [0.5, 1, 3])
@pytest.mark.parametrize("n", [256, 2**20])
@pytest.mark.parametrize("name", ["f1", "g_mean"])
def test_a_linear_rules_excess_equals_adaptive_quadrature(declare, alpha, n, name):
    family = km.GaussianMargin(2, 0.3, 5)
    study = declare(distributions=[family], alpha=[alpha], n=[n], metrics=[name])
    run = study.replay(seed=0)
    intercept, slope, *others = run.fit.params
    pivot = (special.logit(run.bayes_threshold) - special.logit(0.3)) / 2
    expected = by_adaptive_quadrature(
        alpha, pivot, intercept, slope, math.hypot(*others), run.threshold, km.metric(name)
    )
    assert run.excess == pytest.approx(expected, rel=1e-4)


def comparisons(law, intercept, slopes, link="logit", points=2**18, seed=0):
    population = Population(law)
    index = LinearIndex(intercept, dict(zip(population.columns, slopes, strict=True)), link)
    parts = (
        Points(population, lambda: np.random.default_rng(seed), points, 10_000),
        lambda X: LINKS[link].to_probability(intercept + X @ slopes),
    )
    return LinearComparison(*parts, index), Comparison(*parts)


@pytest.mark.parametrize(
    ("alpha", "intercept", "slopes", "link"),
    [
        (1, -0.6, [1.7, 0.2], "logit"),
        (0.5, -0.8, [2.1, 0.05], "logit"),
        (0.5, -0.7, [2.2], "logit"),
        (2, -0.5, [1.1, 0.1], "probit"),
        (1, -1.2, [1.4], "cloglog"),
        (1, -0.8, [0.0, 0.05], "logit"),
        (2, -0.8, [0.0], "logit"),
        (1, 0.3, [-1.0, 2.0], "logit"),
    ],
)
def test_closed_forms_and_sobol_points_agree(alpha, intercept, slopes, link):
    law = km.GaussianMargin(2, 0.3, len(slopes)).at(alpha, F1)
    exact, general = comparisons(law, intercept, np.array(slopes), link)
    bayes = law.bayes_rule(F1)
    for threshold in (0.0, 0.3, bayes.threshold, 1.0):
        theirs, error = general.assess(threshold, bayes, F1)
        assert F1(exact.assess(threshold, bayes, F1)[0]) == pytest.approx(
            F1(theirs), abs=5 * error + 2e-6
        )
    assert exact.l1() == pytest.approx(general.l1(), rel=1e-3)
    assert exact.ks() == pytest.approx(general.ks(), rel=2e-3, abs=1.5e-4)
    assert exact.confusion_gap() == pytest.approx(general.confusion_gap(), rel=2e-3, abs=2e-4)


def test_ks_on_the_gaussian_model_equals_a_direct_search():
    exact, _ = comparisons(km.Gaussian(2, 0.3, 2), -0.84, np.array([2.02, 0.01]))

    def gap(t):
        def cdf(intercept, slope, scale):
            return sum(
                w * stats.norm.cdf(t, intercept + m * slope, scale)
                for w, m in ((0.3, 1), (0.7, -1))
            )

        return -abs(cdf(-0.84, 2.02, math.hypot(2.02, 0.01)) - cdf(special.logit(0.3), 2, 2))

    assert exact.ks() == pytest.approx(-gap(np.linspace(-12, 12, 100_001)).min(), rel=2e-4)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_integrals_on_the_holder_family_equal_those_of_a_known_estimate(alpha):
    law = km.HolderMargin(2).at(alpha, F1)
    bayes = law.bayes_rule(F1)

    def estimate(X):
        return np.clip(law.eta(X) + 0.03 * (X[:, 1] - 0.3), 0, 1)

    found = Comparison(
        Points(Population(law), lambda: np.random.default_rng(0), 2**17, 10_000), estimate
    )
    confusion, error = found.assess(bayes.threshold, bayes, F1)
    # Along each line x₂ = const the rule is a threshold on η, whose matrix is in closed form.
    expected, _ = integrate.quad_vec(
        lambda x2: np.array(law.confusion(bayes.threshold - 0.03 * (x2 - 0.3))), 0, 1, points=[0.3]
    )
    assert abs(F1(confusion) - F1(expected)) < 4 * error < 0.05 * (bayes.utility - F1(expected))
    assert found.sup_error() == pytest.approx(0.021, rel=1e-9)
    lines = np.random.default_rng(0).random((2_000_000, 2))
    assert found.l1() == pytest.approx(np.abs(estimate(lines) - law.eta(lines)).mean(), rel=2e-3)


class BlackBox:
    """A scikit-learn model that does not tell its linear rule."""

    def fit(self, frame, *, rng=None):
        self.model = LogisticRegression().fit(frame.drop(columns="y"), frame["y"])
        return self

    def predict(self, frame):
        return self.model.predict_proba(frame)[:, 1]


class Spelled(BlackBox):
    def linear_index(self):
        return self.model.intercept_[0], self.model.coef_[0]


class OnlyASampler:
    def sample(self, n, rng):
        return km.Gaussian(2, 0.3, 5).sample(n, rng)

    def eta(self, X):
        return km.Gaussian(2, 0.3, 5).eta(X)


def test_the_general_integration_is_within_its_stated_error_for_a_scikit_learn_model(declare):
    results = declare(
        distributions={"closed": km.Gaussian(2, 0.3, 5), "bare": OnlyASampler()},
        estimators={"black_box": BlackBox(), "spelled": Spelled()},
        metrics=["f1", "g_mean"],
        n=[512, 16384],
        seeds=25,
    ).run()
    exact = results.sel(distribution="closed", estimator="spelled")
    assert (exact["excess_error"] == 0).all()
    for law in ("closed", "bare"):
        general = results.sel(distribution=law, estimator="black_box")
        scores = ((general["excess"] - exact["excess"]) / general["excess_error"]).values
        # The error has 7 degrees of freedom, so these follow Student's t: 91% are within 2.
        assert np.mean(np.abs(scores) < 2) > 0.8
        assert np.abs(scores).max() < 8
        assert np.median(np.abs(scores)) > 0.3, "an inflated error would pass the rest"
        assert (general["excess_error"] / exact["excess"]).median() < 0.05


@pytest.mark.parametrize(
    ("model", "is_linear"),
    [
        (LogisticRegression(), True),
        (LinearDiscriminantAnalysis(), True),
        (make_pipeline(StandardScaler(), LogisticRegression(fit_intercept=False)), True),
        (GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2), True),
        (make_pipeline(MinMaxScaler(clip=True), LogisticRegression()), False),
        (make_pipeline(PolynomialFeatures(2), LogisticRegression()), False),
        (SGDClassifier(loss="modified_huber"), False),
    ],
)
def test_scikit_learns_linear_models_and_no_others_are_integrated_exactly(
    declare, model, is_linear
):
    study = declare(estimators=[model], measures=["brier"], n=[256], seeds=1, threshold_rules=[0.3])
    results, run = study.run(), study.replay(seed=0)
    assert (results["brier_error"].item() == 0) == is_linear
    at_points = run.expect(lambda eta, estimate: (estimate - eta) ** 2 + eta * (1 - eta))
    assert results["brier"].item() == pytest.approx(at_points, abs=3e-4)


def test_the_noise_of_the_points_does_not_inflate_a_small_ks_distance():
    rng, found = np.random.default_rng(0), []
    for seed in range(100):
        slopes = np.array([2.0, 0, 0, 0, 0]) + rng.normal(0, 0.01, 5)
        intercept = special.logit(0.3) + rng.normal(0, 0.01)
        exact, general = comparisons(
            km.Gaussian(2, 0.3, 5), intercept, slopes, points=2**14, seed=seed
        )
        found.append((exact.ks(), general.ks()))
    exact, general = np.mean(found, axis=0)
    assert general == pytest.approx(exact, rel=0.08)


def test_a_coarse_integration_warns(declare):
    results = declare(
        distributions=[km.Gaussian(2, 0.3, 5)],
        estimators=[BlackBox()],
        integration_points=256,
    ).run()
    assert km.failures(results)["message"].str.contains("integration_points").any()
    assert results["excess"].notnull().all()


def test_a_bayes_rule_with_two_peaks_takes_the_higher():
    from karmic_sim.distributions.bayes import bayes_rule
    from karmic_sim.metrics.trial_laws import BetaMixture

    mcc = km.metric("mcc")
    for weights in ((0.6, 0.3, 0.1), (0.6, 0.25, 0.15), (0.6, 0.35, 0.05)):
        law = BetaMixture(weights, ((2, 38), (16, 24), (38, 2)))
        best = optimize.brute(lambda t, law=law: -mcc(law.confusion(t[0])), [(0.05, 0.95)], Ns=200)
        assert bayes_rule(law.confusion, mcc).threshold == pytest.approx(best[0], abs=2e-3)
