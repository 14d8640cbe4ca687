import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import karmic_sim as km
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.sklearn import TwoStepClassifier

GLM = km.GLM(engine="newton")


@dataclass
class Cut:
    """Calls a row positive where x1 is above `at`."""

    at: float = 0.5

    def fit(self, frame, *, metric, rng):
        return self

    def predict(self, frame):
        return frame["x1"] > self.at


def f1_of_line(intercept, slopes, prior=0.3):
    """On the Gaussian law of `declare`, whose class means are at ±1."""
    tp, fp = (
        share * ndtr((intercept + mean * slopes[0]) / np.linalg.norm(slopes))
        for share, mean in ((prior, 1), (1 - prior, -1))
    )
    return 2 * tp / (tp + fp + prior)


@pytest.fixture(scope="module")
def study(declare):
    methods = {
        "crossed": km.TwoStep(GLM, cv=3),
        "svm": LinearSVC(),
        "tuner": lambda metric: TunedThresholdClassifierCV(
            LogisticRegression(), scoring=metric.scorer(), thresholds=5, cv=2
        ),
        "cut": Cut(),
    }
    return declare(
        split=0.5,
        estimators={"glm": GLM},
        threshold_rules=["bisection", 0.5],
        methods=methods,
        metrics=["f1", "accuracy"],
        measures=["l1", "sensitivity"],
        n=[256],
        seeds=3,
    )


@pytest.fixture(scope="module")
def results(study):
    return study.run()


def test_a_method_has_the_rule_own_and_no_other(results):
    status = results["status"].max(["distribution", "n", "alpha", "metric", "seed"])
    assert status.sel(estimator="glm").values.tolist() == [0, 0, 8]
    assert status.sel(estimator="svm").values.tolist() == [8, 8, 0]
    assert results["threshold_rule"].values.tolist() == ["bisection", "fixed_0.5", "own"]
    assert km.failures(results).empty
    for variable in ("excess", "threshold", "l1"):
        assert not km.summarize(results, variable)["n_failed"].any()
    assert len(km.summarize(results)) == (2 + 4) * 2


def test_the_utility_of_each_form_is_that_of_its_own_decisions(study, results):
    own = results.sel(threshold_rule="own", metric="f1", seed=1).squeeze()

    def fit(name):
        return study.replay(seed=1, estimator=name, metric="f1").fit

    svm, tuner = fit("svm").model, fit("tuner").model
    cut = np.log(tuner.best_threshold_ / (1 - tuner.best_threshold_))
    intercept, slopes, _ = fit("crossed").linear_index()
    threshold = own["threshold"].sel(estimator="crossed").item()
    exact = {
        "svm": f1_of_line(svm.intercept_[0], svm.coef_[0]),
        "tuner": f1_of_line(tuner.estimator_.intercept_[0] - cut, tuner.estimator_.coef_[0]),
        "crossed": f1_of_line(intercept - np.log(threshold / (1 - threshold)), [*slopes.values()]),
    }
    assert_allclose(own["utility"].sel(estimator=list(exact)), [*exact.values()], rtol=1e-12)
    assert own["threshold"].sel(estimator="tuner") == tuner.best_threshold_
    by_points = own.sel(estimator="cut")
    assert (
        abs(by_points["utility"] - f1_of_line(-0.5, [1, 0])) < 5 * by_points["excess_error"] < 1e-3
    )


def test_every_method_sees_all_the_rows_of_the_estimators(study):
    ours, theirs = (
        study.replay(seed=2, metric="f1", **labels)
        for labels in (
            {"estimator": "crossed"},
            {"estimator": "glm", "threshold_rule": "bisection"},
        )
    )
    assert ours.data.equals(theirs.data)
    assert (ours.n_train, theirs.n_train) == (256, 128)
    assert_allclose(ours.fit.params, GLM.fit(ours.data).params)


def test_what_a_method_lacks_is_nan(results):
    own = results.sel(threshold_rule="own")
    has = {
        name: own[name].notnull().any([d for d in own[name].dims if d != "estimator"])
        for name in ("threshold", "l1", "sensitivity")
    }
    methods = ["crossed", "svm", "tuner", "cut"]
    assert has["threshold"].sel(estimator=methods).values.tolist() == [True, False, True, False]
    assert has["l1"].sel(estimator=methods).values.tolist() == [True, False, True, False]
    assert has["sensitivity"].sel(estimator=methods).all()


def test_a_two_step_without_folds_is_its_estimator_and_rule(declare):
    both = km.TwoStep(GLM, "mcc", cv=None, threshold_rule="bisection")
    results = declare(methods={"both": both}, split=0.5, threshold_rules=["bisection"]).run()
    assert_array_equal(
        results["excess"].sel(estimator="both", threshold_rule="own"),
        results["excess"].sel(estimator="glm", threshold_rule="bisection"),
    )


