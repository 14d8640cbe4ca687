"""Every entry point, over every spelling of the labels, takes the same class as positive."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
EVENT = RNG.random(200) < 0.25
X = pd.DataFrame({"x": RNG.normal(size=200) + 1.5 * EVENT})


def spelled(other, event, dtype=None):
    return pd.Series([event if happened else other for happened in EVENT], dtype=dtype)


# The labels, and what has to be said for the event to be the positive class.
SPELLINGS = {
    "bool": (spelled(False, True), None),
    "0, 1": (spelled(0, 1), None),
    "float": (spelled(0.0, 1.0), None),
    "-1, 1": (spelled(-1, 1), None),
    "1, 2": (spelled(1, 2), None),
    "text": (spelled("no", "yes"), None),
    "mixed case": (spelled("no", "Yes"), None),
    "against the alphabet": (spelled("control", "case"), None),
    "signs": (spelled("-", "+"), None),
    "padded": (spelled("FALSE", " true"), None),
    "digits": (spelled("9", "10"), None),
    "yes first": (spelled("no", "yes", pd.CategoricalDtype(["yes", "no"])), None),
    "category": (spelled("well", "sick", pd.CategoricalDtype(["well", "sick", "unused"])), None),
    "category of numbers": (spelled(1, 0, pd.CategoricalDtype([1, 0])), None),
    "nullable": (spelled(False, True, "boolean"), None),
    "named, as by default": (spelled("no", "yes"), "yes"),
    "named text": (spelled("well", "sick"), "sick"),
    "named 0": (spelled(1, 0), 0),
    "named 1": (spelled(2, 1), 1),
    "named False": (spelled(True, False), False),
    "named category": (spelled("a", "b", pd.CategoricalDtype(["b", "a"])), "b"),
}


class Own:
    def fit(self, frame, *, rng=None):
        self.slope, self.intercept = np.polyfit(frame["x"], frame["y"], 1)
        return self

    def predict(self, frame):
        return np.clip(self.intercept + self.slope * frame["x"], 0, 1)


def logistic(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)


def weighted(y):
    # Recent versions of scikit-learn look up the label "10" as the number.
    event = y[EVENT].tolist()[0]
    return logistic(class_weight={event: 5} | ({10: 5, 9: 1, "9": 1} if event == "10" else {}))


MODELS = {
    "glm": lambda y: (km.GLM(link="cloglog", engine="newton"), 3),
    "kernel": lambda y: (km.NadarayaWatson(), 3),
    "own": lambda y: (Own(), 3),
    "scikit-learn": lambda y: (logistic(), 3),
    "one split": lambda y: (logistic(), None),
    "class weights": lambda y: (make_pipeline(weighted(y)), 3),
    "frozen": lambda y: (FrozenEstimator(logistic().fit(X, y)), None),
    "prefit": lambda y: (logistic().fit(X, y), "prefit"),
    "prefit glm": lambda y: (km.GLM(engine="newton").fit(X.assign(y=y)), "prefit"),
    "ranking": lambda y: (RidgeClassifier(), 3),
    "prefit ranking": lambda y: (RidgeClassifier().fit(X, y), "prefit"),
}


def two_step(model, cv, y, positive):
    method = km.TwoStep(model, cv=cv, threshold_rule="smooth", positive=positive)
    fit = method.fit(X.assign(y=y), rng=0)
    return fit, fit.predict(X)


def classifier(model, cv, y, positive):
    options = {"threshold_rule": "smooth", "pos_label": positive, "random_state": 0}
    fit = TwoStepClassifier(model, cv=cv, **options).fit(X, y)
    return fit.result_, fit.predict(X)


@pytest.mark.parametrize("entry", [two_step, classifier])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_tuned_classifier_is_the_same_however_the_labels_are_spelled(entry, make, monkeypatch):
    monkeypatch.setattr("karmic_sim.classifiers.tuning.RESAMPLES", 3)
    plain = pd.Series(EVENT.astype(int))
    expected, called = entry(*make(plain), plain, None)
    assert f1_score(EVENT, called) > 0.55
    for name, (y, positive) in SPELLINGS.items():
        event = y[EVENT].tolist()[0]
        fit, predicted = entry(*make(y), y, positive)
        assert_allclose(fit.scores(X), expected.scores(X), atol=1e-7, err_msg=name)
        assert ((predicted == event) == called).all(), name
        assert set(predicted) == set(y), name
        assert repr(fit.response.levels[1]) == repr(event), name
    assert fit.summary().facts["Positive class"] == repr(event)


@pytest.mark.parametrize("name", [name for name in MODELS if "ranking" not in name])
def test_an_empirical_law_is_the_same_however_the_labels_are_spelled(name):
    plain = pd.Series(EVENT.astype(int))
    expected = km.EmpiricalLaw(X.assign(y=plain), MODELS[name](plain)[0]).eta(X)
    assert expected[EVENT].mean() > expected[~EVENT].mean()
    for spelling, (y, positive) in SPELLINGS.items():
        law = km.EmpiricalLaw(X.assign(y=y), MODELS[name](y)[0], positive=positive)
        assert_allclose(law.eta(X), expected, atol=1e-7, err_msg=spelling)
        event = y[EVENT].tolist()[0]
        assert event == 1 or f"1 is {event!r}" in repr(law)


@pytest.mark.parametrize(("y", "positive"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_scorer_scores_the_same_class(y, positive):
    scorer = km.metric("f1").scorer(positive)
    tuner = TunedThresholdClassifierCV(logistic(), scoring=scorer, cv=2, thresholds=20).fit(X, y)
    expected = f1_score(EVENT, tuner.predict(X) == y[EVENT].tolist()[0])
    assert scorer(tuner, X, y) == pytest.approx(expected)
    assert expected > 0.55


def test_an_empirical_law_gives_an_own_estimator_the_column_that_it_names():
    class Named:
        def fit(self, frame, *, rng=None):
            return km.GLM("state ~ x").fit(frame)

    frame = X.assign(state=spelled("control", "case"))
    law = km.EmpiricalLaw(frame, Named(), response="state")
    assert law.probabilities.mean() == pytest.approx(EVENT.mean())


def test_the_order_of_a_polars_enum_decides_too():
    y = pl.Series("y", np.where(EVENT, "sick", "well"), pl.Enum(["well", "sick"]))
    features = pl.from_pandas(X)
    for model in (km.GLM(), logistic()):
        tuned = TwoStepClassifier(model, cv=3).fit(features, y)
        assert tuned.pos_label_ == "sick"
        expected = f1_score(EVENT, tuned.predict(features) == "sick")
        assert km.metric("f1").scorer()(tuned, features, y) == pytest.approx(expected)
        fit = km.TwoStep(model, cv=3).fit(features.with_columns(y))
        assert f1_score(EVENT, fit.predict(features) == "sick") > 0.55


def test_a_positive_that_is_no_label_is_refused():
    y = spelled("well", "sick")
    for attempt in [
        lambda: km.TwoStep(km.GLM(), positive="Sick").fit(X.assign(y=y)),
        lambda: km.TwoStep(logistic().fit(X, y), cv="prefit", positive=1).fit(X.assign(y=y)),
        lambda: TwoStepClassifier(logistic(), pos_label="ill").fit(X, y),
        lambda: km.EmpiricalLaw(X.assign(y=y), logistic(), positive=True),
        lambda: km.metric("f1").scorer("ill")(logistic().fit(X, y), X, y),
    ]:
        with pytest.raises(ValueError, match=r"(positive|pos_label)=.*'sick'.*'well'"):
            attempt()


def test_a_fitted_model_of_other_classes_is_refused():
    y, others = spelled("absent", "present"), spelled("no", "yes")
    model, glm = logistic().fit(X, others), km.GLM().fit(X.assign(y=others))
    for attempt in [
        lambda: two_step(model, "prefit", y, None),
        lambda: two_step(glm, "prefit", y, None),
        lambda: two_step(FrozenEstimator(model), None, y, None),
        lambda: classifier(model, "prefit", y, None),
        lambda: classifier(glm, "prefit", y, None),
        lambda: classifier(FrozenEstimator(model), 3, y, None),
        lambda: km.EmpiricalLaw(X.assign(y=y), model),
    ]:
        with pytest.raises(km.KarmicError, match="classes 'no', 'yes', and the data have 'absent'"):
            attempt()


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize(("other", "event"), [("normal", "fraud"), ("Normal", "fraud"), ("a", "b")])
def test_text_that_leaves_the_positive_class_open_is_refused_with_its_counts(other, event, dtype):
    y = spelled(other, event, dtype)
    frame, model = X.assign(y=y), logistic().fit(X, y)
    for attempt in [
        lambda: km.TwoStep(km.GLM()).fit(frame),
        lambda: km.TwoStep(logistic()).fit(frame),
        lambda: km.TwoStep(Own()).fit(frame),
        lambda: km.TwoStep(model, cv="prefit").fit(frame),
        lambda: km.TwoStep(km.GLM().fit(frame), cv="prefit").fit(frame),
        lambda: km.TwoStep(km.GLM(), "sensitivity * (specificity >= 0.9)").fit(frame),
        lambda: km.TwoStep(km.GLM(), "accuracy", threshold_rule=0.2).fit(frame),
        lambda: TwoStepClassifier(logistic()).fit(X, y),
        lambda: TwoStepClassifier(model, cv="prefit").fit(X, y),
        lambda: km.EmpiricalLaw(frame, km.GLM()),
        lambda: km.EmpiricalLaw(frame, Own()),
        lambda: km.EmpiricalLaw(frame, model),
        lambda: km.metric("f1").scorer()(model, X, y),
    ]:
        with pytest.raises(km.KarmicError, match=f"(positive|pos_label)='{event}'") as caught:
            attempt()
        assert f"'{event}' in {EVENT.sum()} rows" in str(caught.value)
        assert f"'{other}' in {(~EVENT).sum()} rows" in str(caught.value)


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "g_mean", "mcc"])
def test_a_metric_that_treats_the_classes_alike_needs_no_name(name):
    y, metric = spelled("normal", "fraud"), km.metric(name)
    model = logistic().fit(X, y)
    named = TwoStepClassifier(model, name, cv="prefit", pos_label="fraud").fit(X, y)
    assert (
        TwoStepClassifier(model, name, cv="prefit").fit(X, y).predict(X) == named.predict(X)
    ).all()
    assert (
        km.TwoStep(model, name, cv="prefit").fit(X.assign(y=y)).predict(X) == named.predict(X)
    ).all()
    assert metric.scorer()(named, X, y) == pytest.approx(metric.scorer("fraud")(named, X, y))


def test_a_glm_alone_keeps_the_second_level():
    fit = km.GLM().fit(X.assign(y=spelled("control", "case")))
    assert fit.predict(X).mean() == pytest.approx(1 - EVENT.mean())
