import numpy as np
import pandas as pd
import pytest
from scipy import stats

import karmic_sim as km

CELL = {"alpha": 1, "n": 1024}


def at(results, rule):
    return results["excess"].sel(CELL).sel(threshold_rule=rule).values.ravel()


def with_gaps(results):
    results = results.copy(deep=True)
    results["excess"].loc[CELL | {"threshold_rule": "oracle", "seed": [0, 5]}] = np.nan
    results["excess"].loc[CELL | {"threshold_rule": "bisection", "seed": [5, 7]}] = np.nan
    results["excess"].loc[{"alpha": 0.5, "n": 256}] = np.nan
    return results


def test_a_summary_equals_that_of_pandas_and_counts_what_it_left_out(margin):
    results = with_gaps(margin.results)
    keys = ["threshold_rule", "alpha", "n"]
    groups = results["excess"].to_series().groupby(keys)
    summary = km.summarize(results).set_index(keys).sort_index()
    expected = {"mean": groups.mean(), "se": groups.sem(), "sd": groups.std()}
    expected |= {"q05": groups.quantile(0.05), "median": groups.median(), "n_used": groups.count()}
    for name, values in expected.items():
        np.testing.assert_allclose(summary[name], values, rtol=1e-10)
    assert summary.loc[("oracle", 1, 1024), "n_failed"] == 2
    assert summary.loc[("oracle", 0.5, 256), "n_failed"] == 60


def test_a_comparison_is_the_paired_t_test_on_the_complete_pairs(margin):
    results = with_gaps(margin.results)
    row = (
        km.compare(results, "threshold_rule", "bisection").query("alpha == 1 and n == 1024").iloc[0]
    )
    oracle, bisection = at(results, "oracle"), at(results, "bisection")
    both = np.isfinite(oracle + bisection)
    test = stats.ttest_rel(oracle[both], bisection[both])
    assert (row["threshold_rule"], row["baseline"], row["n_failed"]) == ("oracle", "bisection", 3)
    assert row["p_value"] == pytest.approx(test.pvalue)
    assert (row["low"], row["high"]) == pytest.approx(tuple(test.confidence_interval()))
    assert row["ratio"] == pytest.approx(oracle[both].mean() / bisection[both].mean())


def test_the_limits_of_a_ratio_agree_with_the_paired_bootstrap(margin):
    row = km.compare(margin.results.sel(CELL), "threshold_rule", "bisection").iloc[0]
    limits = stats.bootstrap(
        (at(margin.results, "oracle"), at(margin.results, "bisection")),
        lambda a, b, axis: a.mean(axis) / b.mean(axis),
        paired=True,
        rng=0,
    ).confidence_interval
    assert row["ratio_high"] - row["ratio_low"] == pytest.approx(limits.high - limits.low, rel=0.15)


def test_narrowed_results_give_the_same_rows(margin):
    whole = km.summarize(margin.results, "ks").query("alpha == 1 and n == 1024")
    narrowed = km.summarize(margin.results.sel(CELL), "ks")
    pd.testing.assert_frame_equal(narrowed, whole.reset_index(drop=True))


def test_one_seed_has_a_mean_and_no_standard_error(margin):
    row = km.summarize(margin.results.sel(CELL).sel(seed=3, threshold_rule="oracle")).iloc[0]
    assert row["mean"] == row["q95"] == at(margin.results, "oracle")[3]
    assert np.isnan(row["se"])


def test_a_suite_gives_one_table_of_the_studies_that_have_the_variable(audit):
    table = km.summarize(audit.results)
    assert list(table["study"].unique()) == ["every", "a/b"]
    assert list(table).index("prior") < list(table).index("mean")
    assert set(km.summarize(audit.results, "ks")["study"]) == {"every"}
    assert set(km.compare(audit.results, "threshold_rule", "oracle")["study"]) == {"every"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: km.summarize(r, "exces"), "Did you mean 'excess'"),
        (lambda r: km.summarize(r["excess"]), "must be the Dataset"),
        (lambda r: km.compare(r, "rule", "oracle"), "Choose from: .*threshold_rule"),
        (lambda r: km.compare(r, "threshold_rule", "best"), "Choose from: bisection, oracle"),
        (lambda r: km.compare(r, "metric", "f1"), "nothing to compare"),
    ],
)
def test_a_mistake_names_its_cause(margin, call, message):
    with pytest.raises(km.KarmicError, match=message):
        call(margin.results)
