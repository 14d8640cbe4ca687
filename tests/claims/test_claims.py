"""The paper's claims on real runs, and that each of them can fail."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import karmic_sim as km
from karmic_sim.claims.paper import bayes_rule, counterexample, estimation
from karmic_sim.claims.registry import CLAIMS
from karmic_sim.results.netcdf import to_bytes

SIZES = [2**k for k in range(8, 15)]


@pytest.fixture(scope="module")
def audit(declare):
    study = declare(claims=list(CLAIMS), n=SIZES, seeds=200, integration_points=1024)
    return study, study.run()


def verdicts_of(study, results, claim):
    verdicts = study.judge(results)
    return verdicts[verdicts["claim"] == claim]


def test_every_claim_gets_a_verdict_and_only_the_lipschitz_constant_is_wrong_here(audit):
    verdicts = audit[0].judge(audit[1])
    assert list(verdicts) == [
        *("claim", "case", "distribution", "estimator", "threshold_rule", "alpha", "metric"),
        *("predicted", "estimate", "low", "high", "verdict", "assumptions_met", "reason"),
        *("n_failed", "n_separated", "seeds_needed", "band_low", "band_high"),
    ]
    assert set(verdicts["claim"]) == set(CLAIMS) and len(CLAIMS) == 23
    assert set(verdicts.query("verdict == 'violated'")["claim"]) == {"logistic_lipschitz"}
    assert set(verdicts.query("not assumptions_met")["claim"]) == {"sup_norm_rate"}
    assert set(verdicts.query("verdict == 'inconclusive'")["claim"]) <= {
        "plug_in_constant",
        "threshold_rate",
    }
    assert verdicts.query("claim == 'plug_in_rate'")[["band_low", "band_high"]].values.tolist() == [
        [-1.05, -0.95]
    ]


@pytest.mark.parametrize(
    ("claim", "variable", "spoil"),
    [
        ("estimation_rate", "l1", lambda v: v * v.n**0.2),
        ("pointwise_tail", "pointwise_error", lambda v: v * v.n**0.2),
        ("sup_norm_rate", "sup_error", lambda v: v * v.n**0.3),
        ("disagreement_rate", "disagreement", lambda v: v * v.n**0.2),
        ("excess_linearisation", "disagreement", lambda v: v / 2),
        ("excess_linearisation", "excess_linearisation__ratio", lambda v: v / 3),
        ("plug_in_rate", "excess", lambda v: v * v.n**0.2),
        ("plug_in_constant", "excess", lambda v: v * 1.5),
        ("threshold_rate", "excess", lambda v: v * v.n**0.4),
        ("two_step_rate", "excess", lambda v: v * (v.n / 256) ** 0.3),
        ("two_step_tail", "excess", lambda v: v.where(v.seed % 5 > 0, v * (v.n / 256) ** 0.6)),
        ("curved_plug_in_rate", "excess", lambda v: v * (v.n / 256) ** 0.2),
        ("confusion_rate", "confusion_shift", lambda v: v * v.n**0.15),
        ("bayes_optimality", "excess", lambda v: v - 1e-4),
        ("bayes_optimality", "bayes_optimality__gain", lambda v: v + 1e-4),
        ("characteristic_bound", "characteristic_bound__ratio", lambda v: v * 5),
        ("logistic_posterior", "logistic_posterior__gap", lambda v: v + 1e-9),
        ("matched_mass", "matched_mass_ratio", lambda v: v * 1.1),
        ("ks_bound", "ks", lambda v: v * v.n**0.2),
        ("ks_sqrt_bound", "ks", lambda v: v * 30),
        ("confusion_bound", "confusion_gap", lambda v: v * v.n**0.2),
        ("mle_normality", "wald_level", lambda v: v**2),
        ("margin", "margin__mass", np.sqrt),
        ("bayes_threshold", "bayes_threshold__utility", lambda v: abs(v - 0.6)),
        ("bayes_threshold", "bayes_threshold__shortfall", lambda v: v + 1e-6),
        ("bayes_threshold", "bayes_threshold__derivative_error", lambda v: v + 1e-3),
    ],
)
def test_each_claim_is_violated_by_results_that_contradict_it(audit, claim, variable, spoil):
    study, results = audit
    spoiled = results.assign({variable: spoil(results[variable])})
    assert "violated" in set(verdicts_of(study, spoiled, claim)["verdict"])


def test_verdicts_come_from_the_results_alone(audit, declare, tmp_path):
    import xarray as xr

    study, results = audit
    (tmp_path / "results.nc").write_bytes(to_bytes(results))
    stranger = declare(distributions=[km.HolderMargin()], metrics=["g_mean"], claims=list(CLAIMS))
    assert stranger.judge(xr.load_dataset(tmp_path / "results.nc")).equals(study.judge(results))
    narrowed = results.sel(metric="f1", alpha=1, estimator="glm", distribution="gaussian")
    assert study.judge(narrowed).equals(study.judge(results))
    with pytest.raises(km.KarmicError, match="no 'ks'"):
        study.judge(results.drop_vars("ks"))


def test_negative_controls_are_violated_and_a_large_margin_is_loose(declare):
    study = declare(
        distributions=[km.GaussianMargin(2, 0.3, 5)],
        alpha=[1, 2],
        n=SIZES,
        seeds=300,
        claims=[
            km.claim("plug_in_rate", rules=["oracle", 0.5]),
            "two_step_rate",
            km.RateClaim("excess", -1, rules=["empirical"]),
        ],
    )
    verdicts = study.judge(study.run()).set_index(["claim", "threshold_rule", "alpha"])
    found = verdicts[["verdict", "assumptions_met"]].apply(tuple, axis=1)
    assert found["plug_in_rate", "oracle", 1] == ("tight", True)
    assert found["plug_in_rate", "fixed_0.5", 1] == ("violated", False)
    assert found["excess_rate", "empirical", 1] == ("violated", True)
    assert found["two_step_rate", "bisection", 2] == ("loose", False)


@pytest.mark.parametrize(
    ("width", "ks", "tp_shift"),
    [(0.1, 0.093139, 0.030981), (0.01, 0.009374, 0.003207), (0.003, 0.002812, 0.000964)],
)
def test_the_counterexample_has_its_known_distances(width, ks, tp_shift):
    found = counterexample.distances(width)
    closed_form = width**2 * (6 / 7 - 16 * width**2 / 21 + 32 * width**4 / 77)
    assert found["l1"] == pytest.approx(closed_form, rel=1e-12)
    assert (found["ks"], found["tp_shift"]) == pytest.approx((ks, tp_shift), abs=6e-7)


def test_the_counterexample_breaks_the_linear_bounds_and_not_the_square_root(declare):
    names = ("ks_bound", "confusion_bound", "ks_sqrt_bound")
    study = declare(claims=[km.claim(name, counterexample=True) for name in names], seeds=1)
    verdicts = study.judge(study.run()).query("case == 'counterexample'")
    assert list(verdicts["verdict"]) == ["violated", "violated", "holds"]
    assert verdicts["assumptions_met"].all() and verdicts["distribution"].isna().all()


def test_the_linearisation_has_its_known_limits_for_curved_metrics(declare):
    study = declare(
        distributions=[km.HolderMargin()],
        metrics=["f1", "g_mean", "tpr * tnr"],
        alpha=[0.5, 1, 2],
        claims=["excess_linearisation"],
        seeds=1,
    )
    found = (
        study.judge(study.run())
        .query("case == 'shift'")
        .set_index(["metric", "alpha"])
        .sort_index()
    )
    assert list(found.loc["f1", "estimate"]) == pytest.approx([1, 1, 1], abs=0.01)
    for name, met in (("g_mean", False), ("tpr * tnr", True)):
        assert list(found.loc[name, "high"]) == pytest.approx([math.inf, 5 / 3, 1], abs=1e-3)
        assert list(found.loc[name, "verdict"]) == ["violated", "violated", "holds"]
        assert list(found.loc[name, "assumptions_met"]) == [False, met, met]


def test_an_unbounded_density_is_outside_lemma_5_2_and_inside_the_corrected_rate(declare):
    study = declare(
        distributions=[km.GaussianMargin(2, 0.3, 2)],
        metrics=["tpr * tnr"],
        alpha=[0.5],
        threshold_rules=["oracle"],
        n=SIZES,
        seeds=200,
        claims=["plug_in_rate", "curved_plug_in_rate", "confusion_rate"],
    )
    lemma, corrected, repair = study.judge(study.run()).itertuples()
    assert (lemma.verdict, lemma.assumptions_met) == ("violated", False)
    assert corrected.predicted == -0.5 and corrected.assumptions_met
    assert corrected.verdict in ("tight", "holds", "loose")
    assert (repair.verdict, repair.assumptions_met) == ("violated", False)


def test_the_rivals_of_a_wrong_threshold_beat_it(declare):
    [setting] = declare().plan().settings.at.values()
    assert bayes_rule._rivals(setting)["gain"].max() < 0
    matrix = tuple(map(float, setting.population.confusion(0.5)))
    wrong = replace(
        setting.target.bayes, threshold=0.5, confusion=matrix, utility=km.metric("f1")(matrix)
    )
    mistaken = replace(setting, target=replace(setting.target, bayes=wrong))
    assert bayes_rule._rivals(mistaken)["gain"].max() > 1e-3


def test_ushakovs_bound_equals_a_direct_computation():
    eta = np.linspace(0, 1, 2001)
    moved = eta + 0.3 * np.clip(1 - ((eta - 0.5) / 0.3) ** 2, 0, None) ** 3 / 2
    t = np.linspace(1e-6, 200, 1001)
    first, second = (
        np.exp(1j * np.outer(t, values)) @ stats.beta.pdf(eta, 3, 3) / 2000
        for values in (eta, moved)
    )
    gap = 2 / np.pi * integrate.cumulative_trapezoid(abs(first - second) / t, t)
    size = integrate.cumulative_trapezoid(abs(first) + abs(second), t) / t[1:]
    assert counterexample.ushakov_bound(0.3) == pytest.approx((gap + size).min(), rel=2e-3)


def test_the_lipschitz_constant_fails_below_its_known_width():
    assert estimation.logistic_distance(0.1, 1.0) == pytest.approx(0.17554, abs=5e-6)
    crossing = optimize.brentq(lambda w: estimation.logistic_distance(w, 1e-5) / 1e-5 - w, 0.1, 1)
    assert crossing == pytest.approx(0.2036, abs=5e-5)
    assert estimation.sharp_constant(crossing) == pytest.approx(crossing)


def test_an_own_exponent_reads_the_cells_parameters_in_either_form(declare):
    def spread(run):
        return abs(run.threshold - run.bayes_threshold)

    study = declare(
        vary={"separation": [1, 2]},
        claims=[
            km.RateClaim("l1", lambda separation, prior, dim: -separation * prior / dim),
            km.RateClaim("l1", lambda cell: -cell.margin_exponent / cell["separation"]),
            km.RateClaim(spread, -0.5, min_n=512),
        ],
    )
    verdicts = study.judge(study.run())
    assert list(verdicts["predicted"]) == [-0.15, -0.3, -1, -0.5, -0.5, -0.5]
    assert list(verdicts["claim"][::2]) == ["l1_rate", "l1_rate_2", "spread_rate"]
    assert "Too few sizes: 1" in verdicts["reason"].iloc[-1]


def test_a_suite_judges_its_studies_together_and_stores_them_apart(declare, tmp_path):
    first = declare(name="a/1", claims=["plug_in_rate"])
    second = declare(name="b", claims=["estimation_rate"], vary={"prior": [0.2, 0.4]})
    suite = km.Suite("both", [first, second])
    results = suite.run(store=tmp_path / "store")
    verdicts = suite.judge(km.load(tmp_path / "store"))
    assert results["a/1"]["excess"].equals(first.run()["excess"])
    assert list(verdicts["study"]) == ["a/1", "b", "b"]
    assert list(verdicts["prior"].fillna(0)) == [0, 0.2, 0.4]
    with pytest.raises(km.KarmicError, match="repeated"):
        km.Suite("twice", [first, first])


def test_masking_and_joining_results_does_not_change_their_verdicts(audit):
    import xarray as xr

    study, results = audit
    expected = study.judge(results)
    assert study.judge(results.where(results["n"] > 100)).equals(expected)
    halves = [results.isel(seed=slice(100)), results.isel(seed=slice(100, None))]
    assert study.judge(xr.concat(halves, "seed", data_vars="all")).equals(expected)


def test_an_inequality_is_not_said_to_hold_when_most_replications_failed(audit):
    study, results = audit
    few = results.assign(ks=results["ks"].where(results["seed"] < 20))
    assert list(verdicts_of(study, few, "ks_sqrt_bound")["verdict"]) == ["inconclusive"]


def test_a_limit_theorem_is_not_refuted_by_small_samples(declare):
    laws = [km.Gaussian(2, 0.3, 20)]
    study = declare(distributions=laws, n=[512, 1024], seeds=300, claims=["mle_normality"])
    [verdict] = study.judge(study.run()).itertuples()
    assert verdict.low > 0.05 and verdict.verdict == "inconclusive"


def test_rounding_is_not_taken_for_a_failure_of_the_fixed_point(declare):
    study = declare(
        metrics=["f1", "5e7 * tp - 1e7 * fp - 2e7 * fn"],
        vary={"separation": [0.02, 2, 13]},
        claims=["bayes_threshold"],
        seeds=1,
    )
    assert set(study.judge(study.run())["verdict"]) == {"holds"}


def test_a_positive_exponent_for_the_excess_is_taken_for_a_slip_of_the_sign():
    with pytest.raises(km.KarmicError, match="For a decay write -1"):
        km.RateClaim("excess", 1)