def test_fits_that_do_not_read_the_metric_are_made_once(declare, tmp_path):
    log = tmp_path / "fits"

    class Counted(LogisticRegression):
        def fit(self, X, y):
            with log.open("a") as file:
                print(len(y), file=file)
            return super().fit(X, y)

    methods = {
        "plain": Counted(),
        "smooth": km.TwoStep(Counted(), cv=2),
        "empirical": km.TwoStep(Counted(), cv=2, threshold_rule="empirical"),
    }
    declare(estimators=[], methods=methods, metrics=["f1", "mcc"], n=[200], seeds=1).run()
    assert sorted(map(int, log.read_text().split())) == [100, 100, 200, 200]


def test_a_stated_line_that_the_predictions_contradict_is_not_believed(declare):
    class Misleading(Cut):
        threshold = expit(0.499)

        def linear_index(self):
            return 0.0, {"x1": 1.0}, "logit"

    results = declare(estimators=[], methods=[Misleading(), Cut()], n=[256], seeds=1).run()
    assert_array_equal(*results["excess"].transpose("estimator", ...))


def test_a_comparison_pairs_methods_with_each_estimator_and_rule(results):
    f1 = results.sel(metric=["f1"])
    excess = f1["excess"].mean("seed").squeeze()
    table = km.compare(f1, "estimator", "svm").set_index(["estimator", "threshold_rule"])
    assert len(table) == 5
    svm = excess.sel(estimator="svm", threshold_rule="own").item()
    for (estimator, rule), difference in table["difference"].items():
        theirs = excess.sel(estimator=estimator, threshold_rule=rule).item()
        assert difference == pytest.approx(theirs - svm)
    assert km.compare(f1, "estimator", "glm")["baseline"].value_counts().to_dict() == {
        "glm + bisection": 4,
        "glm + fixed_0.5": 4,
    }
    assert len(km.compare(f1, "estimator", "glm + bisection")) == 5
    assert km.compare(f1, "threshold_rule", "bisection")["estimator"].tolist() == ["glm"]


def test_the_store_keeps_methods_and_checks_them_again(declare, tmp_path, monkeypatch):
    class FromOutside(Cut):
        def predict(self, frame):
            import os

            return frame["x1"] > float(os.environ["CUT"])

    study = declare(methods={"outside": FromOutside()}, n=[256], seeds=2)
    monkeypatch.setenv("CUT", "0.5")
    first = study.run(store=tmp_path)
    assert km.load(tmp_path).equals(first)
    monkeypatch.setenv("CUT", "1.5")
    with pytest.warns(UserWarning, match="'outside' reads the same as before"):
        assert study.run(store=tmp_path)["excess"].max() > first["excess"].max()


def test_vary_reaches_each_form_of_method(declare):
    methods = {
        "fixed": lambda metric: FixedThresholdClassifier(LogisticRegression(), threshold=0.5),
        "cut": Cut(),
        "crossed": km.TwoStep(GLM, cv=2),
    }
    vary = {"method.threshold": [0.2, 0.4], "at": [1.0], "cv": [4]}
    study = declare(estimators=[], methods=methods, vary=vary, n=[256], seeds=1)
    results = study.run()
    assert results["threshold"].sel(estimator="fixed").values.ravel().tolist() == [0.2, 0.4]
    assert_allclose(results["utility"].sel(estimator="cut"), f1_of_line(-1, [1, 0]), atol=1e-3)
    four = declare(estimators=[], methods=[km.TwoStep(GLM, cv=4)], n=[256], seeds=1).run()
    assert (results["excess"].sel(estimator="crossed") == four["excess"].item()).all()


class ThreeLabels(Cut):
    def predict(self, frame):
        return np.digitize(frame["x1"], [-1, 1])


