"""What keeps a verdict from being given on a real study, and what does not."""

import re

import numpy as np
import pytest
from scipy import special, stats

import karmic_sim as km

RATES = ["plug_in_rate", "two_step_rate"]


@pytest.fixture(scope="module")
def rare(declare):
    study = declare(
        distributions=[km.Gaussian(1.0, 0.02, 5)],
        n=[1000, 2000, 4000, 8000],
        seeds=150,
        claims=RATES,
    )
    return study, study.run()


@pytest.fixture(scope="module")
def settled(declare):
    study = declare(
        n=[2**k for k in range(8, 15)],
        seeds=200,
        claims=["plug_in_rate", km.RateClaim("excess", -1.3, rules=["oracle"])],
    )
    return study, study.run()


def test_the_attainable_gain_is_over_the_best_constant_classifier(declare):
    results = declare(metrics=["accuracy", "f1", "g_mean", "mcc"], seeds=1).run().squeeze()
    constant = results["bayes_utility"] - results["attainable_gain"]
    # Always no; always yes, with precision 0.3; and a fair coin, twice.
    assert constant.values == pytest.approx([0.7, 0.6 / 1.3, 0.5, 0], abs=1e-12)
    assert results["attainable_gain"].sel(metric="mcc") < 2 * stats.norm.cdf(1) - 1


def test_a_short_grid_does_not_refute_a_true_claim_and_says_which_sizes_would_settle_it(rare):
    study, results = rare
    for verdict in study.judge(results).itertuples():
        assert verdict.low > verdict.band_high and verdict.verdict == "inconclusive"
        assert "slower than claimed on this grid" in verdict.reason
        assert "attainable gain" in verdict.reason and np.isnan(verdict.seeds_needed)
        assert int(re.search(r"min_n=(\d+)", verdict.reason)[1]) > 8000


def test_results_without_the_attainable_gain_get_the_same_verdicts(rare, settled):
    for (study, results), last in ((rare, "inconclusive"), (settled, "violated")):
        verdicts = list(study.judge(results.drop_vars("attainable_gain"))["verdict"])
        assert verdicts == list(study.judge(results)["verdict"]) and verdicts[-1] == last


def test_a_model_that_stops_improving_is_still_caught(declare):
    study = declare(
        estimators=[km.GLM("y ~ I(x1 + 0.5 * x2)", engine="newton")],
        n=[2**k for k in range(8, 14)],
        seeds=30,
        claims=[km.RateClaim("excess", -1)],
    )
    results = study.run()
    assert (results["excess"].mean("seed") > 0.1 * results["attainable_gain"]).all()
    assert list(study.judge(results)["verdict"]) == ["violated"]


@pytest.mark.parametrize(("status", "blocks"), [(5, True), (6, False)])
def test_a_fit_that_fails_on_its_data_may_lose_the_whole_gain(settled, status, blocks):
    study, results = settled
    lost = (results["n"] == 2**14) & (results["seed"] == 0)
    failed = results.assign(
        excess=results["excess"].where(~lost), status=results["status"].where(~lost, status)
    )
    verdict = study.judge(failed).iloc[0]
    assert verdict.n_failed == 1
    assert (verdict.verdict == "inconclusive") == ("km.failures" in verdict.reason) == blocks


def test_results_outside_the_design_are_skipped_and_are_no_failures(settled):
    study, results = settled

    def without(outside):
        status = results["status"].where(~outside, 8)
        return study.judge(results.assign(excess=results["excess"].where(~outside), status=status))

    fewer = without((results["n"] == 2**14) | (results["seed"] >= 150))
    expected = study.judge(results.isel(n=slice(-1), seed=slice(150)))
    assert fewer["estimate"].values == pytest.approx(expected["estimate"].values)
    assert list(fewer["verdict"]) == list(expected["verdict"]) and not fewer["n_failed"].any()
    assert without(results["threshold_rule"] == "oracle").empty


class ThinBoundary:
    """Only a sampler, with so little mass near the boundary that a million rows miss it."""

    def sample(self, n, rng):
        X = (rng.choice([-2, 2], n) * rng.random(n) ** (1 / 3))[:, None]
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return special.expit(2 * X[:, 0])


def test_an_excess_below_the_error_of_its_integration_gets_no_verdict(declare):
    study = declare(
        distributions=[ThinBoundary()],
        metrics=["accuracy"],
        threshold_rules=["oracle"],
        n=[2**10, 2**12, 2**14],
        seeds=20,
        claims=[km.RateClaim("excess", -2)],
    )
    [verdict] = study.judge(study.run()).itertuples()
    assert verdict.verdict == "inconclusive"
    assert "integration" in verdict.reason and "from_uniform" in verdict.reason
