import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB
from statsmodels.stats.proportion import proportion_confint

import karmic_sim as km
from karmic_sim.classifiers import tuning
from karmic_sim.classifiers.rules import threshold_rule
from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.sklearn import TwoStepClassifier

GOAL = km.constrained("sensitivity", "specificity >= 0.9")


class Score:
    def predict(self, frame):
        return frame.iloc[:, 0]


def rows(negatives, positives, seed=0):
    """The negatives' scores are uniform, so a cut is its own specificity."""
    rng, y = np.random.default_rng(seed), np.arange(negatives + positives) >= negatives
    return pd.DataFrame({"x": rng.random(len(y)) ** np.where(y, 0.2, 1), "y": y})


def prefit(frame, goal=GOAL, **options):
    return km.TwoStep(Score(), goal, cv="prefit").fit(frame, **options)


@pytest.mark.parametrize("rule", ["empirical", "smooth", "bisection"])
@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_the_cut_is_the_order_statistic_of_tong_feng_and_li(rule, confidence):
    frame = rows(150, 120)
    sample, scores = ScoredSample(frame.x.to_numpy(), frame.y.to_numpy()), frame.groupby("y").x
    for aim, held, label in [("tpr", "tnr", False), ("tnr", "tpr", True)]:
        ordered = np.sort(scores.get_group(label))[:: -1 if label else 1]
        misses = stats.binom.sf(np.arange(len(ordered)), len(ordered), 0.9)
        expected = ordered[np.argmax(misses <= 1 - confidence)]
        goal = km.constrained(aim, f"{held} >= 0.9", confidence=confidence)
        found = threshold_rule(rule).choose(sample, goal)
        assert found == pytest.approx(expected, abs=1e-7)
        assert (found < expected) == label


@pytest.mark.parametrize("rule", ["empirical", "smooth", "bisection"])
def test_a_constraint_that_does_not_bind_changes_nothing(rule):
    frame, rule = rows(300, 300), threshold_rule(rule)
    sample = ScoredSample(frame.x.to_numpy(), frame.y.to_numpy())
    loose = km.constrained("mcc", "specificity >= 0.2")
    assert rule.choose(sample, loose) == rule.choose(sample, km.metric("mcc"))


def test_too_few_rows_get_the_safest_cut_and_the_number_that_would_do():
    frame = rows(10, 40)
    # 1 − 0.9¹⁰ is 0.65, and 0.9²² is the first power below 0.1.
    with pytest.warns(UserWarning, match="only 65% confidence.*10 tuning rows, and 22 such"):
        fit = prefit(frame)
    assert fit.threshold == pytest.approx(frame.x[~frame.y].max(), abs=1e-6)


def test_the_summary_and_the_plot_show_the_limit_and_the_cost(monkeypatch):
    monkeypatch.setattr(tuning, "RESAMPLES", 25)
    frame = rows(200, 200)
    fit, (negative, positive) = prefit(frame), (frame.x[~frame.y], frame.x[frame.y])
    right = (negative <= fit.threshold).sum()
    limit = proportion_confint(right, 200, alpha=0.2, method="beta")[0]
    plain = (positive > np.sort(negative)[179]).mean()
    facts = fit.summary().facts
    assert (
        f"is {right / 200:.3f}, and its one-sided 90% limit is {limit:.3f}" in facts["Constraint"]
    )
    cost = f"sensitivity is {(positive > fit.threshold).mean():.3f}, against {plain:.3f}"
    assert cost in facts["Cost of caution"]
    lines = {line.get_label(): line for line in km.plot_threshold(fit).axes[0].lines}
    at, drawn = lines["its one-sided 90% limit"].get_data()
    assert drawn[at == fit.threshold] == pytest.approx(limit)


def test_copies_in_a_group_and_the_weight_of_a_class_add_no_confidence():
    frame = rows(200, 100)
    copies = frame.loc[frame.index.repeat(3)]
    assert (
        prefit(copies, groups=copies.index).predict(frame) == prefit(frame).predict(frame)
    ).all()
    tuner = TwoStepClassifier(Score(), GOAL, cv="prefit")
    tuner.fit(frame[["x"]], frame.y, sample_weight=5 - 4 * frame.y)
    assert tuner.threshold_ == prefit(frame).threshold


def test_the_constraint_holds_under_weights_that_depend_on_the_score():
    """With the weights 3x², the specificity of a cut is its cube."""
    tuner, missed = TwoStepClassifier(Score(), GOAL, cv="prefit", threshold_rule="empirical"), []
    for seed in range(200):
        frame = rows(300, 20, seed)
        tuner.fit(frame[["x"]], frame.y, sample_weight=3 * frame.x**2)
        missed.append(tuner.threshold_**3 < 0.9)
    assert stats.binomtest(sum(missed), 200, 0.1, alternative="greater").pvalue > 0.01
    assert sum(missed) > 4


def test_a_refitted_model_other_than_a_glm_needs_a_third_more_rows():
    frame = rows(20, 40)
    for model, needed in [(km.GLM(), 22), (GaussianNB(), 30)]:
        with pytest.warns(UserWarning, match=f"20 tuning rows, and {needed} such"):
            km.TwoStep(model, GOAL).fit(frame)
        with pytest.warns(UserWarning, match=f"20 tuning rows, and {needed} such"):
            TwoStepClassifier(model, GOAL).fit(frame[["x"]], frame.y)
