import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import karmic_sim as km

MARGIN = [km.GaussianMargin(2, 0.3, 2)]


class Ramp:
    def __init__(self, scale=1.0):
        self.scale = scale

    def sample(self, n, rng):
        X = rng.random((n, 1))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return self.scale * X[:, 0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"metrics": ["f_one"]}, "metrics: unknown metric 'f_one'.*accuracy"),
        ({"metrics": ["precision"]}, "no interior optimum"),
        ({"threshold_rules": ["best"]}, "threshold_rules: unknown.*bisection"),
        ({"claims": ["plugin_rate"]}, "Did you mean 'plug_in_rate'"),
        ({"measures": ["l2"]}, "measures: unknown measure"),
        ({"metrics": []}, "the outcome 'excess' needs a metric"),
        ({"n": []}, "n is empty"),
        ({"estimators": {}}, "estimators is empty"),
        ({"metrics": ["f1", "f1"]}, "'f1' is repeated"),
        ({"estimators": [km.GLM(), km.GLM()]}, "'glm' is repeated"),
        ({"claims": ["ks_bound", "ks_bound"]}, "repeated"),
        ({"distributions": MARGIN, "alpha": [0.1 + 0.2, 0.3]}, "alpha has a repeated value"),
        ({"distributions": MARGIN, "alpha": [0]}, "alpha must be.*greater than 0"),
        ({"distributions": MARGIN, "alpha": [float("nan")]}, "alpha must be"),
        ({"alpha": [2]}, "Use GaussianMargin"),
        ({"distributions": MARGIN, "alpha": [0.5], "metrics": ["mcc"]}, "mcc has no margin family"),
        ({"n": [3]}, "too small to split"),
        ({"n": [100.5]}, "whole number"),
        ({"vary": {"split": [0.5, 0.001]}}, "too small to split"),
        ({"split": 1.5}, "split must be a number above 0 and at most 1"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"root_seed": -1}, "root_seed"),
        ({"name": ""}, "name must be"),
        ({"n": range(10, 10**12)}, "too large"),
        ({"vary": {"prior": [0.5, 1]}}, "prior must be strictly between 0 and 1"),
        ({"vary": {"priors": [0.5]}}, "Did you mean 'prior'"),
        ({"vary": {"prior": []}}, "empty"),
        ({"vary": {"prior": [0.3, 0.1 + 0.2]}}, "repeated"),
        ({"estimators": [km.GLM("y ~ x3")]}, "estimators: 'glm'.*x3"),
        ({"estimators": [km.GLM]}, "instance"),
        ({"estimators": [km.TwoStep(km.GLM())]}, "takes both steps itself"),
        ({"distributions": ["gaussian"]}, "not a distribution"),
        ({"measures": {"status": "l1"}}, "cannot name a variable"),
        ({"measures": {"ks": "l1"}}, "belongs to a built-in"),
        ({"measures": {"confusion_shift": len}, "claims": "confusion_rate"}, "reads the built-in"),
        ({"integration_points": 1000}, "power of two"),
        ({"claims": [km.RateClaim("l2", -1)]}, "claims: unknown outcome 'l2'"),
        ({"claims": [km.RateClaim("excess", lambda alpah: -alpah)]}, "Did you mean 'alpha'"),
        (
            {"distributions": [Ramp()], "estimators": [km.NadarayaWatson(bandwidth="theory")]},
            "smoothness",
        ),
        (
            {
                "distributions": [Ramp()],
                "estimators": [km.NadarayaWatson()],
                "vary": {"scale": [1]},
            },
            "ambiguous",
        ),
        (
            {"estimators": [SGDClassifier(loss="log_loss")], "vary": {"alpha": [0.1]}},
            "Write 'estimator.alpha'",
        ),
    ],
)
def test_a_bad_declaration_fails_when_it_is_made(declare, changes, cause):
    with pytest.raises(km.KarmicError, match=cause):
        declare(**changes)


@pytest.mark.parametrize("prior", [0, 1])
def test_a_prior_of_zero_or_one_is_refused(prior):
    with pytest.raises(km.KarmicError, match="prior"):
        km.GaussianMargin(prior=prior)


def test_default_labels_add_the_parameters_that_differ(declare):
    results = declare(
        distributions=[km.Gaussian(prior=0.3), km.Gaussian(prior=0.1), km.HolderMargin()],
        estimators=[
            km.GLM(),
            km.GLM(link="probit"),
            make_pipeline(StandardScaler(), LogisticRegression()),
        ],
        threshold_rules=["bisection", 0.5],
        metrics=["F1", "f0.5", "tpr * tnr"],
        n=[256],
        seeds=1,
    ).run()
    assert {
        dim: list(results[dim].values) for dim in results.dims if results[dim].dtype == object
    } == {
        "distribution": ["gaussian(prior=0.3)", "gaussian(prior=0.1)", "holder_margin"],
        "estimator": ["glm(link=logit)", "glm(link=probit)", "logistic_regression"],
        "threshold_rule": ["bisection", "fixed_0.5"],
        "metric": ["f1", "f0.5", "tpr * tnr"],
    }


def test_lone_items_arrays_and_generators_do_for_lists(declare):
    loose = declare(
        metrics="f1", estimators=km.GLM(engine="newton"), n=(n for n in np.array([512.0, 256]))
    )
    assert loose.replace(seeds=4).run()["excess"].equals(declare().run()["excess"])


def test_a_claim_brings_its_rule_even_when_the_label_is_taken(declare):
    study = declare(threshold_rules={"oracle": 0.5}, claims=["plug_in_rate", "ks_bound"])
    results = study.run()
    assert list(results["rule_kind"].values) == ["fixed", "oracle"]
    assert {"l1", "ks"} <= set(results)
    assert study.judge(results)["threshold_rule"][0] == "oracle_2"


def test_each_varied_cell_equals_the_study_declared_with_that_value(declare):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    results = declare(
        distributions=[km.Gaussian(2, 0.3, 2), Ramp()],
        estimators=[km.GLM(engine="newton"), pipeline],
        vary={"prior": [0.2, 0.4], "scale": [0.5, 1], "C": [0.01, 1], "split": [0.5, 0.8]},
        n=[256],
        seeds=2,
    ).run()
    alone = declare(
        distributions=[km.Gaussian(2, 0.4, 2), Ramp(0.5)],
        estimators=[
            km.GLM(engine="newton"),
            make_pipeline(StandardScaler(), LogisticRegression(C=0.01)),
        ],
        split=0.8,
        n=[256],
        seeds=2,
    ).run()
    chosen = results.sel(prior=0.4, scale=0.5, C=0.01, split=0.8, drop=True)
    assert chosen["excess"].equals(alone["excess"])
    assert set(results["bayes_threshold"].dims) == {
        "distribution",
        "alpha",
        "metric",
        "prior",
        "scale",
    }


def test_a_study_shows_its_labels_as_text_in_a_notebook(declare):
    study = declare(metrics={"<b>a&b</b>": "f1"})
    assert "&lt;b&gt;a&amp;b&lt;/b&gt;" in study._repr_html_()
    assert "<b>a&b</b>" in repr(km.Suite("both", [study]))
