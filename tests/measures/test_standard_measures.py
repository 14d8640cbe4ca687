from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from scipy.special import expit, logit, ndtr
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import karmic_sim as km

OF_SCORES = ["auc", "brier", "log_loss", "calibration_slope", "calibration_intercept"]
OF_LABELS = ["sensitivity", "specificity", "ppv", "npv"]
GLM = km.GLM(engine="newton")


class Hidden:
    """A logistic fit that does not say that it is linear."""

    def fit(self, frame, *, rng=None):
        self.predict = GLM.fit(frame).predict
        return self


class Sampled:
    """The Gaussian law of `declare`, without its closed forms."""

    law = km.Gaussian(prior=0.3, dim=2)

    def sample(self, n, rng):
        return self.law.sample(n, rng)

    def eta(self, X):
        return self.law.eta(X)


def on_the_gaussian_law(params, threshold, prior=0.3):
    """The fitted logit is normal in each class, with one variance."""
    intercept, shift, spread = params.iloc[0], params.iloc[1], np.linalg.norm(params.iloc[1:])
    classes = [(1, prior, intercept + shift), (0, 1 - prior, intercept - shift)]

    def mean(loss):
        return sum(
            share
            * integrate.quad(
                lambda z, y=y, at=at: loss(y, at + spread * z) * stats.norm.pdf(z), -9, 9
            )[0]
            for y, share, at in classes
        )

    tp, fp = (share * ndtr((at - logit(threshold)) / spread) for _, share, at in classes)
    return {
        "auc": ndtr(2 * shift / (np.sqrt(2) * spread)),
        "brier": mean(lambda y, index: (y - expit(index)) ** 2),
        "log_loss": mean(lambda y, index: np.logaddexp(0, index) - y * index),
        "calibration_slope": 2 * shift / spread**2,
        "calibration_intercept": optimize.brentq(
            lambda a: mean(lambda y, index: expit(a + index) - y), -3, 3
        ),
        "sensitivity": tp / prior,
        "specificity": 1 - fp / (1 - prior),
        "ppv": tp / (tp + fp),
        "npv": (1 - prior - fp) / (1 - tp - fp),
    }


@pytest.mark.parametrize(
    ("law", "estimator"), [(Sampled.law, GLM), (Sampled.law, Hidden()), (Sampled(), GLM)]
)
def test_each_measure_has_its_closed_form_on_the_gaussian_law(declare, law, estimator):
    study = declare(
        distributions=[law],
        estimators=[estimator],
        measures=OF_SCORES + OF_LABELS,
        n=[256],
        seeds=1,
    )
    found, run = study.run().squeeze(), study.replay(seed=0)
    for name, exact in on_the_gaussian_law(GLM.fit(run.data[:128]).params, run.threshold).items():
        error = found[f"{name}_error"].item()
        assert abs(found[name].item() - exact) < 4 * error + 1e-12, name
        assert error < 0.02, name
    tp, _, fn, _ = run.confusion
    assert found["sensitivity"].item() == tp / (tp + fn)


def test_each_measure_of_a_forest_is_scikit_learns_on_a_large_test_set(declare):
    law = km.FormulaLaw("y ~ x1 * x2", [1, 0.5, -0.7], features=2, correlation=0.3, prevalence=0.2)
    forest = RandomForestClassifier(10, min_samples_leaf=20)
    study = declare(
        distributions=[law], estimators=[forest], measures=OF_SCORES + OF_LABELS, n=[1000], seeds=1
    )
    found, run = study.run().squeeze(), study.replay(seed=0)

    def on_test_rows(seed):
        X, y = law.sample(50_000, np.random.default_rng(seed))
        scores = run.fit.predict(pd.DataFrame(X, columns=law.columns))
        kept, called = (scores > 0) & (scores < 1), scores > run.threshold
        index = logit(scores[kept])
        recalibrated = LogisticRegression(C=1e12, solver="newton-cholesky").fit(
            index[:, None], y[kept]
        )
        ppv_and_npv, recalls, *_ = metrics.precision_recall_fscore_support(y, called)
        return [
            metrics.roc_auc_score(y, scores),
            metrics.brier_score_loss(y, scores),
            recalibrated.coef_.item(),
            optimize.brentq(lambda a: (expit(a + index) - y[kept]).sum(), -3, 3),
            *recalls[::-1],
            *ppv_and_npv[::-1],
        ]

    tests = np.array([on_test_rows(seed) for seed in range(100, 110)])
    assert found["certain_share"] > 0 and found["log_loss"] == np.inf
    names = [name for name in OF_SCORES + OF_LABELS if name != "log_loss"]
    for name, mean, error in zip(names, tests.mean(0), stats.sem(tests), strict=True):
        assert abs(found[name] - mean) < 4 * np.hypot(found[f"{name}_error"], error), name


