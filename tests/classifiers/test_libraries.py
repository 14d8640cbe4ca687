"""A model of each library scores the same at every entry point as when it is fitted directly."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline as resampling_pipeline
from imblearn.under_sampling import EditedNearestNeighbours
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

RNG = np.random.default_rng(0)
EVENT = RNG.random(160) < 0.3
X = pd.DataFrame({"daily dose": RNG.normal(size=160) + 1.5 * EVENT, "age": RNG.normal(size=160)})
SPELLINGS = [(0, 1), (1, 0), (False, True), (-1, 1), (1, 2), (2, 1), (0.0, 1.0), ("no", "yes")]
SPELLINGS += [("well", "sick")]


# Each refers to the labels in a way of its own. To scikit-learn, the later label is class 1.
def scikit(other, event):
    signs = [1 if event > other else -1, 0]
    return DecisionTreeClassifier(max_depth=3, monotonic_cst=signs, random_state=0)


def imbalanced(other, event):
    cleaner = EditedNearestNeighbours(sampling_strategy=[other])
    return resampling_pipeline(cleaner, LogisticRegression())


def lightgbm(other, event):
    return LGBMClassifier(n_estimators=3, class_weight={event: 3, other: 1}, n_jobs=1, verbose=-1)


def xgboost(other, event):
    return XGBClassifier(n_estimators=3, scale_pos_weight=3, n_jobs=1, random_state=0)


LIBRARIES = pytest.mark.parametrize("make", [scikit, imbalanced, lightgbm, xgboost])


@LIBRARIES
@pytest.mark.parametrize(("other", "event"), SPELLINGS)
def test_on_real_data_a_model_scores_as_it_does_alone(make, other, event):
    model, y = make(other, event), pd.Series(np.where(EVENT, event, other))
    is_coded = make is xgboost and {other, event} != {0, 1}
    alone = clone(model).fit(X, EVENT.astype(int) if is_coded else y)
    expected = alone.predict_proba(X)[:, list(alone.classes_).index(1 if is_coded else event)]
    assert expected[EVENT].mean() > expected[~EVENT].mean() + 0.1

    frame, reordered = X.assign(y=y), X.iloc[:, ::-1]
    for given, cv in [(model, 2)] if is_coded else [(model, 2), (alone, "prefit")]:
        fit = km.TwoStep(given, cv=cv, positive=event).fit(frame)
        tuned = TwoStepClassifier(given, cv=cv, pos_label=event).fit(X, y)
        for scores in [
            fit.predict_proba(reordered),
            tuned.predict_proba(X)[:, list(tuned.classes_).index(event)],
            km.EmpiricalLaw(frame, given, positive=event).eta(reordered),
        ]:
            assert_allclose(scores, expected, rtol=1e-12)
        assert_array_equal(fit.predict(X) == event, expected > fit.threshold)
        assert_array_equal(tuned.predict(X) == event, expected > tuned.threshold_)


@LIBRARIES
def test_in_a_study_a_model_scores_as_it_does_alone(make):
    model = make(0, 1)
    study = km.Study(
        "libraries",
        distributions=[km.Gaussian(prior=0.3, dim=2)],
        estimators={"estimator": model},
        methods={"method": model},
        metrics=["f1"],
        n=[160],
        seeds=1,
    )
    data = study.replay(seed=0, estimator="method").data
    alone = clone(model).fit(data[["x1", "x2"]], data["y"])

    def gap(eta, estimate, features):
        return abs(estimate - alone.predict_proba(features)[:, 1])

    for name in ("estimator", "method"):
        assert study.replay(seed=0, estimator=name).expect(gap) < 1e-12


@pytest.mark.parametrize("model", [LogisticRegression(), lightgbm(0, 1), xgboost(0, 1)])
@pytest.mark.parametrize("seen", [X.to_numpy(), X.set_axis([7, 3], axis=1)], ids=["array", "ints"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_prefit_model_finds_its_columns_by_the_names_that_it_was_tuned_with(model, seen):
    alone, rows = clone(model).fit(seen, EVENT), X.set_axis([7, 3], axis=1)
    fit = km.TwoStep(alone, cv="prefit").fit(rows.assign(y=EVENT))
    assert_allclose(fit.predict_proba(rows[[3, 7]]), alone.predict_proba(seen)[:, 1])
    with pytest.raises(km.KarmicError, match="no column '7'"):
        fit.predict(rows.set_axis([1, 3], axis=1))


def test_the_labels_for_early_stopping_are_coded_with_the_rest():
    model = XGBClassifier(n_estimators=30, early_stopping_rounds=3, n_jobs=1, random_state=0)

    def losses(tuner, y):
        return tuner.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False)

    tuned = losses(TwoStepClassifier(model, cv=2, pos_label=1), np.where(EVENT, 1, 2))
    assert tuned.estimator_.evals_result() == losses(model, EVENT).evals_result()


def test_a_failure_is_not_cured_by_giving_a_label_another_meaning():
    too_few = RandomOverSampler(sampling_strategy={1: 80})  # Class 1 has more rows than that.
    tuner = TwoStepClassifier(resampling_pipeline(too_few, LogisticRegression()))
    with pytest.raises(ValueError, match="over-sampling"):
        tuner.fit(X, np.where(EVENT, 2, 1))


def test_a_frozen_model_inside_another_gets_the_labels_that_it_knows():
    y = np.where(EVENT, "yes", "no")
    frozen = LinearSVC().fit(X, y)
    model = CalibratedClassifierCV(FrozenEstimator(frozen), cv=2)
    tuned = TwoStepClassifier(model, cv=2).fit(X, y)
    assert_allclose(tuned.predict_proba(X), model.fit(X, y).predict_proba(X))
    assert frozen.random_state is None


def test_a_model_in_a_grid_is_seeded():
    forest = RandomForestClassifier(2)
    search = GridSearchCV(Pipeline([("last", LogisticRegression())]), {"last": [forest]}, cv=2)
    first, again = (TwoStepClassifier(search, split=0.5).fit(X, EVENT) for _ in range(2))
    assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert forest.random_state is None


def test_weights_reach_a_searched_pipeline_but_cannot_pass_a_resampler():
    weights, pipeline = 1 + 4.0 * EVENT, make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [0.1]}, cv=2)
    tuned = TwoStepClassifier(search, cv=2).fit(X, EVENT, sample_weight=weights)
    search.fit(X, EVENT, logisticregression__sample_weight=weights)
    assert_allclose(tuned.predict_proba(X), search.predict_proba(X))

    last = LogisticRegression()
    tuner = TwoStepClassifier(resampling_pipeline(SMOTE(), last), cv=2)
    with pytest.raises(km.KarmicError, match="SMOTE changes the rows"):
        tuner.fit(X, EVENT, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        last.set_fit_request(sample_weight=True)
        with pytest.raises(km.KarmicError, match="SMOTE changes the rows"):
            tuner.fit(X, EVENT, sample_weight=weights)
        last.set_fit_request(sample_weight=False)
        assert_array_equal(
            tuner.fit(X, EVENT, sample_weight=weights).result_.tuning.weights, weights
        )


def test_a_child_process_has_the_configuration_and_one_thread():
    def threads(replication):
        return replication.fit.model[-1].booster_.params["num_threads"]

    by_name = make_column_transformer(("passthrough", ["x1"]))
    model = make_pipeline(StandardScaler(), by_name, LGBMClassifier(n_estimators=2, verbose=-1))
    study = km.Study(
        "child", distributions=[km.Gaussian()], methods=[model], outcomes=[threads], n=[99], seeds=1
    )
    with config_context(transform_output="pandas"):
        assert study.run(workers=0, time_limit=60)["threads"].item() == 1
