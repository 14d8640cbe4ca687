import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, precision_recall_curve

import karmic_sim as km
from karmic_sim.classifiers.rules import Bisection, Empirical, Smooth, threshold_rule
from karmic_sim.classifiers.scored_sample import ScoredSample
from karmic_sim.metrics.registry import METRICS

rows = st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=40)


def scored(pairs):
    scores, labels = np.transpose(pairs)
    return ScoredSample(scores / 8, labels.astype(bool))


@given(rows, st.integers(0, 16))
def test_the_confusion_matrix_counts_ties_as_negative(pairs, sixteenths):
    sample, threshold = scored(pairs), sixteenths / 16
    called = sample.scores > threshold
    (tn, fp), (fn, tp) = confusion_matrix(
        sample.labels, called, labels=[False, True], normalize="all"
    )
    assert sample.confusion_at(threshold) == pytest.approx((tp, fp, fn, tn))


@given(rows.filter(lambda pairs: any(label for _, label in pairs)))
def test_the_empirical_rule_reaches_the_best_f1_of_the_precision_recall_curve(pairs):
    sample, f1 = scored(pairs), km.metric("f1")
    precision, recall, _ = precision_recall_curve(sample.labels, sample.scores)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))
    assert f1(sample.confusion_at(Empirical().choose(sample, f1))) == pytest.approx(best)


@pytest.mark.parametrize("name", METRICS)
def test_bisection_finds_the_bayes_threshold_of_calibrated_scores(name):
    law = km.HolderMargin().at(1, "f2")
    features, labels = law.sample(400_000, np.random.default_rng(0))
    chosen = Bisection().choose(ScoredSample(law.eta(features), labels), METRICS[name])
    assert chosen == pytest.approx(law.bayes_rule(name).threshold, abs=0.006)


def test_bisection_stops_at_the_first_width_below_log_n_over_n():
    sample = ScoredSample(np.linspace(0, 1, 1000), np.arange(1000) % 3 == 0)
    width = 2.0 ** math.floor(math.log2(math.log(1000) / 1000))
    # For accuracy H is 0 at 1/2, which counts as up; every later step is down.
    assert Bisection().choose(sample, km.metric("accuracy")) == 0.5 + width / 2


def test_mccs_search_does_not_stick_at_one_percent_positives(declare):
    results = declare(
        distributions=[km.Gaussian(2, 0.01)], metrics=["mcc"], n=[4096], seeds=200
    ).run()
    assert (results["excess"] > results["bayes_utility"] / 2).mean() < 0.02


@pytest.mark.parametrize("given", ["bisect", 0, 1.5, True, object()])
def test_a_bad_rule_is_refused(given):
    with pytest.raises(km.KarmicError, match="threshold"):
        threshold_rule(given)


@pytest.mark.parametrize("name", METRICS)
def test_the_smooth_rule_finds_the_bayes_threshold_from_the_ranking_alone(name):
    law = km.HolderMargin().at(1, "f2")
    features, labels = law.sample(100_000, np.random.default_rng(0))
    distorted = Smooth().choose(ScoredSample(np.log(law.eta(features)), labels), METRICS[name])
    assert np.exp(distorted) == pytest.approx(law.bayes_rule(name).threshold, abs=0.015)


def test_the_smooth_rule_has_much_less_excess_than_the_best_cut(declare):
    rules = ["smooth", "empirical"]
    law = km.Gaussian(2.0, 0.3, 1)
    results = declare(distributions=[law], n=[4096], seeds=100, threshold_rules=rules).run()
    smooth, empirical = results["excess"].mean("seed").squeeze().values
    assert smooth < 0.5 * empirical


@given(rows.filter(lambda pairs: len({label for _, label in pairs}) == 2))
def test_smoothing_keeps_the_share_of_positives(pairs):
    sample = scored(pairs)
    tp, fp, fn, tn = sample.expected_confusions
    assert tp + fp + fn + tn == pytest.approx(1)
    assert tp + fn == pytest.approx(sample.labels.mean(), abs=0.005)


def test_the_smooth_rule_parts_separated_classes_exactly():
    scores = np.linspace(0, 1, 50_001)
    chosen = Smooth().choose(ScoredSample(scores, scores > 0.70001), km.metric("f1"))
    assert chosen == pytest.approx(0.70001)


def test_a_rule_that_reads_no_labels_needs_no_positive_to_tune_on(declare):
    rules = [0.5, "oracle", "smooth"]
    results = declare(n=[100], split=0.98, seeds=10, threshold_rules=rules).run()
    fixed, oracle, smooth = results["excess"].notnull().sum("seed").squeeze().values
    assert fixed == oracle == 10 > smooth
