import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from karmic_sim import GLM, KarmicError
from karmic_sim.sklearn import TwoStepClassifier


@pytest.fixture(scope="module")
def data():
    return make_classification(8000, 4, n_redundant=0, weights=[0.9], class_sep=0.7, random_state=0)


@parametrize_with_checks(
    [
        TwoStepClassifier(LogisticRegression()),
        TwoStepClassifier(RandomForestClassifier(3), "mcc"),
        TwoStepClassifier(LogisticRegression(), cv=None, threshold_rule="bisection"),
        TwoStepClassifier(RidgeClassifier(), cv=2),
    ],
    # As for scikit-learn's own tuner: under a tuned threshold, predict is not the likelier class.
    expected_failed_checks=lambda _: {"check_classifiers_train": "the threshold is not 0.5"},
)
def test_it_passes_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_it_predicts_where_the_fitted_model_passes_the_threshold(data):
    X, y = data
    fit = TwoStepClassifier(LogisticRegression(), random_state=0).fit(X, np.where(y, "yes", "no"))
    scores = fit.estimator_.predict_proba(X)[:, 1]
    assert_allclose(fit.predict_proba(X), fit.estimator_.predict_proba(X), atol=1e-15)
    assert_allclose(fit.decision_function(X) + fit.threshold_, scores)
    assert_array_equal(fit.predict(X), np.where(scores > fit.threshold_, "yes", "no"))
    assert fit.threshold_ == pytest.approx(f1_score(y, scores > fit.threshold_) / 2, abs=0.02)


def test_each_fit_is_the_same_unless_the_seed_is_none(data):
    def scores(**options):
        return TwoStepClassifier(GLM(), **options).fit(*data).result_.tuning.scores

    assert_array_equal(scores(), scores(cv=5, threshold_rule="smooth", random_state=0))
    assert not np.array_equal(scores(random_state=None), scores(random_state=None))


def test_folds_and_a_split_are_refused_together(data):
    with pytest.raises(KarmicError, match="not both"):
        TwoStepClassifier(GLM(), cv=5, split=0.5).fit(*data)


def test_a_grid_search_for_f1_prefers_the_threshold_for_f1(data):
    grid = {"metric": ["accuracy", "f1"]}
    classifier = TwoStepClassifier(LogisticRegression(), random_state=0)
    search = GridSearchCV(classifier, grid, scoring="f1", cv=2).fit(*data)
    assert search.best_params_ == {"metric": "f1"}


def test_it_takes_an_estimator_with_a_formula(data):
    X, y = data
    unpenalised = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    expected = TwoStepClassifier(unpenalised, random_state=0).fit(X, y).decision_function(X)
    named = pd.DataFrame(X, columns=list("abcd"))
    for formula, features in (("y ~ x1 + x2 + x3 + x4", X), ("sick ~ a + b + c + d", named)):
        fit = TwoStepClassifier(GLM(formula), random_state=0).fit(features, y)
        assert_allclose(fit.decision_function(features), expected, atol=1e-7)


def test_a_pipeline_gets_its_input_untouched():
    texts, y = ["good film", "bad film"] * 20, [1, 0] * 20
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    assert_array_equal(TwoStepClassifier(pipeline, random_state=0).fit(texts, y).predict(texts), y)


def best_f1(y, scores, weights=None):
    precision, recall, _ = precision_recall_curve(y, scores, sample_weight=weights)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()], ids=repr)
def test_a_prefit_model_gets_the_best_cut_of_its_scores(data, model, pos_label):
    X, y = data
    model = clone(model).fit(X[:100], y[:100])
    options = {"cv": "prefit", "threshold_rule": "empirical", "pos_label": pos_label}
    tuned = TwoStepClassifier(model, **options).fit(X, y)
    assert tuned.estimator_ is model
    margins = model.decision_function(X)
    best = best_f1(y == pos_label, margins if pos_label else -margins)
    assert f1_score(y, tuned.predict(X), pos_label=pos_label) == pytest.approx(best)
    assert tuned.best_score_ == pytest.approx(best)
    assert roc_auc_score(y, tuned.decision_function(X)) == pytest.approx(roc_auc_score(y, margins))
    assert repr(pickle.loads(pickle.dumps(tuned)).result_) == repr(tuned.result_)


@pytest.mark.parametrize("rule", ["empirical", "smooth"])
def test_whole_weights_count_as_repeated_rows_whatever_their_scale(data, rule):
    X, y = (part[:500] for part in data)
    counts = np.random.default_rng(0).integers(4, size=500) * (1 + 2 * y)
    tuner = TwoStepClassifier(LogisticRegression().fit(X, y), cv="prefit", threshold_rule=rule)
    repeated = tuner.fit(X.repeat(counts, axis=0), y.repeat(counts)).threshold_
    for scale in (1, 0.001):
        assert tuner.fit(X, y, sample_weight=scale * counts).threshold_ == pytest.approx(repeated)
    assert tuner.fit(X, y).threshold_ != pytest.approx(repeated)


