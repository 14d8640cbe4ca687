import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import optimize, special, stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats.proportion import proportion_confint

from karmic_sim import GLM, TwoStep
from karmic_sim.base.errors import DataError, SeparationError, SpecificationError
from karmic_sim.classifiers import tuning
from karmic_sim.sklearn import TwoStepClassifier

pytestmark = pytest.mark.filterwarnings("error")
PRIOR = 0.2
halves = partial(TwoStep, cv=None, threshold_rule="bisection")


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < PRIOR
    return pd.DataFrame({"y": y.astype(int), "x": rng.normal(size=rows) + 2 * y - 1})


def eta(frame):
    return special.expit(2 * frame.x + special.logit(PRIOR))


def bayes_f1_threshold():
    def loss(cut):
        tp, fp = PRIOR * stats.norm.sf(cut - 1), (1 - PRIOR) * stats.norm.sf(cut + 1)
        return -2 * tp / (tp + fp + PRIOR)

    return -optimize.minimize_scalar(loss, bounds=(-3, 3)).fun / 2


class Known:
    """A user's estimator, which notes what it is shown and predicts with a given function."""

    def __init__(self, function=eta):
        self.function = function

    def fit(self, frame, *, rng=None):
        self.seen = frame
        return self

    def predict(self, frame):
        assert list(frame.columns) == ["x"]
        return self.function(frame)


@pytest.mark.parametrize("make", [TwoStep, halves])
def test_the_threshold_approaches_the_bayes_threshold(make):
    fit = make(GLM()).fit(simulate(100_000), rng=0)
    assert fit.threshold == pytest.approx(bayes_f1_threshold(), abs=0.005)


