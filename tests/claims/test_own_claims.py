"""Bounds, leads, and rates along any dimension."""

import numpy as np
import pytest
from scipy import stats

import karmic_sim as km
from karmic_sim.results.view import Results

SKEWED = stats.lognorm(1)


def verdicts(planted, claim, draws, **aim):
    """The verdict on each draw by rule and seed, before any correction for their number."""
    study, results = planted(draws[:, :1], **aim)
    (bound,) = study.replace(claims=[claim])._planned.claims
    many = results.isel(n=[0] * draws.shape[1]).assign_coords(n=np.arange(draws.shape[1]) + 100)
    many["score"] = many["score"].copy(data=draws.reshape(many["score"].shape))
    return np.array([found.decision.verdict for found in bound.judge(Results(many))])


@pytest.mark.parametrize("side", ["at_least", "at_most"])
@pytest.mark.parametrize(
    ("options", "edge"),
    [
        ({}, SKEWED.mean()),
        ({"summary": "median"}, SKEWED.median()),
        ({"summary": 0.9}, SKEWED.ppf(0.9)),
        ({"within": (None, SKEWED.ppf(0.9))}, 0.9),
    ],
)
def test_a_true_bound_on_its_very_edge_is_seldom_violated(planted, side, options, edge):
    draws = SKEWED.rvs((1, 2000, 100), np.random.default_rng(0))
    found = verdicts(planted, km.BoundClaim(km.Outcome("score", **options), **{side: edge}), draws)
    print(side, options, np.mean(found == "violated"))
    assert np.mean(found == "violated") <= 0.05 and np.mean(found == "holds") <= 0.05


@pytest.mark.parametrize(
    ("aim", "options", "shifts"),
    [
        ({"better": "lower"}, {}, (0, 0.3)),
        ({"better": "higher"}, {"summary": "median"}, (0.3, 0)),
        ({"target": SKEWED.mean()}, {}, (0.5, -0.8)),
        ({"target": SKEWED.mean()}, {}, (0, 0.3)),
    ],
)
def test_a_true_lead_on_its_very_edge_is_seldom_violated(planted, aim, options, shifts):
    draws = SKEWED.rvs((2, 500, 100), np.random.default_rng(0)) + np.reshape(shifts, (2, 1, 1))
    sides = {"threshold_rule": "a"}, {"threshold_rule": "b"}

    def shares(by):
        claim = km.BeatsClaim(*sides, outcome=km.Outcome("score", **options), by=by)
        found = verdicts(planted, claim, draws, **aim)
        return np.mean(found == "violated"), np.mean(found == "holds")

    print(aim, options, shares(0.3))
    assert max(shares(0.3)) <= 0.05
    assert shares(2.0)[0] > 0.9 and shares(-1.5)[1] > 0.9


def test_a_lead_is_the_paired_difference_in_every_other_setting(declare):
    claim = km.BeatsClaim({"split": 0.8}, {"split": 0.1})
    study = declare(
        vary={"split": [0.1, 0.8]}, threshold_rules=["oracle"], seeds=40, claims=[claim]
    )
    results = study.run()
    table, pairs = study.judge(results), km.compare(results, "split", 0.8)
    assert table["n"].tolist() == [256, 512] and set(table["verdict"]) == {"holds"}
    np.testing.assert_allclose(table[["estimate", "low"]], pairs[["difference", "low"]], rtol=1e-6)
    swapped = study.replace(claims=[km.BeatsClaim({"split": 0.1}, {"split": 0.8})])
    assert set(swapped.judge(results)["verdict"]) == {"violated"}


def test_a_method_meets_an_estimator_under_each_of_its_rules(declare):
    claim = km.BeatsClaim({"estimator": "whole"}, {"estimator": "glm"}, where={"n": 512})
    methods = {"whole": km.TwoStep(km.GLM(engine="newton"), threshold_rule=0.4)}
    study = declare(methods=methods, threshold_rules=[0.02, 0.98], seeds=10, claims=[claim])
    table = study.judge(study.run())
    assert table["threshold_rule"].tolist() == ["fixed_0.02", "fixed_0.98"]
    assert set(table["verdict"]) == {"holds"}


def test_a_bound_is_not_judged_on_what_is_left_of_its_replications(planted):
    draws = np.ones((1, 1, 100))
    draws[..., :6] = np.nan
    assert verdicts(planted, km.BoundClaim("score", at_least=0), draws) == ["inconclusive"]


