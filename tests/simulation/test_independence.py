"""A result depends on its own cell and seed, and on nothing else."""

import functools
import random
import warnings

import numpy as np
import pytest

import karmic_sim as km
from karmic_sim.identity.fingerprint import fingerprint


class Noisy:
    """It draws from the global generator at each prediction."""

    def fit(self, X, y):
        self.model = km.GLM(engine="newton").fit(X.assign(y=y))
        return self

    def predict_proba(self, X):
        scores = 0.9 * self.model.predict(X) + 0.1 * np.random.rand(len(X))  # noqa: NPY002
        return np.column_stack([1 - scores, scores])


class Drifting:
    """Each prediction changes the fit, and warns."""

    def fit(self, frame, *, rng=None):
        self.model, self.shrinkage = km.GLM(engine="newton").fit(frame), 1.0
        return self

    def predict(self, frame):
        self.shrinkage *= 0.9
        warnings.warn("drifting", stacklevel=1)
        return self.shrinkage * self.model.predict(frame)


@pytest.mark.parametrize("estimator", [Noisy(), Drifting()], ids=["noisy", "drifting"])
@pytest.mark.parametrize("rule", ["oracle", "empirical"])
def test_other_rules_metrics_and_measures_change_no_value_or_status(declare, estimator, rule):
    alone = declare(estimators=[estimator], threshold_rules=[rule]).run()
    crowded = declare(
        estimators=[estimator],
        threshold_rules=["bisection", 0.3, rule],
        metrics=["mcc", "f1"],
        measures=["ks"],
    ).run()
    for name in ("excess", "status"):
        assert crowded[name].sel(threshold_rule=[rule], metric=["f1"]).equals(alone[name])


def test_a_measure_that_keeps_state_starts_afresh(declare):
    class Counter:
        calls = 0

        def __call__(self, replication):
            self.calls += 1
            return self.calls

    assert (declare(measures={"calls": Counter()}).run()["calls"] == 1).all()


class Private:
    def __init__(self, level):
        self._cache = {"level": level}

    def choose(self, sample, metric):
        return self._cache["level"]


class Preset:
    def __init__(self, level):
        self.level = level

    @functools.cached_property
    def level(self):
        return 0.5

    def choose(self, sample, metric):
        return self.level


@pytest.mark.parametrize("rule", [Private, Preset])
def test_state_that_looks_like_a_cache_still_tells_two_objects_apart(declare, rule):
    thresholds = declare(threshold_rules={"low": rule(0.2), "high": rule(0.7)}).run()["threshold"]
    assert thresholds.sel(n=256, seed=0).values.ravel().tolist() == [0.2, 0.7]


def test_a_built_in_s_revision_reaches_code_that_calls_it(monkeypatch):
    before = fingerprint(Drifting())
    monkeypatch.setattr(km.NadarayaWatson, "revision", km.NadarayaWatson.revision + 1)
    assert fingerprint(Drifting()) == before
    monkeypatch.setattr(km.GLM, "revision", km.GLM.revision + 1)
    assert fingerprint(Drifting()) != before


def test_a_replay_leaves_the_caller_s_generators_alone(declare):
    def next_numbers(between):
        np.random.seed(1)  # noqa: NPY002
        random.seed(1)
        between()
        return np.random.rand(), random.random()  # noqa: NPY002

    study = declare(estimators=[Noisy()])
    assert next_numbers(lambda: study.replay(seed=0, n=256).excess) == next_numbers(lambda: None)


def test_a_measure_that_catches_a_shared_warning_does_not_hide_it_from_another(declare):
    class Wary:
        def fit(self, frame, *, rng=None):
            return self

        def predict(self, frame):
            if len(frame) > 1000:
                warnings.warn("extrapolating", stacklevel=1)
            return np.full(len(frame), 0.4)

    def quiet(replication):
        with warnings.catch_warnings(record=True):
            return replication.expect(lambda eta, scores: scores)

    def squared(replication):
        return replication.expect(lambda eta, scores: (eta - scores) ** 2)

    common = {"estimators": [Wary()], "threshold_rules": [0.5], "metrics": [], "seeds": 1}
    for order in ([quiet, squared], [squared, quiet]):
        assert (declare(outcomes=order, **common).run()["status"] == 1).all()


def test_a_mistyped_fact_is_named(declare):
    class Ramp:
        margin_exponet = 1

        def sample(self, n, rng):
            X = rng.random((n, 1))
            return X, rng.random(n) < self.eta(X)

        def eta(self, X):
            return X[:, 0]

    with pytest.warns(UserWarning, match="margin_exponet.*margin_exponent"):
        declare(distributions=[Ramp()])