def test_weights_reach_the_model_and_the_metric(data):
    X, y = data
    weights = np.where(y, 9.0, 1.0) * np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    plain = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    expected = clone(plain).fit(X, y, sample_weight=weights).predict_proba(X)[:, 1]
    with_column = pd.DataFrame(X, columns=list("abcd")).assign(w=weights)
    for model, features, params in [
        (make_pipeline(StandardScaler(), plain), X, {"sample_weight": weights}),
        (GLM(), X, {"sample_weight": weights}),
        (GLM(weights="w"), with_column, {}),
    ]:
        tuned = TwoStepClassifier(model, cv=3, threshold_rule="bisection", random_state=0)
        tuned.fit(features, y, **params)
        assert_allclose(tuned.result_.predict_proba(features), expected, atol=1e-6)
        assert tuned.threshold_ == pytest.approx(best_f1(y, expected, weights) / 2, abs=0.01)


def test_a_model_that_takes_no_weights_is_named(data):
    with pytest.warns(UserWarning, match="KNeighborsClassifier takes no sample_weight"):
        TwoStepClassifier(KNeighborsClassifier(), cv=2).fit(*data, sample_weight=1 + data[1])


def test_metadata_go_where_they_are_requested(data):
    X, y = data
    params = {"sample_weight": 1.0 + 4 * y, "groups": np.arange(len(y)) % 9}
    expected = TwoStepClassifier(LogisticRegression(), cv=GroupKFold(3)).fit(X, y, **params)
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True)
        tuner = TwoStepClassifier(model, cv=GroupKFold(3))
        pipeline = make_pipeline("passthrough", clone(tuner)).fit(X, y, **params)
        assert pipeline[-1].threshold_ == expected.threshold_
        tuner.set_score_request(sample_weight=False)
        assert cross_validate(tuner, X, y, cv=KFold(2), params=params)["test_score"].min() > 0.7
        model.set_fit_request(sample_weight=False)
        unweighted = LogisticRegression().fit(X, y).coef_
        assert_allclose(tuner.fit(X, y, **params).estimator_.coef_, unweighted)
        with pytest.raises(UnsetMetadataPassedError):
            TwoStepClassifier(LogisticRegression(), cv=GroupKFold(3)).fit(X, y, **params)
        weighted = TwoStepClassifier(GLM(), cv=GroupKFold(3)).fit(X, y, **params)
        assert weighted.threshold_ == pytest.approx(expected.threshold_, abs=0.01)


def test_a_grid_search_varies_the_fields_of_a_glm(data):
    tuner = TwoStepClassifier(GLM(), cv=2, random_state=0)
    grid = {"estimator__formula": ["y ~ 1", "y ~ ."], "estimator__link": ["probit"]}
    search = GridSearchCV(tuner, grid, scoring="f1", cv=2, error_score="raise").fit(*data)
    assert search.best_estimator_.estimator == GLM("y ~ .", link="probit")
    assert tuner.get_params()["estimator__link"] == "logit"
    with pytest.raises(KarmicError, match="Did you mean 'link'"):
        tuner.set_params(estimator__lnk="probit")


def test_a_frozen_model_survives_a_grid_search(data):
    model = LogisticRegression().fit(*data)
    grid = {"metric": ["accuracy", "f1"]}
    search = GridSearchCV(None, grid, scoring="f1", cv=2, error_score="raise")
    search.set_params(estimator=TwoStepClassifier(FrozenEstimator(model), cv="prefit"))
    assert search.fit(*data).best_params_ == {"metric": "f1"}
    with pytest.raises(KarmicError, match="FrozenEstimator"):
        search.set_params(estimator=TwoStepClassifier(model, cv="prefit")).fit(*data)


def test_other_columns_are_refused_at_predict(data):
    X, y = data
    with pytest.raises(ValueError, match="X has 5 features"):
        TwoStepClassifier(GLM()).fit(X, y).predict(np.c_[y, X])
    named = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="feature names should match"):
        TwoStepClassifier(GLM("y ~ a")).fit(named, y).predict(named.rename(columns={"b": "z"}))


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "shape"), ([1, 1, -1, 1], "not negative"), ([1, 0, 1, 0], "every row of a class")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(KarmicError, match=message):
        TwoStepClassifier(GLM()).fit(np.eye(4), [0, 1, 0, 1], sample_weight=weights)


def test_routing_needs_no_metadata(data):
    expected = TwoStepClassifier(LogisticRegression()).fit(*data).threshold_
    with config_context(enable_metadata_routing=True):
        assert TwoStepClassifier(LogisticRegression()).fit(*data).threshold_ == expected


def test_the_number_of_jobs_changes_no_result(data):
    X, y = (part[:300] for part in data)
    forest = RandomForestClassifier(3)
    with parallel_config("threading"):
        one, two = (TwoStepClassifier(forest, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.result_.tuning.scores, two.result_.tuning.scores)


def test_only_a_model_with_probabilities_offers_them():
    assert not hasattr(TwoStepClassifier(RidgeClassifier()), "predict_proba")
