"""One contract for every law, and the reference values of the families."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import karmic_sim as km
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.distributions.user_law import as_distribution
from karmic_sim.metrics.registry import METRICS

F1 = km.metric("f1")


class Ring:
    def sample(self, n, rng):
        X = rng.normal(size=(n, 2))
        return X, np.where(rng.random(n) < self.eta(X), 1, -1)

    def eta(self, X):
        return special.expit(1 - (X**2).sum(axis=1))


def from_a_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age (years)": rng.normal(size=500), "site": rng.choice(["a", "b"], 500)})
    frame["ill"] = np.where(rng.random(500) < special.expit(frame["age (years)"]), "yes", "no")
    return km.EmpiricalLaw(frame, km.GLM("ill ~ ."))


LAWS = {
    "gaussian": lambda: km.Gaussian(2, 0.3, 3),
    "gaussian_margin_0.1": lambda: km.GaussianMargin(2, 0.3, 3).at(0.1, F1),
    "gaussian_margin_0.5": lambda: km.GaussianMargin(2, 0.3, 3).at(0.5, F1),
    "gaussian_margin_3": lambda: km.GaussianMargin(1, 0.05, 1).at(3, F1),
    "holder_0.5": lambda: km.HolderMargin(2).at(0.5, F1),
    "holder_2": lambda: km.HolderMargin(1).at(2, F1),
    "own": Ring,
    "empirical": from_a_frame,
}


@pytest.mark.parametrize("name", LAWS)
def test_every_law_keeps_the_contract(name):
    law, size = LAWS[name](), 200_000
    population = Population(as_distribution(law))
    features, labels = law.sample(size, np.random.default_rng(5))
    again, _ = law.sample(size, np.random.default_rng(5))
    eta, positive = law.eta(features), np.asarray(labels) == 1
    assert np.array_equal(features, again)
    assert np.shape(features) == (size, len(population.columns))

    for threshold in (0.1, 0.35, 0.7):
        called = eta > threshold
        counted = [
            np.mean(side & kind) for side in (called, ~called) for kind in (positive, ~positive)
        ]
        np.testing.assert_allclose(counted, population.confusion(threshold), atol=2.5 / size**0.5)

    bayes = population.bayes_rule(F1)
    assert bayes.threshold == pytest.approx(bayes.utility / 2, abs=1e-9)
    assert F1(population.confusion(np.linspace(0.01, 0.99, 99))).max() <= bayes.utility + 1e-12
    for focus in (None, bayes.negative_calls):
        nodes = population.nodes(2**14, np.random.default_rng(1), focus)
        assert nodes.weights @ nodes.eta == pytest.approx(bayes.positive_rate, abs=1e-3)

    if density := population.forms.density:
        mass = sum(population.confusion(0.7)[:2]) - sum(population.confusion(0.8)[:2])
        assert integrate.quad(density, 0.7, 0.8)[0] == pytest.approx(mass, rel=1e-8)
        assert (
            density(np.linspace(0.001, 0.999, 998)).max()
            <= population.law.facts(0).density_bound + 1e-4
        )


def test_bayes_rules_and_constants_equal_the_reference(reference_values):
    for row in reference_values("bayes").itertuples():
        metric = km.metric(row.metric)
        law = km.GaussianMargin(row.separation, row.prior, 5).at(row.alpha, metric)
        bayes = law.bayes_rule(metric)
        assert bayes.threshold == pytest.approx(row.bayes_threshold, abs=1e-9)
        assert bayes.utility == pytest.approx(row.bayes_utility, abs=1e-9)
        assert bayes.positive_rate == pytest.approx(row.positive_rate, abs=1e-9)
        constant = law.disagreement_constant(bayes.threshold, 5) * metric.karmic_constant(
            bayes.confusion
        )
        assert constant == pytest.approx(row.constant_dim5, rel=1e-6)


@pytest.mark.parametrize("alpha", [0.25, 0.5, 1, 2, 3])
def test_the_gaussian_samplers_pass_a_goodness_of_fit_test(alpha):
    law = km.GaussianMargin(2, 0.3, 2).at(alpha, F1)
    features, _ = law.sample(400_000, np.random.default_rng(0))
    pivot = (special.logit(law.bayes_rule(F1).threshold) - special.logit(0.3)) / 2

    def density(x):
        return (0.3 * math.exp(-((x - 1) ** 2) / 2) + 0.7 * math.exp(-((x + 1) ** 2) / 2)) * abs(
            x - pivot
        ) ** (alpha - 1)

    offsets = np.concatenate([[0, 0.03, 0.1], np.linspace(0.2, 3, 29), [12]])
    edges = pivot + np.union1d(-offsets, offsets)
    expected = np.array([integrate.quad(density, *pair)[0] for pair in pairwise(edges)])
    counts, _ = np.histogram(features[:, 0], edges)
    assert stats.chisquare(counts, expected / expected.sum() * len(features)).pvalue > 0.001
    assert stats.kstest(features[:, 1], "norm").pvalue > 0.001


def test_the_holder_sampler_is_uniform():
    features, _ = km.HolderMargin(2).at(2, F1).sample(100_000, np.random.default_rng(0))
    counts, _ = np.histogramdd(features, bins=10, range=[(0, 1)] * 2)
    assert stats.chisquare(counts.ravel()).pvalue > 0.001


@pytest.mark.parametrize("alpha", [0.5, 1, 2])
def test_holder_centres_equal_their_closed_forms(alpha):
    family = km.HolderMargin()
    assert family.at(alpha, "f1").centre == pytest.approx(
        1 / (1 + math.sqrt(1 + 2 / alpha)), abs=1e-12
    )
    assert family.at(alpha, "accuracy").centre == family.at(alpha, "g_mean").centre == 0.5


def test_at_alpha_one_the_family_is_the_gaussian_model_for_every_metric():
    assert {km.GaussianMargin(2, 0.3, 5).at(1, name) for name in METRICS} == {
        km.Gaussian(2, 0.3, 5)
    }


def test_the_means_of_the_two_rates_differ_on_an_asymmetric_law():
    from scipy import optimize

    law = km.HolderMargin().at(2, "f2")
    found = {}
    for name in ("balanced_accuracy", "g_mean", "h_mean", "q_mean"):
        direct = optimize.minimize_scalar(
            lambda t, name=name: -km.metric(name)(law.confusion(t)), bounds=(0.2, 0.9)
        )
        found[name] = law.bayes_rule(name).threshold
        assert found[name] == pytest.approx(direct.x, abs=1e-4)
    assert found["balanced_accuracy"] == pytest.approx(law.bayes_rule("f1").positive_rate)
    assert len({round(threshold, 3) for threshold in found.values()}) == 4


def test_a_sampled_bayes_rule_is_within_its_stated_error_of_the_closed_form():
    class Bare(km.Gaussian):
        def eta(self, X):
            return super().eta(X)

    exact, population = (
        km.Gaussian(2, 0.3, 2).bayes_rule(F1),
        Population(as_distribution(Bare(2, 0.3, 2))),
    )
    sampled = population.bayes_rule(F1)
    assert not population.is_smooth, "a subclass with its own eta must not inherit closed forms"
    assert 0 < abs(sampled.threshold - exact.threshold) < 4 * sampled.threshold_error < 2e-3
    assert abs(sampled.utility - exact.utility) < 4 * sampled.utility_error < 4e-3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"eta": lambda self, X: 3 * X[:, 0]}, "between 0 and 1"),
        (
            {"eta": lambda self, X: X, "sample": lambda self, n, rng: Ring().sample(n, rng)},
            "gave shape",
        ),
        ({"sample": lambda self, n, rng: rng.normal(size=(n, 2))}, "the pair"),
        ({"sample": lambda self, n, rng: Ring().sample(n, np.random.default_rng())}, "from rng"),
        (
            {"sample": lambda self, n, rng: (rng.normal(size=(n, 2)), rng.random(n) < 0.3)},
            "follow eta",
        ),
        (
            {"sample": lambda self, n, rng: (rng.normal(size=(n, 2)), np.arange(n))},
            "labels must be",
        ),
    ],
)
def test_a_broken_law_is_refused_with_its_cause(changes, cause):
    with pytest.raises(km.KarmicError, match=cause):
        Population(as_distribution(type("Broken", (Ring,), changes)()))