def test_calibration_leaves_out_predictions_of_0_and_1_and_records_their_share(declare):
    law = km.Gaussian(2.0, 0.1, 3)
    study = declare(
        distributions=[law],
        estimators=[KNeighborsClassifier(25)],
        measures=OF_SCORES,
        n=[1000],
        seeds=1,
        split=0.5,
        threshold_rules=[0.5],
    )
    found, fit = study.run().squeeze(), study.replay(seed=0).fit

    def on_test_rows(seed):
        X, y = law.sample(10_000, np.random.default_rng(seed))
        index = logit(fit.predict(pd.DataFrame(X, columns=law.columns)))
        kept = np.isfinite(index)
        return [
            LogisticRegression(C=1e12).fit(index[kept, None], y[kept]).coef_.item(),
            optimize.brentq(lambda a: (expit(a + index) - y)[kept].sum(), -3, 3),
            1 - kept.mean(),
        ]

    tests = np.array([on_test_rows(seed) for seed in range(10)])
    names = ["calibration_slope", "calibration_intercept", "certain_share"]
    for name, mean, error in zip(names, tests.mean(0), stats.sem(tests), strict=True):
        assert abs(found[name] - mean) < 4 * np.hypot(found[f"{name}_error"], error), name
    assert found["certain_share"] > 0.3 and found["log_loss"] == np.inf


def test_one_infinite_value_makes_a_mean_and_a_difference_infinite(declare):
    study = declare(
        estimators={"glm": GLM, "other": Hidden()}, outcomes=["log_loss"], threshold_rules=[0.5]
    )
    results = study.run()
    results["log_loss"].loc[{"estimator": "other", "n": 256, "seed": 0}] = np.inf
    table = km.summarize(results, "log_loss")
    assert np.isinf(table["mean"]).tolist() == [0, 0, 1, 0] and not table["n_failed"].any()
    pairs = km.compare(results, "estimator", "other", "log_loss")
    assert pairs["difference"][0] == -np.inf and pairs["p_value"][0] == 0


class Steep:
    """Its logit is 100·x1, so most of its probabilities round to 0 or 1."""

    def fit(self, frame, *, rng=None):
        return self

    def predict(self, frame):
        return expit(100 * frame["x1"].to_numpy())

    def linear_index(self):
        return 0.0, {"x1": 100.0}, "logit"


class SteepLogistic(LogisticRegression):
    def fit(self, X, y):
        super().fit(X, y)
        self.intercept_, self.coef_ = np.zeros(1), np.array([[100.0, 0.0]])
        return self


@pytest.mark.parametrize("law", [Sampled.law, Sampled()])
def test_a_steep_fit_is_scored_by_its_index(declare, law):
    results = declare(
        distributions=[law],
        estimators=[Steep(), SteepLogistic()],
        methods={"whole": SteepLogistic()},
        measures=OF_SCORES,
        n=[64],
        seeds=1,
        threshold_rules=[0.5],
    ).run()
    # E max(0, ∓100·x1) in each class; the rest of the loss, near x1 = 0, is π²/6 · density / 100.
    loss = 100 * (stats.norm.pdf(1) - ndtr(-1)) + np.pi**2 / 6 * stats.norm.pdf(1) / 100
    for name, exact in {"calibration_slope": 0.02, "auc": ndtr(2**0.5), "log_loss": loss}.items():
        assert (abs(results[name] - exact) < 4 * results[f"{name}_error"] + 1e-9).all(), name
    assert (results["certain_share"] == 0).all()


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_a_glm_knows_its_log_odds_where_its_probabilities_round(link, law):
    X, y = Sampled.law.sample(200, np.random.default_rng(0))
    fit = km.GLM("y ~ I(2 * x)", link=link).fit(pd.DataFrame({"x": X[:, 0], "y": y}))
    far = pd.DataFrame({"x": [-60.0, -1.0, 0.0, 2.0, 60.0]})
    index = fit.params.iloc[0] + 2 * fit.params.iloc[1] * far["x"]
    assert fit.predict(far)[-1] == 1
    assert_allclose(fit.log_odds(far), law.logcdf(index) - law.logsf(index))