@pytest.mark.parametrize("method", [ThreeLabels(), LinearRegression()])
def test_a_method_that_gives_other_than_two_labels_is_told_so(declare, method):
    results = declare(methods={"bad": method}, n=[256], seeds=1).run()
    (message,) = km.failures(results)["message"]
    assert "must predict the two labels 0 and 1" in message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": [GLM]}, "gives probabilities"),
        ({"methods": [LinearSVC]}, "give an instance"),
        ({"methods": ["svm"]}, "a method is"),
        ({"methods": {"m": lambda metric: 1 / 0}}, "'m' raised ZeroDivisionError"),
        ({"methods": {"m": lambda metric: None}}, "a method is"),
        ({"methods": {"glm": Cut()}}, "an estimator and of a method"),
        ({"methods": [km.TwoStep(km.GLM("y ~ age"), cv=5)]}, "age"),
        ({"methods": [Cut()], "threshold_rules": {"own": 0.5}}, "label 'own'"),
        ({"methods": [Cut()], "estimators": [], "threshold_rules": [0.5]}, "are for estimators"),
        ({"methods": [Cut()], "estimators": [], "claims": ["plug_in_rate"]}, "needs an estimator"),
    ],
)
def test_a_bad_method_is_refused_at_declaration(declare, changes, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(**changes)


def test_a_rate_claim_judges_methods(declare):
    study = declare(
        methods={"cut": Cut(1.5), "tree": DecisionTreeClassifier(max_depth=1)},
        exclude=lambda estimator: estimator == "tree",
        n=[256, 1024, 4096],
        seeds=3,
        claims=[km.RateClaim("excess", -1, rules=["own"])],
    )
    verdicts = study.judge(study.run()).set_index("estimator")
    assert verdicts.loc["cut", "estimate"] == pytest.approx(0, abs=0.01)


def test_the_methods_paragraph_says_what_each_method_does(study, results):
    from karmic_sim.reporting.page.contents import Contents

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        said = {s.lead: s.text for s in Contents(study.subject(results)).design[0].sentences}
    halves, whole = said["Methods."].split("The method", 1)
    assert "50%" in halves and "svm" not in halves and "own" not in halves
    assert "“smoothed cut” chooses its threshold from the held-out scores of 3" in whole
    assert whole.count("its own predictions decide") == 3
    assert "No fit failed" in said["Replications."]
    assert "leaves out" not in said["Data."]


def test_a_sample_with_one_positive_fails_only_where_a_rule_reads_it():
    model = LogisticRegression()
    study = km.Study(
        "rare",
        distributions=[km.Gaussian(prior=0.05)],
        methods={
            "fixed": km.TwoStep(model, cv=5, threshold_rule=0.2),
            "tuned": km.TwoStep(model, cv=5),
        },
        metrics=["f1"],
        outcomes=["auc"],
        n=[40],
        seeds=20,
    )
    results = study.run().squeeze()
    positives = np.array(
        [study.replay(seed=at, estimator="fixed").data.y.sum() for at in range(20)]
    )
    assert {1, 2} <= {*positives}
    fixed, tuned = (results.sel(estimator=name) for name in ("fixed", "tuned"))
    assert_array_equal(fixed["utility"].notnull(), positives >= 1)
    assert_array_equal(tuned["auc"].notnull(), positives >= 1)
    assert_array_equal(tuned["utility"].notnull(), positives >= 2)


def test_the_model_in_a_two_step_classifier_is_seeded_for_each_replication(declare):
    study = declare(estimators=[], methods=[TwoStepClassifier(DecisionTreeClassifier())], n=[64])
    seeds = [study.replay(seed=at).fit.model.estimator_.random_state for at in (0, 1, 0)]
    assert seeds[0] == seeds[2] != seeds[1]


PAPER = {"cv": None, "threshold_rule": "bisection"}


def calls_two_step(frame):
    return km.TwoStep(km.GLM()).fit(frame)


def test_a_two_step_inside_another_object_has_a_released_key_only_for_the_same_numbers():
    """The keys are those that f89f1d8 gave to the calls in the comments."""
    glm, unseeded = km.GLM(), {"random_state": None}
    released = {
        "4042e1bd87f52e8199b0add563d72549": km.TwoStep(glm, **PAPER),  # TwoStep(glm)
        "81c700fc997785f3612aac120e839c8e": km.TwoStep(
            glm, split=0.7, threshold_rule="bisection"
        ),  # split=0.7
        "65a3930e31a206db163ebc919f1f88aa": km.TwoStep(glm),  # cv=5
        "52214034fe2873e9bfb970ec9266e8d2": TwoStepClassifier(
            glm, **PAPER, **unseeded
        ),  # TwoStepClassifier(glm)
        "357fa7c5b7f2158dbbb25ee9ad0f3609": TwoStepClassifier(
            glm, cv=None, **unseeded
        ),  # threshold_rule="smooth"
        "6ffa30fa42c74247728ae0874563c995": TwoStepClassifier(glm, cv=5, **unseeded),  # cv=5
        "1ff5e696d2e09bda290a12fa60240685": TwoStepClassifier(glm),  # cv=5, random_state=0
    }
    assert [fingerprint([tuner]) for tuner in released.values()] == list(released)
    assert fingerprint(calls_two_step) != "978f241610b0cb16331a7fcbbc61481c"


def test_a_recorded_threshold_is_the_one_that_decides_for_the_positive_class(declare):
    def fixed(model, **options):
        return FixedThresholdClassifier(model, threshold=0.7, **options)

    logistic = LogisticRegression()
    methods = {
        "plain": fixed(logistic),
        "of class 0": fixed(logistic, pos_label=0),
        "of the log odds": fixed(logistic, response_method="decision_function"),
        "of a margin, for class 0": fixed(LinearSVC(), pos_label=0),
        "of something else": SelfTrainingClassifier(logistic, threshold=0.9),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Every row has a label, which self-training remarks on.
        results = declare(methods=methods, estimators=[], n=[256], seeds=1).run()
    assert_allclose(results["threshold"].squeeze(), [0.7, 0.3, expit(0.7), -0.7, np.nan])


def test_a_method_that_only_ranks_has_an_auc(declare):
    study = declare(
        methods=[LinearSVC()], estimators=[], measures=["auc", "brier"], n=[64], seeds=1
    )
    results, slopes = study.run(), study.replay(seed=0).fit.model.coef_[0]
    exact = ndtr(np.sqrt(2) * slopes[0] / np.linalg.norm(slopes))
    assert results["auc"].item() == pytest.approx(exact, abs=2e-3)
    assert np.isnan(results["brier"].item())