def test_a_rate_runs_along_any_number_and_allows_for_the_shared_samples(declare):
    def score(run):
        noise = np.random.default_rng(run.seed).normal(size=2)
        return run.cell["dim"] ** -1.0 * np.exp(
            0.3 * noise[0] + 0.1 * noise[1] * np.log(run.cell["dim"])
        )

    claims = [km.RateClaim(score, power, along="dim") for power in (-1, -2)]
    study = declare(vary={"dim": [1, 2, 4, 8]}, n=[100], seeds=60, claims=claims)
    results = study.run()
    table, values = study.judge(results), results["score"].squeeze().transpose("seed", "dim").values

    def slope(rows):
        return np.polyfit(np.log([1, 2, 4, 8]), np.log(values[rows].mean(axis=0)), 1)[0]

    resampled = list(map(slope, np.random.default_rng(0).integers(60, size=(1000, 60))))
    assert table["estimate"][0] == pytest.approx(slope(np.arange(60))) and table["n"][0] == 100
    assert (table["high"] - table["low"])[0] == pytest.approx(4 * np.std(resampled), rel=0.15)
    assert table["verdict"].tolist() == ["tight", "violated"]


def test_an_exponent_gets_real_values_and_sees_through_a_wrapped_law(declare):
    claim = km.RateClaim("l1", lambda penalty, prior: -prior if penalty is None else None)
    law = km.LabelNoise(km.Gaussian(prior=0.4), 0.1)
    study = declare(distributions=[law], vary={"penalty": [None, "firth"]}, claims=[claim])
    np.testing.assert_array_equal(study.judge(study.run())["predicted"], [-0.4, np.nan])


def test_printed_verdicts_show_the_verdict(declare, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    study = declare(claims=["two_step_rate"])
    table = study.judge(study.run())
    assert "inconclusive" in str(table) and "Too few sizes" in table._repr_html_()


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (lambda: km.BoundClaim("auc"), "needs at_least or at_most"),
        (lambda: km.BoundClaim("auk", at_least=0.5), "Did you mean 'auc'"),
        (lambda: km.BoundClaim(km.Outcome("auc", within=(0.8, 1)), at_least=90), "no share"),
        (lambda: km.BoundClaim("auc", at_least=0.5, where={"n": 7}), "unknown n 7"),
        (
            lambda: km.BeatsClaim({"split": 0.8}, {"split": 0.5}),
            "unknown dimension of excess: 'split'",
        ),
        (
            lambda: km.BeatsClaim({"estimator": "glm"}, {"estimator": "gml"}),
            "unknown estimator 'gml'",
        ),
        (lambda: km.BeatsClaim({"n": 256}, {"n": 512}), "cannot be paired"),
        (lambda: km.BeatsClaim({"dim": 1}, {"dim": 2}, outcome="certain_share"), "which values"),
        (lambda: km.RateClaim("excess", -1, along="estimator"), "needs numbers above 0"),
        (lambda: km.RateClaim("excess", -1, along="N"), "unknown dimension in along: 'N'"),
        (lambda: km.RateClaim("excess", lambda estimater: -(estimater == "glm")), "'estimator'"),
    ],
)
def test_a_bad_claim_fails_at_declaration(declare, claim, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(claims=[claim()], vary={"dim": [1, 2]})


class ThreeLevels:
    def sample(self, n, rng):
        X = rng.random((n, 1))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return np.floor(3 * X[:, 0]) / 2


def test_an_atom_that_a_coin_must_split_is_outside_the_theorem(declare):
    laws = [ThreeLevels(), km.Gaussian()]
    study = declare(distributions=laws, metrics=["g_mean"], claims=["bayes_optimality"])
    met = study.judge(study.run()).groupby("distribution")["assumptions_met"].agg(set)
    assert met.to_dict() == {"three_levels": {False}, "gaussian": {True}}


def test_the_rates_of_bisection_need_a_metric_that_is_smooth_at_its_optimum(declare):
    metrics = {"kinked": "min(tpr, tnr)", "g_mean": "g_mean", "f1": "f1", "saddle": "tpr * tnr"}
    study = declare(metrics=metrics, claims=["two_step_rate"])
    assert study.judge(study.run())["assumptions_met"].tolist() == [False, True, True, False]
