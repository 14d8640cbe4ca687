import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_curve
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.svm import LinearSVC

import karmic_sim as km
from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.classifiers import tuning
from karmic_sim.sklearn import TwoStepClassifier

pytestmark = pytest.mark.filterwarnings("error")
LAW = km.Gaussian(separation=2.0, prior=0.3, dim=1)
GLM = km.GLM(engine="newton")


def simulate(rows, seed=0):
    X, y = LAW.sample(rows, np.random.default_rng(seed))
    return pd.DataFrame({"y": y.astype(int), "x": X[:, 0]})


class Watcher:
    """Is its own fit, and fails if it scores a row that `allowed` forbids."""

    def __init__(self, allowed=lambda seen, row: True):
        self.allowed = allowed

    def fit(self, frame, *, rng=None):
        self.seen = frame.index
        return self

    def predict(self, frame):
        assert list(frame.columns) == ["x"]
        assert all(self.allowed(self.seen, row) for row in frame.index)
        return special.expit(frame.x)


def test_the_scores_are_out_of_fold_and_the_model_is_of_all_rows():
    frame, model = simulate(300), LogisticRegression()
    fit = km.TwoStep(model, cv=KFold(4), threshold_rule="empirical").fit(frame)
    scores = cross_val_predict(model, frame[["x"]], frame.y, cv=KFold(4), method="predict_proba")
    assert_allclose(fit.tuning.scores, scores[:, 1])
    best = max(f1_score(frame.y, scores[:, 1] >= cut) for cut in scores[frame.y == 1, 1])
    assert f1_score(frame.y, scores[:, 1] > fit.threshold) == best
    assert_allclose(fit.model.model.coef_, model.fit(frame[["x"]], frame.y).coef_)


def test_an_estimator_that_is_its_own_fit_ends_with_all_rows():
    assert len(km.TwoStep(Watcher(), cv=3).fit(simulate(90)).model.seen) == 90


def test_the_smooth_cut_is_on_the_final_models_scale():
    class ShiftsWithItsRows:
        def fit(self, frame, *, rng=None):
            self.shift = len(frame) / 1000 - 10
            return self

        def predict(self, frame):
            return special.expit(frame.x + self.shift)

    frame = simulate(10_000)
    fit = km.TwoStep(ShiftsWithItsRows(), cv=5).fit(frame, rng=0)
    boundary = (special.logit(LAW.bayes_rule("f1").threshold) - special.logit(0.3)) / 2
    assert special.logit(fit.threshold) == pytest.approx(boundary, abs=0.08)


def test_a_group_is_never_scored_by_a_model_that_saw_it():
    frame = simulate(120).assign(patient=[f"p{row % 10}" for row in range(120)])
    frame.loc[:4, "y"] = np.nan
    watcher = Watcher(lambda seen, row: row % 10 not in seen % 10)
    method = km.TwoStep(watcher, cv=GroupKFold(5), threshold_rule="empirical")
    fit = method.fit(frame, groups="patient")
    assert_array_equal(fit.tuning_rows, np.arange(5, 120))
    assert method.fit(frame[["y", "x"]], groups=frame.patient).threshold == fit.threshold


def test_no_row_is_scored_by_a_model_of_later_rows():
    watcher = Watcher(lambda seen, row: row > seen.max())
    fit = km.TwoStep(watcher, cv=TimeSeriesSplit(3), threshold_rule="empirical").fit(simulate(120))
    assert_array_equal(fit.tuning_rows, np.arange(30, 120))


def test_a_splitters_positions_count_the_rows_that_are_dropped():
    frame = simulate(100)
    frame.loc[:9, "x"] = np.nan
    for cv in (PredefinedSplit([-1] * 60 + [0] * 40), [(range(60), range(60, 100))]):
        assert_array_equal(km.TwoStep(GLM, cv=cv).fit(frame).tuning_rows, np.arange(60, 100))


def test_repeated_folds_count_a_row_once_and_follow_the_seed():
    method = km.TwoStep(GLM, cv=RepeatedKFold(n_splits=3, n_repeats=2))
    first, again, other = (method.fit(simulate(99), rng=seed).tuning.scores for seed in (0, 0, 1))
    assert len(first) == 99
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_rare_category_never_fails_by_the_luck_of_the_folds():
    frame = simulate(200).assign(g=["rare"] * 2 + ["a", "b"] * 99)
    frame.loc[:1, "y"] = [0, 1]
    for seed in range(5):
        assert_array_equal(km.TwoStep(GLM, cv=5).fit(frame, rng=seed).tuning_rows, range(2, 200))