def test_the_default_is_five_folds_and_the_smooth_rule_with_a_fixed_seed():
    frame = simulate(300)
    named = TwoStep(GLM(), cv=5, threshold_rule="smooth").fit(frame, rng=0)
    assert TwoStep(GLM()).fit(frame).threshold == named.threshold
    assert_array_equal(named.model.params, GLM().fit(frame).params)
    first, second = (TwoStep(GLM()).fit(frame, rng=None).tuning.scores for _ in range(2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(("options", "held_out"), [({"cv": None}, 150), ({"split": 0.8}, 60)])
def test_a_split_holds_rows_out_for_the_smooth_rule(options, held_out):
    frame = simulate(300)
    for fit in (
        TwoStep(GLM(), **options).fit(frame),
        TwoStepClassifier(GLM(), **options).fit(frame[["x"]], frame.y).result_,
    ):
        assert len(fit.tuning_rows) == pytest.approx(held_out, abs=1)
        assert fit.tuning.rule.kind == "smooth"


def test_the_default_mends_a_model_with_class_weights():
    frame, new = simulate(2000), simulate(50_000, seed=1)
    X, weighted = frame[["x"]], LogisticRegression(class_weight="balanced")
    fits = TwoStep(weighted).fit(frame), TwoStepClassifier(weighted).fit(X, frame.y)
    best = 2 * bayes_f1_threshold()
    assert f1_score(new.y, weighted.fit(X, frame.y).predict(new[["x"]])) < best - 0.02
    for fit in fits:
        assert f1_score(new.y, fit.predict(new[["x"]])) == pytest.approx(best, abs=0.01)


def test_the_model_and_the_threshold_are_those_that_were_scored():
    frame = simulate(500)
    frame.loc[:9, "x"] = np.nan
    fit = TwoStep(GLM(), threshold_rule="empirical", split=0.7).fit(frame, rng=0)
    held_out = frame.iloc[fit.tuning_rows]
    assert (fit.n_dropped, len(held_out)) == (10, 147)
    assert abs(held_out.y.sum() - 0.3 * frame.y[10:].sum()) <= 0.5
    assert_array_equal(fit.model.params, GLM().fit(frame.drop(held_out.index)).params)
    scores = fit.predict_proba(held_out)
    best = max(f1_score(held_out.y, scores >= cut) for cut in scores)
    assert f1_score(held_out.y, fit.predict(held_out)) == best
    assert fit.summary().table.estimate[:2].tolist() == pytest.approx([fit.threshold, best])


def test_the_seed_decides_the_split_and_the_summary():
    frame = simulate(300).sort_values("y")
    first, again, other = (halves(GLM()).fit(frame, rng=seed) for seed in (0, 0, 1))
    assert repr(first.summary()) == repr(pickle.loads(pickle.dumps(again)).summary())
    assert set(first.tuning_rows) != set(other.tuning_rows)


@pytest.mark.parametrize("levels", [("no", "yes"), (-1, 1), (False, True)])
@pytest.mark.parametrize(
    "make",
    [
        lambda name: TwoStep(GLM(f"{name} ~ .")),
        lambda name: TwoStep(LogisticRegression(), response=name),
        lambda name: TwoStep(Known(), response=name),
    ],
    ids=["formula", "scikit-learn", "own"],
)
def test_labels_come_back_as_the_data_spelled_them(make, levels):
    frame = simulate(300)
    expected = make("y").fit(frame, rng=0).predict(frame)
    spelled = pd.DataFrame({"sick": [levels[y] for y in frame.y], "x": frame.x}).set_axis([7] * 300)
    predicted = make("sick").fit(spelled, rng=0).predict(spelled)
    assert repr(predicted.tolist()) == repr([levels[y] for y in expected])


@pytest.mark.parametrize("levels", [("no", "yes"), (0, 1), (False, True)])
def test_a_row_with_a_missing_feature_gets_no_label(levels):
    frame = simulate(200)
    fit = TwoStep(GLM()).fit(frame.assign(y=[levels[y] for y in frame.y]), rng=0)
    low, missing, high = fit.predict(pd.DataFrame({"x": [-9, None, 9]}))
    assert (low, high) == levels
    assert pd.isna(missing)


def test_a_users_estimator_sees_only_its_rows_with_y_as_in_a_study():
    frame, estimator = simulate(200), Known()
    fit = halves(estimator, response="sick").fit(
        frame.drop(columns="y").assign(sick=frame.y.map({0: "no", 1: "yes"})), rng=0
    )
    pd.testing.assert_frame_equal(estimator.seen, frame.drop(fit.tuning_rows))


def test_a_users_rule_gets_the_features_of_the_tuning_rows():
    class MeanEta:
        def choose(self, sample, metric):
            assert_array_equal(eta(sample.features), sample.scores)
            return sample.scores.mean()

    frame = simulate(60)
    fit = halves(Known(), threshold_rule=MeanEta()).fit(frame, rng=0)
    scores = eta(frame.iloc[fit.tuning_rows])
    assert fit.threshold == pytest.approx(scores.mean())
    assert fit.summary().table.std_error.threshold == pytest.approx(scores.sem(), rel=0.1)


@pytest.mark.parametrize(
    "estimator",
    [
        GLM("y ~ x + g"),
        GLM("y ~ x + factor(code)"),
        GLM("y ~ x + dummy"),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["g"]), ("passthrough", ["x"])),
            LogisticRegression(),
        ),
    ],
)
def test_a_rare_category_never_fails_by_the_luck_of_the_split(estimator):
    frame = simulate(200).assign(code=[1, 2] * 100)
    frame.loc[:1, ["y", "code"]] = [[0, 0], [1, 0]]
    frame = frame.assign(g=frame.code.map(dict(enumerate("abc"))), dummy=1.0 * (frame.code == 0))
    for seed in range(8):
        fit = halves(estimator).fit(frame, rng=seed)
        assert fit.tuning_rows.min() > 1
        assert len(fit.tuning_rows) == pytest.approx(100, abs=1)
        assert np.isfinite(fit.predict_proba(frame)).all()


def test_a_category_with_one_class_is_named_whatever_the_split():
    frame = simulate(200).assign(g=["z"] + ["a"] * 199)
    for seed in range(4):
        with pytest.raises(SeparationError, match=r"split=0\.5.*'g\[T\.z\]'"):
            halves(GLM()).fit(frame, rng=seed)


def test_the_limits_cover_the_threshold_of_a_true_model(monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 200)
    fits = [halves(Known()).fit(simulate(2000, seed), rng=seed) for seed in range(100)]
    low, high = np.transpose([fit.tuning.threshold_estimate[2:] for fit in fits])
    truth = bayes_f1_threshold()
    assert np.mean((low < truth) & (truth < high)) >= 0.9
    spread = np.std([fit.threshold for fit in fits])
    assert np.mean([fit.tuning.bootstrap.std() for fit in fits]) == pytest.approx(spread, 0.3)


def test_a_right_model_is_seldom_called_miscalibrated():
    model = halves(GLM(engine="newton"))
    with warnings.catch_warnings(action="ignore"):
        fits = [model.fit(simulate(1000, seed), rng=seed) for seed in range(200)]
    assert sum(fit.tuning.calibration.rejected for fit in fits) <= 4


