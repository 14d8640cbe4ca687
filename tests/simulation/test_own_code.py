"""Users' laws, estimators and measures as people write them, which must not give wrong numbers."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import karmic_sim as km


class Slope:
    def __init__(self, steepness=2.0):
        self.steepness = steepness

    def sample(self, n, rng):
        X = rng.normal(size=(n, 1))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return expit(self.steepness * X[:, 0])


def excess(study):
    return study.run()["excess"].values


def test_one_feature_and_all_features_are_different_forests(declare):
    forests = {repr(k): RandomForestClassifier(3, max_features=k) for k in (1, 1.0)}
    one, every = excess(declare(estimators=forests, n=[256], seeds=2))[0]
    assert (one != every).all()


def test_an_estimator_that_keeps_state_starts_afresh_in_each_replication(declare):
    class Descent:
        def __init__(self):
            self.weights = np.zeros(2)

        def fit(self, frame, *, rng=None):
            self.weights += (frame["y"] - self.predict(frame)) @ frame[["x1", "x2"]].to_numpy() / 50
            return self

        def predict(self, frame):
            return expit(frame[["x1", "x2"]].to_numpy() @ self.weights)

    study = declare(estimators=[Descent()], n=[256])
    assert excess(study).ravel()[3] == study.replay(seed=3).excess
    assert not study.estimators[0].weights.any()


def test_a_family_that_changes_itself_gives_each_alpha_its_own_law(declare):
    class Family(Slope):
        def at(self, alpha, metric):
            self.steepness = alpha
            return self

    both = declare(distributions=[Family()], alpha=[0.5, 2]).run()["excess"]
    assert np.array_equal(both.sel(alpha=[0.5]), excess(declare(distributions=[Slope(0.5)])))


def test_rows_drawn_class_by_class_are_shuffled_before_the_split(declare):
    class Stacked(km.Gaussian):
        def sample(self, n, rng):
            X, y = super().sample(n, rng)
            return X[y.argsort()], np.sort(y)

    laws = {"stacked": Stacked(2, 0.3, 2), "plain": km.Gaussian(2, 0.3, 2)}
    stacked, plain = excess(declare(distributions=laws, n=[1024], seeds=100)).mean(-1).ravel()
    assert stacked == pytest.approx(plain, rel=0.35)


def test_the_best_rule_may_split_rows_that_share_one_eta(declare):
    class ThreeGroups:
        def sample(self, n, rng):
            X = rng.integers(30, size=(n, 1))
            return X, rng.random(n) < self.eta(X)

        def eta(self, X):
            return np.array([0.1, 0.5, 0.9])[X[:, 0] // 10]

    results = declare(distributions=[ThreeGroups()], metrics=["g_mean"]).run()
    # Half of the middle group is called positive, so both rates are (0.9 + 0.25) / 1.5.
    assert results["bayes_utility"].item() == pytest.approx(23 / 30, abs=2e-3)
    assert (results["excess"] > -4 * results["excess_error"]).all()


def test_a_mixin_voids_the_closed_forms_and_an_own_base_class_keeps_its_facts(declare):
    class Noisy:
        def sample(self, n, rng):
            X, _ = super().sample(n, rng)
            return X, rng.random(n) < self.eta(X)

        def eta(self, X):
            return 0.2 + 0.6 * super().eta(X)

    class Stated(Slope):
        margin_exponent = 1

    class Child(Stated):
        def eta(self, X):
            return super().eta(X)

    laws = [type("Mixed", (Noisy, km.Gaussian), {})(), Child()]
    results = declare(distributions=laws, metrics=["accuracy"], seeds=1).run().squeeze()
    assert results["bayes_utility"][0] == pytest.approx(0.2 + 0.6 * 0.841345, abs=1e-3)
    np.testing.assert_equal(results["margin_exponent"].values, [np.nan, 1])


def test_a_glm_with_its_own_fit_is_not_taken_for_the_mle(declare):
    class Halved(km.GLM):
        def fit(self, frame, *, rng=None):
            return super().fit(frame[::2])

    results = declare(estimators=[Halved(), km.GLM()], seeds=1).run()
    np.testing.assert_equal(results["rate_exponent"].values.ravel(), [np.nan, 1])


def test_a_linear_index_that_the_predictions_contradict_is_not_used(declare):
    class Cubed:
        def fit(self, frame, *, rng=None):
            self.inner = km.GLM().fit(frame)
            return self

        def predict(self, frame):
            return self.inner.predict(frame) ** 3

    class Delegating(Cubed):
        def linear_index(self):
            return self.inner.linear_index()

    plain, delegating = excess(declare(estimators=[Cubed(), Delegating()]))[0]
    assert np.array_equal(plain, delegating)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("confusion", lambda self, threshold: km.Gaussian(2, 0.1).confusion(threshold)),
        ("from_uniform", lambda self, points: points),
    ],
)
def test_a_closed_form_that_the_sample_contradicts_is_refused(declare, name, form):
    with pytest.raises(km.KarmicError, match=name):
        declare(distributions=[type("Wrong", (Slope,), {name: form})()])


def test_names_that_the_built_ins_use_privately_are_free_for_users(declare):
    law = type("Named", (Slope,), {"support": (0, 1), "centre": "here"})()
    assert np.array_equal(
        excess(declare(distributions=[law])), excess(declare(distributions=[Slope()]))
    )


def test_vary_refuses_a_class_that_it_cannot_rebuild(declare):
    class Derived(Slope):
        def __init__(self, **options):
            self.half = options.get("half", 1.0)
            self.steepness = 2 * self.half

    with pytest.raises(km.KarmicError, match="Make it a dataclass"):
        declare(distributions=[Derived()], vary={"half": [1.0, 2.0]})


def test_a_measure_cannot_spoil_the_next_and_may_be_decorated(declare):
    def in_place(run):
        return run.expect(lambda eta, estimate: np.subtract(estimate, eta, out=estimate))

    def doubled(function):
        return functools.wraps(function)(lambda run: 2 * function(run))

    @doubled
    def twice(run):
        return run.excess

    law = [km.HolderMargin()]
    results = declare(distributions=law, measures=[in_place, "l1", twice]).run()
    assert results["l1"].equals(declare(distributions=law, measures=["l1"]).run()["l1"])
    assert (results["twice"] == 2 * results["excess"]).all()


def test_a_claim_tells_two_rules_of_one_class_apart(declare):
    @dataclass
    class Quantile:
        level: float

        def choose(self, sample, metric):
            return np.quantile(sample.scores, self.level)

    study = declare(
        threshold_rules={"low": Quantile(0.3), "high": Quantile(0.7)},
        claims=[km.RateClaim("excess", -1, rules=[Quantile(0.7)])],
    )
    assert list(study.judge(study.run())["threshold_rule"]) == ["high"]


def test_an_exponent_does_not_guess_between_two_alphas(declare):
    @dataclass
    class Own(Slope):
        alpha: float = 3.0
        steepness: float = 2.0

    with pytest.raises(km.KarmicError, match="distribution_alpha"):
        declare(distributions=[Own()], claims=[km.RateClaim("excess", lambda alpha: -alpha)])
    claim = km.RateClaim("excess", lambda distribution_alpha: -distribution_alpha)
    study = declare(distributions=[Own()], vary={"distribution.alpha": [0.5, 2]}, claims=[claim])
    assert list(study.judge(study.run())["predicted"]) == [-0.5, -2]


@pytest.mark.parametrize(
    ("field", "protocol"),
    [
        ("distributions", km.Law),
        ("estimators", km.Estimator),
        ("threshold_rules", km.ThresholdRule),
    ],
)
def test_a_protocol_without_its_methods_is_refused(declare, field, protocol):
    with pytest.raises(km.KarmicError, match=field):
        declare(**{field: [type("Empty", (protocol,), {})()]})
