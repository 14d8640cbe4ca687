import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from karmic_sim import GLM
from karmic_sim.sklearn import TwoStepClassifier


@pytest.fixture(scope="module")
def data():
    return make_classification(8000, 4, n_redundant=0, weights=[0.9], class_sep=0.7, random_state=0)


@parametrize_with_checks(
    [TwoStepClassifier(LogisticRegression()), TwoStepClassifier(RandomForestClassifier(3), "mcc")]
)
def test_it_passes_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_it_predicts_where_the_fitted_model_passes_the_threshold(data):
    X, y = data
    fit = TwoStepClassifier(LogisticRegression(), random_state=0).fit(X, np.where(y, "yes", "no"))
    scores = fit.estimator_.predict_proba(X)[:, 1]
    assert_allclose(fit.decision_function(X) + fit.threshold_, scores)
    assert_array_equal(fit.predict(X), np.where(scores > fit.threshold_, "yes", "no"))
    assert fit.threshold_ == pytest.approx(f1_score(y, scores > fit.threshold_) / 2, abs=0.02)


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