def test_miscalibration_is_diagnosed_and_the_remedy_works():
    frame, new = simulate(4000), simulate(20_000, seed=1)
    weighted = LogisticRegression(class_weight="balanced")
    with pytest.warns(UserWarning, match="not calibrated.*threshold_rule='empirical'") as caught:
        misled = halves(weighted).fit(frame, rng=0)
    assert caught[0].filename == __file__
    assert "CalibratedClassifierCV" in repr(misled.summary())
    mended = halves(weighted, threshold_rule="empirical").fit(frame, rng=0)
    assert f1_score(new.y, mended.predict(new)) > f1_score(new.y, misled.predict(new)) + 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold_rule": "oracle"}, "for studies only"),
        ({"metric": "precision"}, "no interior optimum"),
        ({"split": 1}, "split must be"),
        ({"response": "sick"}, "disagrees with the formula"),
    ],
)
def test_a_bad_declaration_fails_when_it_is_made(options, message):
    with pytest.raises(SpecificationError, match=message):
        TwoStep(GLM(), **options)


@pytest.mark.parametrize(
    ("estimator", "change", "message"),
    [
        (GLM(), lambda frame: frame.assign(y=frame.index == 0), "rarer class has 1"),
        (Known(), lambda frame: frame.rename(columns={"y": "sick"}), "with response="),
        (Known(lambda frame: frame.x), None, "must predict probabilities"),
        (Known(lambda frame: 0.5), None, "one probability for each"),
        (Known(lambda frame: eta(frame).mask(frame.x > 0)), None, "predicts NaN"),
    ],
)
def test_unusable_data_or_scores_are_refused(estimator, change, message):
    with pytest.raises(DataError, match=message):
        halves(estimator).fit(change(simulate(100)) if change else simulate(100), rng=0)


@pytest.mark.parametrize("make", [TwoStep, halves])
def test_the_smallest_data_still_get_a_summary(make):
    frame = pd.DataFrame({"y": [0, 1, 0, 1], "x": [-1.0, 1.0, -2.0, 2.0]})
    assert np.isfinite(make(Known()).fit(frame, rng=0).summary().table).all(axis=None)


def test_the_notebook_display_keeps_labels_as_text():
    frame = simulate(100)
    fit = TwoStep(Known(), "mcc").fit(
        frame.assign(y=frame.y.map({0: "<a>", 1: "<b>a&b</b>"})), rng=0
    )
    assert "&lt;b&gt;a&amp;b&lt;/b&gt;" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()


class FirstColumn:
    def predict(self, frame):
        return frame.iloc[:, 0]


def summary_of(scores, labels, groups=None):
    method = TwoStep(FirstColumn(), cv="prefit", threshold_rule=0.5)
    return method.fit(pd.DataFrame({"x": scores, "y": labels}), groups=groups).summary()


def test_the_summary_has_the_usual_rates_and_the_auc(monkeypatch):
    monkeypatch.setattr("karmic_sim.classifiers.tuning.RESAMPLES", 3)
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    scores = (1 / (1 + np.exp(0.5 - rng.normal(size=600) - y))).round(2)
    summary, called = summary_of(scores, y), scores > 0.5
    for name, right in [
        ("sensitivity", called[y]),
        ("specificity", ~called[~y]),
        ("ppv", y[called]),
        ("npv", ~y[~called]),
    ]:
        jeffreys = proportion_confint(right.sum(), len(right), method="jeffreys")
        found = summary.table.loc[name, ["estimate", "low", "high"]]
        assert found.tolist() == pytest.approx([right.mean(), *jeffreys], abs=0.01)
    wins = (np.sign(scores[y][:, None] - scores[~y]) + 1) / 2
    delong = np.sqrt(wins.mean(1).var(ddof=1) / y.sum() + wins.mean(0).var(ddof=1) / (~y).sum())
    auc = summary.table.loc["auc"]
    assert auc.estimate == pytest.approx(wins.mean())
    assert auc.std_error == pytest.approx(delong, rel=0.07)
    copies = summary_of(scores.repeat(3), y.repeat(3), np.arange(600).repeat(3))
    assert copies.table.std_error["auc"] == pytest.approx(delong, rel=0.07)

    assert "rank" not in " ".join(summary.notes)
    assert "backwards" in summary_of(1 - scores, y).notes[0]
    assert "no better than chance" in summary_of(np.full(600, 0.3), y).notes[0]
