import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logit, ndtr

import karmic_sim as km
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.identity.fingerprint import fingerprint

MARKER = km.TwoGroups(stats.norm(100, 10), stats.norm(120, 10), prior=0.2)


def study(law, **changes):
    given = {"metrics": ["balanced_accuracy"], "outcomes": ["cutpoint"], "n": [200], "seeds": 2}
    if "methods" not in changes:
        given["estimators"] = [km.GLM(engine="newton")]
    return km.Study("s", distributions=[law], **given | changes)


class Between:
    def __init__(self, low, high=np.inf):
        self.low, self.high, self.threshold = low, high, low

    def fit(self, frame):
        return self

    def predict(self, frame):
        return frame["x1"].between(self.low, self.high)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        (stats.lognorm(0.5), stats.gamma(4)),
        (stats.norm(0, 1), stats.norm(0.5, 2)),
        (stats.uniform(0, 2), stats.uniform(1, 3)),
        (stats.Normal(mu=0, sigma=1), stats.Uniform(a=-1, b=3)),
        (stats.poisson(2), stats.poisson(5)),
        (stats.multivariate_normal([0, 0]), stats.multivariate_t([1, 1], df=5)),
        (stats.dirichlet([1, 2, 3]), stats.dirichlet([3, 2, 2])),
    ],
)
def test_eta_is_the_chance_of_the_labels_and_the_integrals_are_those_of_a_sample(
    negative, positive
):
    law, rng = km.TwoGroups(negative, positive, prior=0.3), np.random.default_rng(0)
    X, y = law.sample(100_000, rng)
    eta, forms = law.eta(X), law.closed_forms()
    for cut in (0.1, 0.35, 0.7):
        called = eta > cut
        assert (called * (y - eta)).mean() == pytest.approx(0, abs=0.005)
        if forms.confusion:
            counted = [(side & it).mean() for side in (called, ~called) for it in (y, ~y)]
            assert_allclose(forms.confusion(cut), counted, atol=0.006)
            nodes = Population(law).nodes(2**14, rng)
            assert (nodes.eta > cut).mean() == pytest.approx(called.mean(), abs=0.006)


def test_two_normals_have_the_bayes_rule_of_the_gaussian_model():
    found = Population(MARKER).bayes_rule(km.metric("f1"))
    known = km.Gaussian(separation=2, prior=0.2).bayes_rule("f1")
    assert_allclose(found.confusion, known.confusion, atol=1e-6)


@pytest.mark.parametrize("prior", [0.01, 0.2, 0.5])
def test_the_best_f1_of_skewed_groups_is_twice_its_threshold(prior):
    population = Population(km.TwoGroups(stats.lognorm(0.5), stats.gamma(4), prior))
    bayes = population.bayes_rule(km.metric("f1"))
    assert bayes.utility == pytest.approx(2 * bayes.threshold, abs=1e-9)
    assert bayes.positive_rate == pytest.approx(prior, rel=1e-5)


def test_youdens_cutpoint_is_where_the_two_densities_cross():
    negative, positive = stats.norm(0, 1), stats.norm(3, 1.2)
    results = study(km.TwoGroups(negative, positive, prior=0.2)).run()
    crossing = optimize.brentq(lambda x: negative.pdf(x) - positive.pdf(x), 0, 3)
    assert_allclose(results["bayes_cutpoint"], crossing, atol=1e-5)
    best = (negative.cdf(crossing) + positive.sf(crossing)) / 2
    assert results["bayes_utility"].item() == pytest.approx(best, abs=1e-6)


def test_a_logistic_fits_cutpoint_and_utility_follow_from_its_coefficients():
    declared = study(MARKER, seeds=1)
    run, results = declared.replay(seed=0), declared.run()
    cut = (logit(run.threshold) - run.fit.params["Intercept"]) / run.fit.params["x1"]
    assert results["cutpoint"].item() == pytest.approx(cut, abs=1e-6)
    utility = (ndtr((cut - 100) / 10) + ndtr((120 - cut) / 10)) / 2
    assert results["utility"].item() == pytest.approx(utility, abs=1e-4)


def test_the_bias_of_a_cutpoint_is_in_the_features_units():
    results = study(MARKER, methods={"high": Between(113)}).run()
    assert km.performance(results, "cutpoint")["bias"].item() == pytest.approx(3, abs=1e-4)
    assert results["threshold"].isnull().all()  # Its truth is a probability, and 113 is none.


def test_a_count_is_cut_between_two_values():
    # The two probabilities cross at 3 / log(5/2) = 3.27.
    results = study(km.TwoGroups(stats.poisson(2), stats.poisson(5)), seeds=1).run()
    assert results["bayes_cutpoint"].item() == 3.5


def test_a_law_of_a_frames_one_column_has_a_cutpoint():
    law = km.FormulaLaw("y ~ age", [0.1], pd.DataFrame({"age": range(20, 80)}), intercept=-4.55)
    results = study(law, metrics=["accuracy"], seeds=1).run()
    assert results["bayes_cutpoint"].item() == pytest.approx(45.5, abs=1e-6)


def test_a_decision_without_one_cutpoint_says_why():
    results = study(MARKER, methods={"band": Between(105, 125), "all": Between(0)}).run()
    messages = " ".join(km.failures(results)["message"])
    assert results["cutpoint"].isnull().all()
    assert "more than once" in messages and "one decision for all" in messages
    with pytest.raises(km.KarmicError, match="one feature, and this law has 2"):
        study(km.Gaussian(dim=2))


def test_a_laws_key_is_that_of_its_parameters():
    def made(mean):
        return km.TwoGroups(stats.multivariate_normal([0, 0]), stats.multivariate_normal(mean))

    used = made([1, 1])
    used.eta(used.sample(10, np.random.default_rng(0))[0])
    assert fingerprint(used) == fingerprint(made([1, 1])) != fingerprint(made([1, 2]))
    assert fingerprint(MARKER) == fingerprint(pickle.loads(pickle.dumps(MARKER)))


@pytest.mark.parametrize(
    ("positive", "message"),
    [
        (stats.multivariate_normal([0, 0]), "negative has 1, and positive has 2"),
        (stats.poisson(2), "both be continuous"),
        (stats.gamma, "positive group has missing or invalid parameters"),
        (stats.multivariate_normal, "positive group"),
        (stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True), "singular"),
        (["a", "b"], "distribution of scipy.stats"),
        (3, "distribution of scipy.stats"),
    ],
)
def test_bad_groups_are_refused_with_the_cause(positive, message):
    with pytest.raises(km.KarmicError, match=message):
        km.TwoGroups(stats.norm(), positive)
