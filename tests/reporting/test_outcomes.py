import html
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents

GLM = km.GLM(engine="newton")


def slope(run):
    row = run.fit.summary().table.loc["x1"]
    return {"estimate": row["estimate"], "low": row["low"], "high": row["high"]}


@pytest.fixture(scope="module")
def study(declare):
    return declare(
        estimators={"right": GLM, "noise": km.GLM("y ~ x2", engine="newton")},
        methods={"crossed": km.TwoStep(GLM, cv=2)},
        outcomes=["auc", "calibration_slope", "sensitivity"],
        vary={"prior": [0.2, 0.4]},
        exclude=lambda estimator, n, prior: estimator == "crossed" and n == 512 and prior == 0.2,
        seeds=20,
        integration_points=1024,
    )


@pytest.fixture(scope="module")
def results(study):
    return study.run()


def test_the_findings_are_about_the_outcomes_and_know_which_way_is_better(study, results):
    contents = Contents(study.subject(results))
    said = " ".join(sentence.text for sentence in contents.results[0].sentences)
    assert "Noise is clearly behind in the mean AUC in all 4 settings, by 0.4" in said
    auc, calibration, sensitivity = (
        contents.tables[name]
        for name in ("paired", "paired-calibration_slope", "paired-sensitivity")
    )
    assert "Better means nearer, since the target is 1" in calibration.caption
    for table in (auc, calibration):
        assert {row[-1] for row in table.rows if row[0] == "noise"} <= {"worse", ""}
    assert [row[-1] for row in auc.rows].count("worse") == 4
    assert "less that of right + bisection" in sensitivity.caption
    table = contents.tables["auc"]
    assert {it.head for it in table.columns if "best" in it.tones} <= {"right", "crossed"}
    assert [row[-1] for row in table.rows].count("–") == 1
    assert "prior\u00a0=\u00a00.4" in contents.opening.figure.caption
    assert "the law is “Gaussian”" in contents.opening.figure.caption
    assert len(contents.opening.figure.panels) == 2
    said = [
        *(s.text for s in contents.design[0].sentences),
        *(f.caption for f in contents.figures.values()),
    ]
    assert not any("excess" in text for text in said)
    assert "leaves out 1 pairing" in said[1]


def test_an_outcome_is_drawn_against_any_dimension(results):
    figure = km.plot(results, "outcome", variable="auc", x="prior", hue="estimator", n=256)
    (axes,) = figure.axes
    means = results["auc"].sel(n=256).mean("seed").squeeze().transpose("estimator", "prior")
    assert_allclose([line.get_ydata() for line in axes.lines], means)
    assert_allclose(axes.lines[0].get_xdata(), [0.2, 0.4])
    with pytest.raises(km.KarmicError, match="unknown dimension of auc: 'prevalence'"):
        km.plot(results, "outcome", x="prevalence")


def test_a_nested_loop_has_a_step_for_each_scenario(results):
    (axes,) = km.plot(results, "nested_loop", variable="auc").axes
    means = results["auc"].mean("seed").squeeze().transpose("estimator", "prior", "n")
    assert_allclose([line.get_ydata()[::2] for line in axes.lines[:3]], means.values.reshape(3, 4))
    assert [text.get_text() for text in axes.texts] == ["prior: 0.2; 0.4", "$n$: 256; 512"]


@pytest.fixture(scope="module")
def intervals(declare):
    return declare(measures=[slope], n=[256], seeds=6).run()


def test_performance_has_the_published_formulas(intervals):
    estimate = np.array([1.0, 2.0, 3.0, 4.0, 7.0, np.nan])
    values = {"slope_estimate": estimate, "slope_low": estimate - 1.5, "slope_high": estimate + 1.5}
    shape = intervals["slope_low"].shape
    table = intervals.assign(
        {k: intervals[k].copy(data=v.reshape(shape)) for k, v in values.items()}
    )
    (row,) = km.performance(
        table, "slope_estimate", truth=2, low="slope_low", high="slope_high"
    ).to_dict("records")
    # The errors are −1, 0, 1, 2 and 5. About their means they and their squares have sums of
    # squares of 21.2 and 450.8.
    assert row["n_used"] == 5 and row["n_failed"] == 1
    assert {name: row[name] for name in list(row)[5:-2]} == pytest.approx(
        {
            "bias": 1.4,
            "bias_se": np.sqrt(21.2 / 20),
            "relative_bias": 0.7,
            "relative_bias_se": np.sqrt(21.2 / 20) / 2,
            "empirical_se": np.sqrt(21.2 / 4),
            "empirical_se_se": np.sqrt(21.2 / 4 / 8),
            "rmse": np.sqrt(6.2),
            "rmse_se": np.sqrt(450.8 / 20) / (2 * np.sqrt(6.2)),
            "coverage": 0.6,
            "coverage_se": np.sqrt(0.6 * 0.4 / 5),
            "bias_eliminated_coverage": 0.6,  # 2, 3 and 4 are within 1.5 of the mean, 3.4.
            "bias_eliminated_coverage_se": np.sqrt(0.6 * 0.4 / 5),
            "power": 0.8,
            "power_se": np.sqrt(0.8 * 0.2 / 5),
        }
    )