def test_a_users_measure_of_the_same_name_stays_theirs(declare):
    study = declare(
        measures={"auc": lambda run: 7.0}, outcomes=["auc"], claims=[km.RateClaim("auc", 0)]
    )
    results = study.run()
    assert (results["auc"] == 7).all() and "auc_error" not in results and "auc_2" not in results


class Pair(NamedTuple):
    one: float
    other: float


def as_dict(run):
    return {"one": run.rng.random(), "other": run.n}


def as_tuple(run):
    return Pair(run.rng.random(), run.n)


def as_series(run):
    return pd.Series([run.rng.random(), run.n], ["one", "other"])


def indirect(run):
    return as_dict(run)


@pytest.mark.parametrize("several", [as_dict, as_tuple, as_series])
def test_a_measure_may_give_several_named_numbers(declare, several):
    results = declare(measures={"pair": several, "alone": lambda run: run.rng.random()}).run()
    assert_array_equal(results["pair_one"], results["alone"])
    assert (results["pair_other"] == results["n"]).all()


def test_a_measure_that_states_its_names_keeps_only_those(declare, monkeypatch):
    assert "indirect_one" in declare(measures=[indirect]).run()
    monkeypatch.setattr(indirect, "names", ["other"], raising=False)
    results = declare(measures=[indirect]).run()
    assert results["indirect_other"].max() == 512 and "indirect_one" not in results


def test_the_names_cover_every_estimator_and_the_measure_is_called_once(declare, tmp_path):
    log = tmp_path / "calls"

    def beta(run):
        with log.open("a") as file:
            file.write(".")
        return run.fit.params

    study = declare(
        estimators={"short": km.GLM("y ~ x1"), "full": GLM}, measures=[beta], n=[256], seeds=3
    )
    assert not log.exists()
    results = study.run()
    assert len(log.read_text()) == 2 * (1 + 3)  # The first call for each fit shows the names.
    assert results["beta_x2"].sel(estimator="short").isnull().all()
    assert_allclose(
        results["beta_x2"].sel(estimator="full", seed=1),
        study.replay(seed=1, estimator="full").fit.params["x2"],
    )


def undecided(run):
    return 1.0


undecided.better = "larger"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcomes": ["AUC score"]}, "unknown outcome"),
        ({"outcomes": ["breir"]}, "Did you mean 'brier'"),
        ({"outcomes": []}, "outcomes is empty"),
        ({"outcomes": [3]}, "outcomes: a measure is"),
        ({"outcomes": [undecided]}, "'lower' or 'higher'"),
        ({"outcomes": ["a_other"], "measures": {"a": as_dict, "a_one": "l1"}}, "two of them"),
        ({"outcomes": ["auc"], "measures": {"auc_error": "l1"}}, "belongs to a built-in"),
    ],
)
def test_a_bad_outcome_is_refused_at_declaration(declare, changes, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(**changes)


def test_a_study_without_a_metric_predicts_once_for_labels_and_scores(tmp_path):
    log = tmp_path / "calls"

    class Logged:
        def fit(self, frame, *, rng=None):
            self.model = GLM.fit(frame)
            return self

        def predict(self, frame):
            with log.open("a") as file:
                file.write(".")
            return self.model.predict(frame)

    study = km.Study(
        "once",
        distributions=[Sampled.law],
        estimators={"points": Logged(), "exact": GLM},
        threshold_rules=[0.3],
        outcomes=OF_SCORES + OF_LABELS,
        n=200,
        seeds=1,
    )
    log.write_text("")
    results = study.run()
    points, exact = (results.sel(estimator=it).squeeze() for it in ("points", "exact"))
    assert log.read_text() == "."
    for name in OF_LABELS:
        assert abs(points[name] - exact[name]) < 4 * points[f"{name}_error"], name


def test_an_expectation_of_a_linear_fit_can_read_normal_features(declare):
    law = km.FormulaLaw("y ~ .", [1, 0.5], features=2, correlation=0.3)
    run = declare(distributions=[law], n=200).replay(seed=0)
    assert run.expect(lambda eta, estimate, x: x["x1"] * x["x2"]) == pytest.approx(0.3, abs=3e-3)
