import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, KFold, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import karmic_sim as km
from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.estimators.glm.model import GLM
from karmic_sim.estimators.user_estimator import as_estimator


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.4
    return pd.DataFrame({"x1": rng.normal(size=200) + y, "y": y, "x2": rng.normal(size=200)})


class Coin:
    random_state = None

    def fit(self, X, y):
        self.chance = np.random.default_rng(self.random_state).random()

    def predict_proba(self, X):
        return np.tile([1 - self.chance, self.chance], (len(X), 1))


class Own:
    def fit(self, frame, *, rng=None):
        return self


class WithoutRng:
    def fit(self, frame):
        return self


def test_a_built_in_or_wrapped_estimator_is_left_as_it_is():
    for estimator in (GLM(), as_estimator(Own()), as_estimator(LogisticRegression())):
        assert as_estimator(estimator) is estimator


def test_an_unpenalised_logistic_regression_equals_the_glm(frame):
    model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    fit = as_estimator(make_pipeline(StandardScaler(), model)).fit(frame)
    assert_allclose(fit.predict(frame), GLM().fit(frame).predict(frame), atol=1e-8)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3),
        make_pipeline(StandardScaler(), make_pipeline(RandomForestClassifier(3))),
        CalibratedClassifierCV(LogisticRegression(random_state=0), cv=KFold(2, shuffle=True)),
        Coin(),
    ],
    ids=["plain", "nested", "splitter", "not scikit-learn"],
)
def test_the_generator_decides_all_that_is_random(frame, model):
    first, again, other = (as_estimator(model).fit(frame, rng=s).predict(frame) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_seed_that_the_user_set_is_kept(frame):
    estimator = as_estimator(RandomForestClassifier(3, random_state=7))
    assert estimator.fit(frame, rng=0).model.random_state == 7


def test_a_pipeline_can_pick_columns_by_name(frame):
    frame["g"] = np.where(frame.y, "a", "b")
    encode = make_column_transformer((OneHotEncoder(), ["g"]))
    fit = as_estimator(make_pipeline(encode, LogisticRegression())).fit(frame)
    assert_array_equal(fit.predict(frame) > 0.5, frame.y)
    with pytest.raises(DataError, match="no column 'g'"):
        fit.predict(frame.drop(columns="g"))


def test_parameters_are_changed_on_a_copy():
    estimator = as_estimator(make_pipeline(StandardScaler(), LogisticRegression()))
    changed = estimator.with_parameters({"logisticregression__C": 0.1})
    assert changed.parameters()["logisticregression__C"] == 0.1
    assert estimator.parameters()["logisticregression__C"] == 1.0


def test_the_name_is_that_of_the_last_step():
    assert as_estimator(make_pipeline(StandardScaler(), MLPClassifier())).name == "mlp_classifier"


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        (LogisticRegression, r"instance of the estimator: LogisticRegression\(\)"),
        (LinearRegression(), "no predict_proba"),
        ("y ~ .", "has neither"),
        (WithoutRng(), "rng=None"),
    ],
)
def test_what_cannot_be_an_estimator_is_refused(candidate, message):
    with pytest.raises(SpecificationError, match=message):
        as_estimator(candidate)


@pytest.mark.parametrize(
    "model",
    [
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=3),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(LogisticRegression())),
    ],
)
def test_a_study_warns_that_it_replaces_a_classifiers_own_threshold(declare, model):
    with pytest.warns(UserWarning, match="ThresholdClassifier.*methods="):
        declare(estimators=[model], n=[64], seeds=2).run()


@pytest.mark.parametrize("model", [LinearSVC(), make_pipeline(StandardScaler(), LinearSVC())])
def test_a_study_and_a_law_refuse_an_estimator_that_only_ranks(declare, frame, model):
    for attempt in [
        lambda: declare(estimators=[model]),
        lambda: declare(methods=[km.TwoStep(model)]),
        lambda: km.EmpiricalLaw(frame, model),
    ]:
        with pytest.raises(SpecificationError, match="no predict_proba"):
            attempt()
