"""What holds for every estimator."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import karmic_sim as km
from karmic_sim.base.errors import DataError, OneClassError
from karmic_sim.base.streams import Stream
from karmic_sim.estimators.user_estimator import as_estimator
from karmic_sim.formulas.array_frame import ArrayFrame

ESTIMATORS = {
    "glm": lambda: km.GLM(),
    "glm_newton": lambda: km.GLM(engine="newton"),
    "glm_splines": lambda: km.GLM(
        "y ~ ns(x1, knots = 0.5, Boundary.knots = c(0, 1)) + x2", link="probit"
    ),
    "nadaraya_watson": lambda: km.NadarayaWatson(),
    "local_polynomial": lambda: km.LocalPolynomial("y ~ x1 + x2", degree=1, bandwidth=1.5),
    "pipeline": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": lambda: RandomForestClassifier(10, min_samples_leaf=20, max_features=None),
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return as_estimator(ESTIMATORS[request.param]())


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(2, rows)).T
    labels = rng.random(rows) < special.expit(2 * features[:, 0])
    features.flags.writeable = labels.flags.writeable = False
    return ArrayFrame(features, ("x1", "x2"), labels)


@pytest.fixture
def frame():
    return draw(600, 0).to_frame()


@pytest.fixture
def new():
    return draw(200, 1).to_frame().drop(columns="y")


def test_predictions_are_probabilities_with_under_half_the_error_of_a_constant(
    estimator, frame, new
):
    predicted, eta = estimator.fit(frame, rng=0).predict(new), special.expit(2 * new.x1)
    assert isinstance(predicted, np.ndarray)
    assert (predicted.shape, predicted.dtype) == ((len(new),), float)
    assert ((predicted >= 0) & (predicted <= 1)).all()
    assert np.abs(predicted - eta).mean() < np.abs(frame.y.mean() - eta).mean() / 2


def test_a_fit_depends_on_nothing_but_its_data_and_seed(estimator, frame, new):
    original = frame.copy()
    fit = estimator.fit(frame, rng=0)
    expected = fit.predict(new)
    estimator.fit(draw(100, 2).to_frame(), rng=1)
    assert_array_equal(estimator.fit(frame, rng=np.random.default_rng(0)).predict(new), expected)
    pd.testing.assert_frame_equal(frame, original)
    frame.iloc[:, 1] = 0.0
    assert_array_equal(fit.predict(new), expected)


def test_a_specification_is_frozen_and_it_and_its_fit_can_be_pickled(estimator, frame, new):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(estimator, dataclasses.fields(estimator)[0].name, None)
    fit = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(estimator)).fit(frame, rng=0)))
    assert_array_equal(fit.predict(new), estimator.fit(frame, rng=0).predict(new))


def test_a_table_gives_the_fit_of_its_frame(estimator, frame, new):
    fit = as_estimator(estimator).train(draw(600, 0), Stream(lambda: np.random.default_rng(0)))
    predicted = fit.predict(ArrayFrame(draw(200, 1).features, ("x1", "x2")))
    assert_allclose(predicted, estimator.fit(frame, rng=0).predict(new), atol=1e-12)


def test_the_spelling_of_the_response_does_not_matter(estimator, frame, new):
    expected = estimator.fit(frame, rng=0).predict(new)
    for spelled in (frame.y == 1, 2 * frame.y - 1, frame.y.map({0: "no", 1: "yes"})):
        assert_array_equal(estimator.fit(frame.assign(y=spelled), rng=0).predict(new), expected)


def test_columns_are_found_by_name_and_rows_keep_their_order(estimator, frame, new):
    fit = estimator.fit(frame, rng=0)
    shuffled = new.iloc[::-1, ::-1].assign(note="text")
    assert_allclose(fit.predict(shuffled)[::-1], fit.predict(new), atol=1e-12)
    assert fit.predict(new.head(0)).shape == (0,)
    with pytest.raises(DataError, match="'x2'"):
        fit.predict(new[["x1"]])


def test_rows_without_a_label_are_dropped_and_counted(estimator, frame, new):
    unlabelled = frame.assign(y=frame.y.mask(frame.index < 5))
    fit = estimator.fit(unlabelled, rng=0)
    assert km.TwoStep(estimator, "f1", cv=None).fit(unlabelled).n_dropped == 5
    if isinstance(estimator, km.GLM | km.NadarayaWatson | km.LocalPolynomial):
        assert fit.n_dropped == 5
    assert_array_equal(fit.predict(new), estimator.fit(frame.iloc[5:], rng=0).predict(new))


def test_one_class_or_three_are_refused(estimator, frame):
    with pytest.raises(OneClassError):
        estimator.fit(frame.assign(y=1))
    with pytest.raises(DataError, match="two classes"):
        estimator.fit(frame.assign(y=frame.index % 3))


def test_it_works_in_the_two_step_classifier(estimator, frame, new):
    predicted = km.TwoStep(estimator, "accuracy").fit(frame, rng=0).predict(new)
    assert (predicted == (new.x1 > 0)).mean() > 0.85