def test_the_models_error_has_the_published_formulas(intervals):
    estimate, error = np.array([1.0, 2, 3, 4, 7, 1]), np.array([1.0, 1, 2, 2, 3, 1])
    table = intervals.copy(deep=True)
    table["slope_estimate"][...], table["slope_low"][...] = estimate, error
    (row,) = km.performance(table, "slope_estimate", truth=2, se="slope_low").itertuples()
    model, spread = np.sqrt(np.mean(error**2)), estimate.std(ddof=1)
    share = np.var(error**2, ddof=1) / (4 * 6 * model**4)
    assert (row.model_se, row.model_se_se) == pytest.approx((model, model * np.sqrt(share)))
    assert row.relative_error == pytest.approx(model / spread - 1)
    assert row.relative_error_se == pytest.approx(model / spread * np.sqrt(share + 1 / 10))
    assert row.coverage == np.mean(np.abs(estimate - 2) <= 1.96 * error)


def test_a_truth_that_depends_on_the_rule_gives_a_row_for_each(results):
    table = km.performance(results.sel(estimator="right"), "auc", truth="sensitivity")
    gaps = (results["auc"] - results["sensitivity"]).sel(
        estimator="right", threshold_rule="bisection"
    )
    assert_allclose(
        table["bias"], gaps.mean("seed").squeeze().transpose("prior", "n").values.ravel()
    )


def test_a_truth_may_be_a_variable(results):
    table = km.performance(results, "threshold", truth="bayes_threshold")
    errors = (results["threshold"] - results["bayes_threshold"]).mean("seed")
    assert "coverage" not in table and len(table) == 11
    for row in table.itertuples():
        cell = {dim: getattr(row, dim) for dim in errors.dims}
        assert row.bias == pytest.approx(errors.sel(cell).item())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "bayes_treshold"}, "Did you mean 'bayes_threshold'"),
        ({"truth": 2, "low": "slope_low"}, "both low and high"),
        ({"truth": 2, "low": "slope_high", "high": "slope_low"}, "is above"),
        ({}, "give truth="),
    ],
)
def test_performance_refuses_what_cannot_be_a_truth_or_limits(intervals, options, message):
    with pytest.raises(km.KarmicError, match=message):
        km.performance(intervals, "slope_estimate", **options)


def test_a_zipper_puts_the_intervals_that_miss_on_top(intervals):
    options = {"truth": 2.6, "low": "slope_low", "high": "slope_high"}
    coverage = km.performance(intervals, "slope_estimate", **options)["coverage"].item()
    covers, misses, _ = (
        km.plot(intervals, "zipper", variable="slope_estimate", **options).axes[0].lines
    )
    assert 0 < coverage < 1
    assert max(covers.get_ydata()) == pytest.approx(100 * coverage)
    assert min(misses.get_ydata()) > 100 * coverage


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"distributions": [km.Gaussian(prior=0.4, dim=2)]}, "prior=0.3, not 0.4"),
        ({"estimators": [km.NadarayaWatson()]}, "no estimator 'glm'"),
        ({"n": [1024]}, "no n 256"),
        ({"root_seed": 1}, "root_seed is 0, not 1"),
        ({"outcomes": ["auc"]}, "lack the outcome 'auc'"),
    ],
)
def test_a_report_says_that_results_are_of_another_study(declare, intervals, changes, said):
    with pytest.warns(UserWarning, match=f"do not match the study.*{said}"):
        subject = declare(**changes).subject(intervals)
    headline = Contents(subject).opening.alerts[0]
    assert "do not match" in headline.lead and said in html.unescape(headline.text)


def test_a_selection_matches_its_study(study, results):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for labels in ({"estimator": "crossed"}, {"prior": 0.4, "n": [256], "seed": [0, 1]}):
            assert Contents(study.subject(results.sel(labels))).tables["auc"].rows