def test_the_limits_of_the_smooth_rule_cover_the_best_threshold(monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 40)
    boundary = (special.logit(LAW.bayes_rule("f1").threshold) - special.logit(0.3)) / 2
    covered = []
    for seed in range(25):
        fit = km.TwoStep(GLM, cv=5).fit(simulate(600, seed), rng=seed)
        low, high = fit.tuning.threshold_estimate[2:]
        covered.append(low < fit.predict_proba(pd.DataFrame({"x": [boundary]}))[0] < high)
    assert np.mean(covered) >= 0.8


def test_the_bootstrap_keeps_groups_whole(monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 300)
    frame = simulate(200)
    method = km.TwoStep(GLM.fit(simulate(200, 1)), cv="prefit", threshold_rule=0.4)
    copies = frame.loc[frame.index.repeat(9)]
    alone = method.fit(frame, rng=0).summary().table.std_error.f1
    grouped = method.fit(copies, rng=0, groups=copies.index).summary().table.std_error.f1
    assert grouped == pytest.approx(alone, rel=0.2)


def test_a_decision_function_serves_the_rules_that_need_a_ranking(monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 20)
    frame = simulate(2000)
    fit = km.TwoStep(LinearSVC(), cv=5).fit(frame, rng=0)
    margins = LinearSVC().fit(frame[["x"]], frame.y).decision_function(frame[["x"]])
    assert_array_equal(fit.predict(frame), margins > fit.threshold)
    assert f1_score(frame.y, fit.predict(frame)) == pytest.approx(
        LAW.bayes_rule("f1").utility, 0.03
    )
    assert km.plot_threshold(fit).axes[0].get_xlim()[0] < margins.min() < 0
    with pytest.raises(SpecificationError, match="no probabilities"):
        fit.predict_proba(frame)


def test_the_weights_of_a_glm_weight_the_threshold_too():
    frame = simulate(400).assign(w=lambda frame: 1 + 3 * frame.y)
    method = km.TwoStep(km.GLM(weights="w"), "accuracy", split=0.5, threshold_rule="empirical")
    fit = method.fit(frame)
    held_out = frame.iloc[fit.tuning_rows]
    accuracy = np.average(fit.predict(held_out) == held_out.y, weights=held_out.w)
    assert fit.tuning.utility(fit.threshold) == pytest.approx(accuracy)


def sensitivity_at_90(tp, fp, fn, tn):
    return tp / (tp + fn) if tn / (tn + fp) >= 0.9 else 0


def the_same_or_minus_infinity(tp, fp, fn, tn):
    return np.where(tn / (tn + fp) >= 0.9, tp / (tp + fn), -np.inf)


@pytest.mark.parametrize("rule", ["empirical", "smooth"])
@pytest.mark.parametrize("goal", [sensitivity_at_90, the_same_or_minus_infinity])
def test_a_function_with_a_constraint_finds_its_point_on_the_roc_curve(goal, rule, monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 50)
    frame = simulate(1000)
    fit = km.TwoStep(GLM.fit(frame), goal, cv="prefit", threshold_rule=rule).fit(frame)
    called = pd.Series(fit.predict(frame)).groupby(frame.y).mean()
    fpr, tpr, _ = roc_curve(frame.y, frame.x)
    assert called[0] <= 0.1
    assert called[1] == pytest.approx(tpr[fpr <= 0.1].max(), abs=0.03 if rule == "smooth" else 0)
    assert fit.summary().table.estimate["specificity"] == pytest.approx(1 - called[0])
    assert "no guarantee" in fit.summary().notes[-1]
    assert np.isfinite(fit.summary().table.loc["threshold"]).all()
    assert len(km.plot_threshold(fit).axes) == 2


