import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit, logit, ndtr, ndtri

import karmic_sim as km

PRIOR, GAP = 0.3, 2.0
LAW = km.Gaussian(GAP, PRIOR)


def threshold_at(x):
    """η where the feature is x. The classes are unit normals at ±GAP / 2."""
    return expit(logit(PRIOR) + GAP * x)


def found(*goal):
    rule = LAW.bayes_rule(km.constrained(*goal))
    return rule.threshold, rule.utility, rule.multiplier


@pytest.mark.parametrize("constraint", ["specificity >= 0.9", "fpr <= 0.1", "0.9 < tn/(tn+fp)"])
def test_the_power_at_a_bounded_size_is_that_of_neyman_and_pearson(constraint):
    cut = ndtri(0.9) - GAP / 2
    likelihood_ratio = np.exp(GAP * cut)
    expected = threshold_at(cut), ndtr(GAP / 2 - cut), likelihood_ratio
    assert found("sensitivity", constraint) == pytest.approx(expected, abs=1e-10)


def test_the_best_recall_at_a_bounded_precision():
    def margin(x):
        return 0.1 * PRIOR * ndtr(GAP / 2 - x) - 0.9 * (1 - PRIOR) * ndtr(-GAP / 2 - x)

    cut = optimize.brentq(margin, 0, 3, xtol=1e-14)
    delta = threshold_at(cut)
    expected = delta, ndtr(GAP / 2 - cut), delta / (PRIOR * (0.9 - delta))
    assert found("recall", "precision >= 0.9") == pytest.approx(expected, abs=1e-10)


def test_a_constraint_that_does_not_bind_has_no_price():
    expected = PRIOR, ndtr(GAP / 2), 0.0
    assert found("balanced_accuracy", "specificity >= 0.8") == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("constraint", ["npv >= 0.97", "positive_rate <= 0.1", "fnr <= 0.05"])
def test_the_multiplier_is_the_price_of_the_bound(constraint):
    goal = km.constrained("f1", constraint)
    rule = LAW.bayes_rule(goal)
    looser, tighter = (
        LAW.bayes_rule(goal.with_parameters({"bound": goal.bound + step})) for step in (1e-6, -1e-6)
    )
    trials = sum(rule.confusion[2:]) if goal.proportion == "npv" else 1
    price = abs(looser.utility - tighter.utility) / 2e-6
    assert rule.multiplier * trials == pytest.approx(price, rel=1e-6)


@pytest.mark.parametrize("family", [km.GaussianMargin(), km.HolderMargin()], ids=repr)
def test_a_margin_sits_at_the_constrained_threshold(family):
    goal = km.constrained("sensitivity", "specificity >= 0.9")
    law = family.at(2, goal)
    rule = law.bayes_rule(goal)
    assert goal.slack(rule.confusion) == pytest.approx(0, abs=1e-10)
    assert law.facts(rule.threshold).margin_exponent == 2


@pytest.mark.parametrize(
    ("shares", "name"), [("fn/(tp+fn)", "fnr"), ("fp/(tn+fp)", "fpr"), ("tp+fp", "positive_rate")]
)
def test_a_proportion_may_be_written_in_the_shares(shares, name):
    assert km.constrained("f1", f"{shares} <= 0.1") == km.constrained("f1", f"{name} <= 0.1")


def test_the_product_is_the_same_goal():
    goal = km.constrained("f1", "specificity >= 0.9")
    assert km.metric("(Specificity>=.9) * F1") == km.metric(goal.name) == goal
    assert goal(0.2, 0.05, 0.1, 0.65) == km.metric("f1")(0.2, 0.05, 0.1, 0.65)
    assert goal(0.2, 0.15, 0.1, 0.55) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: km.constrained("recall", "f1 >= 0.5"), "one proportion.*sensitivity"),
        (lambda: km.constrained("recall", "fpr <= fnr"), "by a number"),
        (lambda: km.constrained("recall", "specificity"), "a constraint reads"),
        (lambda: km.constrained("recall", 0.9), "a constraint reads"),
        (lambda: km.constrained("recall", "specificity >= 90"), "bound on specificity.*0 and 1"),
        (lambda: km.constrained("recall", "tnr >= 0.9 and ppv >= 0.5"), "one constraint"),
        (lambda: km.constrained("recall", "0.8 <= tnr <= 0.9"), "one constraint"),
        (lambda: km.constrained("recall * (tnr >= 0.9)", "ppv >= 0.5"), "one constraint"),
        (lambda: km.metric("recall * (tnr >= 0.9) * (ppv >= 0.5)"), "one constraint"),
        (lambda: km.constrained("recall", "tnr >= 0.9", confidence=1), "at least 0.5 and below 1"),
        (lambda: km.constrained("recall", "tnr >= 0.9", confidence=0.4), "at least 0.5"),
        (lambda: found("recall", "precision <= 0.2"), "no threshold on η meets.*nearest is 0.3"),
        (lambda: found("recall", "precision >= 0.2"), "no optimal threshold inside"),
    ],
)
def test_a_bad_goal_names_its_cause(make, message):
    with pytest.raises(km.KarmicError, match=message):
        make()
