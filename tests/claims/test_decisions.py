"""The statistics of a verdict, on synthetic means whose slope is known."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from karmic_sim.claims.decisions import control_false_violations, judge_limit, judge_slope
from karmic_sim.claims.findings import Decision, Finding
from karmic_sim.claims.log_means import LogMeans

SIZES = 2.0 ** np.arange(8, 17)


def series(means, seeds=300, noise=0.05, rng=0):
    rng = np.random.default_rng(rng)
    return LogMeans.of(
        SIZES[: len(means)], means[:, None] * rng.gamma(noise**-2, noise**2, (len(means), seeds))
    )


def test_intervals_and_verdicts_are_calibrated_under_skewed_noise():
    rng = np.random.default_rng(0)
    studies = [LogMeans.of(SIZES, rng.chisquare(1, (9, 300)) / SIZES[:, None]) for _ in range(600)]
    true, too_fast = ([judge_slope(each, claim) for each in studies] for claim in (-1, -1.2))
    assert 0.93 <= np.mean([found.low <= -1 <= found.high for found in true]) <= 0.97
    assert np.mean([found.verdict == "violated" for found in true]) <= 0.01
    assert np.mean([found.verdict == "violated" for found in too_fast]) >= 0.95


def test_the_slope_is_that_of_least_squares_on_the_log_means():
    values = np.random.default_rng(0).exponential(size=(9, 50)) / SIZES[:, None] ** 0.7
    expected = stats.linregress(np.log(SIZES), np.log(values.mean(axis=1))).slope
    assert judge_slope(LogMeans.of(SIZES, values), -1).estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("slope", "verdict"),
    [
        (-1.0, "tight"),
        (-1.3, "loose"),
        (-1.05, "holds"),
        (-0.8, "violated"),
        (-0.95, "inconclusive"),
    ],
)
def test_the_verdict_follows_the_interval(slope, verdict):
    assert judge_slope(series(SIZES**slope), -1).verdict == verdict


def test_a_log_factor_moves_only_the_slow_edge():
    logged = series(np.log(SIZES) / SIZES)
    assert judge_slope(logged, -1).verdict == "violated"
    assert judge_slope(logged, -1, log_power=1).verdict == "tight"
    assert judge_slope(series(1 / SIZES), -1, log_power=1).verdict == "tight"


def test_a_slower_power_does_not_pass_for_a_log_factor():
    found = judge_slope(series(SIZES[:7] ** -0.85), -1, log_power=1)
    assert found.band[0] < found.low < found.high < found.band[1]
    assert found.verdict == "inconclusive" and "plain power of -0.85" in found.reason
    assert judge_slope(series(SIZES[:7] ** -0.88), -1, log_power=1).verdict == "holds"


def test_a_slow_start_is_seldom_taken_for_a_false_claim():
    rng, sizes = np.random.default_rng(0), SIZES[2:7]
    found = [
        judge_slope(
            LogMeans.of(sizes, rng.exponential(size=(5, 100)) / (sizes[:, None] + 2000)), -1
        )
        for _ in range(300)
    ]
    assert np.mean([each.low > each.band[1] for each in found]) > 0.95
    assert np.mean([each.verdict == "violated" for each in found]) <= 0.01


def test_the_limits_of_a_quantiles_slope_cover():
    rng = np.random.default_rng(0)
    draws = (rng.chisquare(2, (9, 200)) / SIZES[:, None] for _ in range(400))
    studies = [LogMeans.of(SIZES, values, quantile=0.95) for values in draws]
    levels = np.exp(np.mean([each.logs for each in studies], axis=0)) * SIZES
    assert levels == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.04)
    found = [judge_slope(each, -1) for each in studies]
    assert 0.92 <= np.mean([each.low <= -1 <= each.high for each in found]) <= 0.98


@pytest.mark.parametrize(("failed", "verdict"), [(1, "tight"), (90, "inconclusive")])
def test_failures_block_a_verdict_only_if_they_could_change_it(failed, verdict):
    values = np.random.default_rng(0).chisquare(1, (9, 1000)) / SIZES[:, None]
    values[-2:, :failed] = np.nan
    found = judge_slope(LogMeans.of(SIZES, values), -1)
    assert (found.verdict, found.n_failed) == (verdict, 2 * failed)
    assert ("km.failures" in found.reason) == (verdict == "inconclusive")


def test_the_seeds_said_to_be_needed_would_settle_it():
    values = np.random.default_rng(1).exponential(size=(9, 40))
    values = values / values.mean(axis=1, keepdims=True) * SIZES[:, None] ** -0.97
    found = judge_slope(LogMeans.of(SIZES, values), -1)
    repeats = found.seeds_needed / 40
    assert found.verdict == "inconclusive"
    assert judge_slope(LogMeans.of(SIZES, np.tile(values, int(repeats) + 1)), -1).high < -0.95
    assert judge_slope(LogMeans.of(SIZES, np.tile(values, int(repeats) - 1)), -1).high > -0.95


def test_a_ratio_is_compared_as_pairs():
    rng = np.random.default_rng(0)
    shared = rng.exponential(size=(9, 50))
    paired = judge_slope(LogMeans.of(SIZES, shared * rng.normal(2, 0.02, shared.shape), shared), 0)
    apart = judge_slope(LogMeans.of(SIZES, 2 * shared, rng.permuted(shared, axis=1)), 0)
    assert paired.high - paired.low < (apart.high - apart.low) / 20


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda values: values[:, :5], "Too few seeds"),
        (lambda values: values[:, :1], "Too few seeds"),
        (lambda values: values[:2], "Too few sizes"),
        (lambda values: values[:0], "Too few sizes"),
        (lambda values: values * (SIZES < 2**16)[:, None], "zero or negative"),
        (lambda values: -values, "zero or negative"),
        (lambda values: np.where(np.arange(100) < 30, np.nan, values), "Too many failed"),
        (lambda values: np.where(np.arange(100) < 1, np.inf, values), "infinite in 1 of 100"),
        (lambda values: values * np.nan, "Too many failed"),
        (lambda values: values * np.minimum(1, 4096 / SIZES)[:, None], "not settled"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_weak_evidence_is_inconclusive_with_its_reason(change, reason):
    values = change(np.random.default_rng(0).gamma(100, size=(9, 100)) / SIZES[:, None] ** 0.2)
    found = judge_slope(LogMeans.of(SIZES[: len(values)], values), -1)
    assert found.verdict == "inconclusive"
    assert reason in found.reason


def test_a_bend_within_one_zone_does_not_block_the_verdict():
    assert judge_slope(series(0.001 + 1 / SIZES), -1).verdict == "violated"


@pytest.mark.parametrize(
    ("means", "verdict"),
    [
        (np.ones(9), "holds"),
        (np.full(9, 1.67), "violated"),
        (SIZES**0.2, "violated"),
        (1 + 200 / np.sqrt(SIZES), "inconclusive"),
        (0.4 * SIZES**0.1, "inconclusive"),
    ],
)
def test_a_limit_is_judged_only_once_the_ratio_has_stopped_crossing(means, verdict):
    assert judge_limit(series(means), (0.5, 1.5), "holds").verdict == verdict


def test_holms_correction_demotes_exactly_what_statsmodels_would_not_reject():
    p_values = [1e-5, 0.004, 0.03, 0.011, 0.0126, 1.0, 1.0]
    decisions = [
        Decision("violated" if p < 0.05 else "tight", "", p_value=p, seeds=100) for p in p_values
    ]
    exact = Decision("violated", "by quadrature")
    findings = [Finding("c", "", {}, "slope", decision) for decision in (*decisions, exact)]
    *tested, untested = (found.decision for found in control_false_violations(findings))
    rejected = multipletests(p_values, method="holm")[0]
    assert [decision.verdict == "violated" for decision in tested] == list(rejected)
    assert [decision.verdict for decision in tested[2:]] == ["inconclusive"] * 3 + ["tight"] * 2
    assert tested[2].seeds_needed > 100
    assert untested == exact
