import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import karmic_sim as km

X, Y = make_classification(300, weights=[0.8], flip_y=0.2, random_state=0)
GOAL = "sensitivity * (specificity >= 0.9)"


@pytest.mark.parametrize("weights", [None, np.linspace(0, 2, 300)], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", ["f1", "accuracy", "balanced_accuracy", "jaccard", "mcc"])
def test_a_scorer_equals_that_of_scikit_learn(name, weights):
    model = LogisticRegression().fit(X, Y)
    ours = pickle.loads(pickle.dumps(km.metric(name).scorer()))
    theirs = get_scorer("matthews_corrcoef" if name == "mcc" else name)
    expected = theirs(model, X, Y, sample_weight=weights)
    assert ours(model, X, Y, sample_weight=weights) == pytest.approx(expected)


def test_rows_of_one_class_are_scored_only_if_it_is_clear_which():
    scorer, zeros, text = km.metric("accuracy").scorer(), np.zeros(300), np.full(300, "no")
    assert scorer(DummyClassifier().fit(X, zeros), X, zeros) == 1
    with pytest.raises(km.KarmicError, match="give scorer\\(\\) a pos_label"):
        scorer(DummyClassifier().fit(X, text), X, text)


def test_the_tuner_of_scikit_learn_takes_a_constrained_goal():
    options = {"scoring": km.metric(GOAL).scorer(), "cv": "prefit", "refit": False}
    tuner = TunedThresholdClassifierCV(LogisticRegression().fit(X, Y), **options).fit(X, Y)
    assert 0.07 < tuner.predict(X)[Y == 0].mean() <= 0.1


def test_a_study_refuses_a_metric_that_jumps(declare):
    goal = "sensitivity - 2 * (specificity < 0.9)"
    with pytest.raises(km.KarmicError, match="no gradient"):
        declare(metrics=[goal], threshold_rules=["empirical"]).run()


def test_a_function_with_a_jump_and_a_peak_is_taken_with_a_warning(declare):
    def with_bonus(tp, fp, fn, tn):
        return tp + tn + (0.01 if tp > 0.01 else 0)

    with pytest.warns(UserWarning, match="does not see the jump"):
        results = declare(metrics=[with_bonus, "accuracy"]).run()
    excess = results["excess"]
    assert np.allclose(excess.sel(metric="with_bonus"), excess.sel(metric="accuracy"))


@pytest.mark.parametrize("text", ["min(tpr, tnr)", "sqrt(precision * recall)", "log(tpr * tnr)"])
def test_a_kink_or_a_steep_slope_is_no_jump(text):
    assert km.metric(text).has_gradient
