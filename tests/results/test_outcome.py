"""Outcomes: their summaries, and how often their limits cover."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import karmic_sim as km

LAW = stats.lognorm(1)


def summarized(planted, draws, **options):
    _, results = planted(draws[None, :1])
    many = results.isel(n=[0] * len(draws)).assign_coords(n=np.arange(len(draws)))
    many["score"] = many["score"].copy(data=draws.reshape(many["score"].shape))
    return km.summarize(many, km.Outcome("score", **options))


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ({"summary": "median"}, LAW.median()),
        *(({"summary": level}, LAW.ppf(level)) for level in (0.05, 0.25, 0.9, 0.95)),
        *(({"within": (None, LAW.ppf(share))}, share) for share in (0.2, 0.5, 0.8, 0.95)),
    ],
)
def test_the_limits_cover_at_a_hundred_seeds(planted, options, truth):
    table = summarized(planted, LAW.rvs((10_000, 100), np.random.default_rng(0)), **options)
    covered = np.mean((table["low"] <= truth) & (truth <= table["high"]))
    print(options, covered)
    assert 0.93 <= covered <= 0.97


def test_the_summaries_are_numpys_and_a_shares_limits_are_wilsons(planted):
    draws = LAW.rvs((3, 50), np.random.default_rng(0))
    table = summarized(planted, draws, summary=0.8)
    np.testing.assert_allclose(table["estimate"], np.quantile(draws, 0.8, axis=1))
    table, inside = summarized(planted, draws, within=(0.5, 2)), (draws >= 0.5) & (draws <= 2)
    np.testing.assert_allclose(table["mean"], draws.mean(axis=1))
    wilson = proportion_confint(inside.sum(axis=1), 50, method="wilson")
    np.testing.assert_allclose(table[["low", "high"]].T, wilson)
    np.testing.assert_allclose(
        summarized(planted, draws, truth=1)["estimate"], draws.mean(axis=1) - 1
    )


def test_a_limit_beyond_the_sample_is_infinite(planted):
    table = summarized(planted, LAW.rvs((1, 30), np.random.default_rng(0)), summary=0.95)
    assert np.isfinite(table["low"].item()) and table["high"].item() == np.inf


def test_the_error_of_a_difference_of_medians_is_that_of_the_paired_bootstrap(planted):
    rng = np.random.default_rng(0)
    values = LAW.rvs((1, 1, 400), rng) + rng.normal(0, 0.2, (2, 1, 400))
    outcome = km.Outcome("score", summary="median")
    (row,) = km.compare(planted(values)[1], "threshold_rule", "a", outcome).itertuples()

    def gap(a, b, axis=-1):
        return np.median(b, axis) - np.median(a, axis)

    found = stats.bootstrap(values[:, 0], gap, paired=True, method="basic", rng=0)
    assert row.difference == pytest.approx(gap(*values[:, 0]))
    assert row.se == pytest.approx(found.standard_error, rel=0.1)


def test_the_calibration_slopes_own_summary_is_the_median(declare):
    table = km.summarize(declare(outcomes=["calibration_slope"]).run(), "calibration_slope")
    assert table["estimate"].equals(table["median"]) and not table["estimate"].equals(table["mean"])


def test_precision_is_that_of_the_outcomes_summary(declare):
    def seeds(**options):
        def score(run):
            return run.rng.normal(10, 1)

        study = declare(outcomes=[km.Outcome(score, **options)], n=[50], seeds=2000, precision=0.05)
        return km.summarize(study.run(), "score")["n_used"].item()

    # A share of a half has a relative error of 1/√seeds.
    assert seeds() == 70 and 300 < seeds(within=(10, None)) < 600


def test_a_study_without_a_metric_says_that_it_has_no_excess(declare):
    with pytest.raises(km.KarmicError, match=r"no metric.*such as 'auc'"):
        km.summarize(declare(metrics=[], outcomes=["auc"]).run())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"summary": 95}, "quantile in summary must be strictly between 0 and 1"),
        ({"summary": "mode"}, "'mean', 'median' or a quantile"),
        ({"within": (2, 1)}, "within is empty"),
        ({"within": (None, None)}, "no limit"),
        ({"within": 0.9}, "two limits"),
        ({"within": (0, 1), "summary": 0.5}, "summary or within"),
        ({"truth": "auk"}, "Did you mean 'auc'"),
        ({"low": "auc", "high": "auc"}, "needs truth="),
        ({"at": [0.1]}, "at is for a curve"),
    ],
)
def test_a_bad_outcome_fails_at_declaration(declare, options, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(outcomes=[km.Outcome("brier", **options)])