def test_a_constraint_that_no_cut_meets_is_refused():
    noise = simulate(300).assign(x=np.arange(300) % 3)
    with pytest.raises(DataError, match="no cut meets"):
        km.TwoStep(GLM, "recall * (precision >= 0.9)", cv=3).fit(noise)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (GLM, {"cv": 1}, "at least 2"),
        (GLM, {"cv": True}, "whole number"),
        (GLM, {"cv": 0.25}, r"split=0\.75"),
        (GLM, {"cv": 5, "split": 0.8}, "not both"),
        (GLM, {"cv": 5, "split": 0.5}, "not both"),
        (GLM, {"cv": "five"}, "a number of folds, a splitter"),
        (GLM, {"cv": KFold}, "a number of folds, a splitter"),
        (GLM, {"cv": "prefit"}, "needs a fitted model"),
        (LogisticRegression(), {"cv": "prefit"}, "needs a fitted model"),
        (GLM.fit(simulate(50)), {"cv": 5}, "say cv='prefit'"),
        (LinearSVC(), {"threshold_rule": "bisection"}, "no predict_proba.*'smooth'"),
        (
            GLM,
            {"metric": sensitivity_at_90, "threshold_rule": "bisection"},
            "no gradient.*'smooth'",
        ),
        (GLM, {"metric": "tp / (tp + fp)", "cv": 5}, "no interior optimum"),
    ],
)
def test_a_bad_declaration_names_its_cause(model, options, message):
    with pytest.raises(SpecificationError, match=message):
        km.TwoStep(model, **options)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (5, np.arange(60), "GroupKFold"),
        (GroupKFold(2), None, "'groups' parameter should not be None"),
        (GroupKFold(2), [1, 2], "one for each of 60 rows"),
        (GroupKFold(2), [None] + [1] * 59, "missing in 1 rows"),
        (GroupKFold(2), "patient", "no column 'patient'"),
        ([(range(30), range(30, 70))], None, "cannot split these 60 rows"),
        ([([0], range(30, 60))], None, "in fold 1, the training rows hold a single class"),
    ],
)
def test_folds_that_cannot_be_made_name_their_cause(cv, groups, message):
    with pytest.raises(km.KarmicError, match=message):
        km.TwoStep(GLM, cv=cv).fit(simulate(60), groups=groups)


def test_a_prefit_model_of_other_columns_is_refused():
    frame = simulate(60)
    for X, message in [(frame[["x"]].add_prefix("old_"), "lack 'old_x'"), (np.eye(60), "60 col")]:
        with pytest.raises(DataError, match=message):
            km.TwoStep(LogisticRegression().fit(X, frame.y), cv="prefit").fit(frame)


@pytest.mark.parametrize(("positives", "folds"), [(2, 2), (3, 3), (5, 5), (9, 5)])
def test_a_class_with_few_rows_gets_as_many_folds(positives, folds):
    frame = pd.DataFrame({"x": np.arange(40) % 7, "y": np.arange(40) < positives})
    fit = km.TwoStep(LogisticRegression(), cv=5).fit(frame, rng=0)
    assert f"40 to tune in {folds} folds ({positives} positive)" in str(fit.summary())


def test_one_positive_cannot_be_tuned_on():
    frame = pd.DataFrame({"x": np.arange(40) % 7, "y": np.arange(40) == 3})
    with pytest.raises(DataError, match="1 positive and 39 negative"):
        km.TwoStep(LogisticRegression(), cv=5).fit(frame, rng=0)


def at_one_half(scores, y, **params):
    """The tuning of the balanced accuracy of given scores, cut at 0.5."""
    options = {"cv": "prefit", "threshold_rule": 0.5}
    method = TwoStepClassifier(Watcher().fit(pd.DataFrame()), "balanced_accuracy", **options)
    return method.fit(pd.DataFrame({"x": special.logit(scores)}), y, **params).result_.tuning


@pytest.mark.parametrize("caught", [10, 8])
@pytest.mark.parametrize("form", ["rows", "class weights", "groups"])
def test_the_limits_of_ten_positives_are_those_of_jeffreys(caught, form, monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 20_000)
    rows = np.arange(200).repeat(4 if form == "groups" else 1)
    y, called = rows < 10, (rows < caught) | (rows >= 170)
    params = {"class weights": {"sample_weight": 0.1 + y}, "groups": {"groups": rows}}
    found = at_one_half(np.where(called, 0.9, 0.1), y, **params.get(form, {}))
    # The quantiles of the mean of two independent beta variables.
    grid = np.linspace(0, 1, 1001)[1:-1]
    rates = stats.beta.ppf(grid, caught + 0.5, 10.5 - caught), stats.beta.ppf(grid, 160.5, 30.5)
    expected = np.quantile(np.add.outer(*rates) / 2, [0.025, 0.975])
    assert_allclose(found.estimates[found.metric.name][2:], expected, atol=0.01)
