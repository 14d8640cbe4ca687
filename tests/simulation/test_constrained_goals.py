import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.sklearn import TwoStepClassifier

GOAL = km.constrained("sensitivity", "specificity >= 0.9")
MISSES = km.Outcome("slack", within=(None, 0))
LAW = km.Gaussian(2.0, 0.3)


def declare(**changes):
    given = {"distributions": [LAW], "estimators": [km.GLM(engine="newton")], "metrics": [GOAL]}
    return km.Study("goal", **given | {"n": [200], "seeds": 2} | changes)


def test_the_utility_the_slack_and_the_excess_have_their_closed_forms():
    methods = {"tuner": lambda goal: TwoStepClassifier(LogisticRegression(), goal, cv=2)}
    study = declare(methods=methods, vary={"bound": [0.8, 0.9]}, seeds=1)
    results = study.run()
    for bound in (0.8, 0.9):
        glm, tuner = (study.replay(seed=0, estimator=it, bound=bound) for it in ("glm", "tuner"))
        model, best = tuner.fit.model.estimator_, ndtri(bound) - 1
        for name, rule, replication, (intercept, slope) in [
            ("glm", "smooth", glm, glm.fit.params),
            ("tuner", "own", tuner, (model.intercept_[0], model.coef_[0, 0])),
        ]:
            cut = (logit(replication.threshold) - intercept) / slope
            power, slack = ndtr(1 - cut), ndtr(1 + cut) - bound
            excess = ndtr(1 - best) - power - np.exp(2 * best) * slack
            cell = results.sel(estimator=name, threshold_rule=rule, bound=bound)
            found = [cell[it].item() for it in ("utility", "slack", "excess", "bayes_multiplier")]
            assert_allclose(found, [power, slack, excess, np.exp(2 * best)], atol=1e-9)
            assert replication.metric.bound == bound


class Sampled:
    """The same law, known only by its rows."""

    def sample(self, n, rng):
        return LAW.sample(n, rng)

    def eta(self, X):
        return LAW.eta(np.asarray(X))


def test_a_reference_sample_gives_the_same_within_its_errors():
    results = declare(distributions={"exact": LAW, "sampled": Sampled()}).run().squeeze()
    exact, sampled = (results.sel(distribution=it) for it in ("exact", "sampled"))
    for name in ("bayes_threshold", "bayes_utility", "slack", "excess"):
        error = sampled[f"{name}_error"]
        assert (error < 2e-3).all()
        assert (abs(sampled[name] - exact[name]) < 4 * error).all(), name


@pytest.mark.parametrize(
    "constraint", ["specificity >= 0.9", "precision >= 0.7", "positive_rate <= 0.3"]
)
def test_on_atoms_the_bayes_rule_solves_the_linear_programme(constraint):
    class Risk:
        def predict(self, frame):
            return frame["x"]

    eta = np.array([0.05, 0.05, 0.2, 0.4, 0.4, 0.6, 0.9])
    rows = {
        "specificity >= 0.9": ((1 - eta) / (1 - eta).sum(), 0.1),
        "precision >= 0.7": ((0.7 - eta) / 7, 0),
        "positive_rate <= 0.3": (np.full(7, 1 / 7), 0.3),
    }[constraint]
    best = optimize.linprog(-eta / eta.sum(), [rows[0]], [rows[1]], bounds=(0, 1))
    law = km.EmpiricalLaw(pd.DataFrame({"x": eta}), Risk())
    results = declare(distributions=[law], metrics=[km.constrained("recall", constraint)]).run()
    assert results["bayes_utility"].item() == pytest.approx(-best.fun)
    assert results["bayes_multiplier"].item() == pytest.approx(-best.ineqlin.marginals[0])
    assert (results["excess"] > -1e-12).all()
    with pytest.raises(km.KarmicError, match=r"no threshold on η meets.*nearest is 0\.9"):
        declare(distributions=[law], metrics=["recall * (precision >= 0.95)"])


@pytest.fixture(scope="module")
def held_out():
    rules, vary = ["empirical", 0.3], {"confidence": [0.5, 0.9]}
    study = declare(split=0.5, threshold_rules=rules, vary=vary, seeds=600)
    return study, study.run()


def test_with_held_out_rows_the_share_of_misses_is_the_binomial_one(held_out):
    negatives = np.arange(30, 101)
    for confidence in (0.5, 0.9):
        ranks = stats.binom.isf(1 - confidence, negatives, 0.9)
        exact = stats.binom.pmf(negatives, 100, 0.7) @ stats.binom.sf(ranks, negatives, 0.9)
        slack = held_out[1]["slack"].sel(threshold_rule="empirical", confidence=confidence)
        assert stats.binomtest(int((slack < 0).sum()), 600, exact).pvalue > 0.005


def test_the_report_leads_with_the_misses_beside_the_share_allowed(held_out):
    study, results = held_out
    first, second, *rest = Contents(study.subject(results)).opening.conclusion.split(". ")
    for sentence, allowed in ((first, "10%"), (second, "50%")):
        assert "with cut at 0.3, the constraint is missed" in sentence
        assert sentence.endswith(f"where {allowed} is allowed: that is clearly too often")
    assert any("utility" in sentence for sentence in rest)


def test_the_users_own_claim_comes_before_the_misses(held_out):
    study, results = held_out
    study = study.replace(claims=[km.BoundClaim("utility", at_least=0.5, name="power")])
    conclusion = Contents(study.subject(results)).opening.conclusion
    assert conclusion.startswith("The claim “power”") and "constraint is missed" in conclusion


def test_only_a_constrained_goal_has_a_slack_and_it_is_outside_the_papers_assumptions():
    study = declare(
        metrics={"goal": GOAL, "f1": "f1"}, claims=["plug_in_rate", "bayes_threshold"], n=[200, 400]
    )
    results = study.run()
    assert results["slack"].sel(metric="goal").notnull().all()
    assert results["slack"].sel(metric="f1").isnull().all()
    assert "no value" not in Contents(study.subject(results)).opening.conclusion
    met = study.judge(results).groupby("metric")["assumptions_met"]
    assert met.all()["f1"] and not met.any()["goal"]
    with pytest.raises(km.KarmicError, match=r"'slack' needs a metric from km\.constrained"):
        declare(metrics=["f1"], outcomes=["slack"])
    with pytest.raises(km.KarmicError, match="confidence must be"):
        declare(vary={"confidence": [0.9, 1]})


def test_a_rule_that_reads_no_labels_takes_tuning_rows_of_one_class():
    class MeanScore:
        reads_labels = False

        def choose(self, sample, metric):
            return sample.scores.mean()

    rules = [MeanScore(), "empirical"]
    results = declare(metrics=["f1"], threshold_rules=rules, split=0.99, seeds=10).run()
    unlabelled, labelled = results["excess"].count("seed").squeeze()
    assert unlabelled == 10 > labelled
