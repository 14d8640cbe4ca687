"""What a reader meets first: names, failures, the terminal's ending and the short summary."""

import codecs
import re

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.terminal import findings
from karmic_sim.results.view import Results

GLM = km.GLM(engine="newton")


def declare(**changes):
    common = {"distributions": [km.Gaussian()], "estimators": [GLM], "metrics": ["f1"]}
    common |= {"split": 0.5, "threshold_rules": ["bisection"]}
    return km.Study(name="small", **(common | {"n": [200, 400], "seeds": 12} | changes))


def methods_of(contents):
    return " ".join(sentence.text for sentence in contents.design[0].sentences)


class Strict:
    def fit(self, frame, *, rng=None):
        if (fit := GLM.fit(frame)).separated:
            raise ValueError("no estimate")
        return fit


@pytest.fixture(scope="module")
def separated():
    """The MLE often does not exist here, and Firth's estimate always does."""
    firth = km.GLM(engine="newton", penalty="firth")
    study = declare(
        distributions=[km.Gaussian(separation=3.0, dim=4)],
        estimators={"MLE": Strict(), "Firth": firth, "x1": Strict()},
        threshold_rules=["bisection", "oracle"],
        metrics=["f1", "accuracy"],
        n=[60],
        seeds=30,
    )
    return study, study.run()


def test_a_failed_fit_counts_once_whatever_its_rules_and_metrics(separated):
    study, results = separated
    one = results["excess"].sel(metric="f1", threshold_rule="oracle")
    failed = int(one.isnull().sum())
    assert 0 < 4 * failed == len(km.failures(results).query("status > 1"))
    contents = Contents(study.subject(results))
    (alert,) = contents.opening.alerts
    assert "raised an error, so it is not stated or ranked" in contents.opening.conclusion
    assert alert.lead == f"{failed // 2} of 60 fits failed:"  # Two of the labels share each fit.
    assert "raised an error, all of them with MLE or x1" in alert.text
    assert f"Of 60 fits, {failed // 2} failed" in methods_of(contents)
    assert contents.tables["failures"].data["exception"].sum() == failed // 2


def test_separated_fits_are_counted_and_are_no_failures(separated):
    study, refused = separated
    count = int(
        refused["excess"].sel(estimator="MLE", metric="f1", threshold_rule="oracle").isnull().sum()
    )
    study = study.replace(estimators=[GLM], threshold_rules=["oracle"])
    contents = Contents(study.subject(study.run()))
    assert not contents.opening.alerts
    assert f"30 fits, of which {count} had separated classes (kept)." in findings(contents)
    assert f"No fit failed. In {count} fits the classes were separated" in methods_of(contents)
    assert contents.tables["failures"].data["separated"].sum() == count


def test_metrics_share_a_fit_only_where_they_share_a_law():
    laws = {"distributions": [km.GaussianMargin(prior=0.3)], "alpha": [1, 2]}
    results = declare(metrics=["f1", "accuracy"], n=[200], seeds=2, **laws).run()
    assert Fits(Results(results)).total == 2 * (1 + 2)


def test_a_method_that_is_fitted_for_each_metric_counts_for_each():
    methods = {
        "each": lambda metric: LogisticRegression(C=len(metric.name)),
        "once": LogisticRegression(),
    }
    results = declare(methods=methods, metrics=["f1", "accuracy"], n=[200], seeds=2).run()
    assert Fits(Results(results)).total == 2 * (1 + 2 + 1)


def test_a_mean_that_leaves_out_failures_is_neither_stated_nor_bold(separated):
    study, results = separated
    results = results.copy(deep=True)
    results["excess"].loc[{"estimator": "MLE"}] *= 1e-3
    x1 = {"estimator": "x1"}
    results["excess"].loc[x1] = 2 * results["excess"].sel(estimator="Firth", drop=True)
    table = Contents(study.subject(results)).tables["excess"]
    assert all(it.head.startswith("Firth") for it in table.columns if "best" in it.tones)
    assert all(
        row[table.header.index("MLE + bisection")].endswith("% missing") for row in table.rows
    )


def test_the_methods_give_the_law_as_a_formula_and_the_precision_that_the_seeds_buy(margin):
    text = methods_of(Contents(margin.study.subject(margin.results)))
    assert "logistic regression on all the features, fitted by maximum likelihood" in text
    assert r"X \mid Y \sim N(" in text and "$s = 1.5$" in text and r"$\pi = 0.4$" in text
    excess = margin.results["excess"]
    shares = 100 * excess.std("seed", ddof=1) / np.sqrt(60) / excess.mean("seed")
    assert f"to {shares.median().item():.2g}% in a typical setting" in text


def test_users_name_and_describe_their_own_items():
    study = declare(
        estimators={"my_fit": GLM, "other_fit": km.GLM(link="probit")},
        vary={"prior": [0.3, 0.5]},
        title="Is $1 enough?",
        names={"my_fit": ("Ours", "We fit it with care."), "prior": "share of cases"},
    )
    results = study.run()
    contents = Contents(study.subject(results))
    text = methods_of(contents)
    assert "We fit it with care." in text and "We vary the share of cases over 0.3 and 0.5" in text
    assert contents.tables["excess"].header == ["share of cases", "$n$", "Ours", "other fit"]
    assert set(contents.tables["excess"].data["estimator"]) == {"my_fit", "other_fit"}
    assert km.plot(results, "comparison", study=study).get_supylabel().replace("\n", " ") == (
        "mean excess over that of Ours"
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"names": {"glmm": "GLM"}}, "Did you mean 'glm'"),
        ({"names": {"glm": 3}}, "one line of text"),
        ({"names": ["glm"]}, "dict of label"),
        ({"title": "two\nlines"}, "title must be one line"),
    ],
)
def test_a_bad_name_is_refused_at_declaration(changes, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(**changes)


def test_many_methods_are_listed_in_one_panel_in_the_order_of_their_means():
    cuts = [0.5, 0.9, 0.1, 0.8, 0.2, 0.7, 0.3, 0.6]
    study = declare(threshold_rules=cuts, metrics=["accuracy"])
    results = study.run()
    figure = Contents(study.subject(results)).opening.figure
    means = results["excess"].sel(n=400).mean("seed").squeeze().values
    assert len(figure.panels) == 1
    assert list(figure.rows) == [f"cut at {cuts[at]}" for at in np.argsort(means)]


def test_the_terminal_and_the_summary_are_short(audit):
    ending = findings(Contents(audit.study.subject(audit.results)))
    assert ending.startswith("Theorem 3.1") and len(ending.splitlines()) <= 27
    assert len((audit.folder / "summary.md").read_text("utf-8").splitlines()) <= 50


def test_excel_is_told_that_each_csv_is_utf8(odd):
    for path in odd.folder.rglob("*.csv"):
        assert path.read_bytes().startswith(codecs.BOM_UTF8)


def test_each_slope_has_its_band_and_each_column_one_format(margin):
    table = Contents(margin.study.subject(margin.results)).tables["verdicts-plug_in_rate"]
    columns = dict(zip(table.header, zip(*table.rows, strict=True), strict=True))
    assert columns["accepted band"] == ("[−0.800, −0.700]", "[−1.050, −0.950]")
    assert all(re.fullmatch(r"−\d\.\d{3}", text) for text in columns["estimate"])


def test_the_report_gives_the_gain_of_the_controls_and_names_what_missed_its_precision():
    study = declare(variance_reduction=True, precision=0.001, seeds=200, n=[400])
    results = study.run()
    contents = Contents(study.subject(results))
    (alert,) = contents.opening.alerts
    assert alert.lead == "1 estimate missed the precision of 0.1%." and "400" in alert.text
    gain = km.summarize(results)["gain"].item()
    assert gain > 1 and f"divide a mean's variance by {gain:.2g}" in methods_of(contents)
    assert "or up to 200 seeds" in methods_of(contents)
    assert contents.tables["mean-excess"].header[-2:] == ["gain", "seeds"]


@pytest.mark.parametrize("precision", [0.5, 0.001])
def test_a_mean_that_can_have_no_precision_is_named_apart(precision):
    laws = {"empty": km.Gaussian(prior=1e-6), "usual": km.Gaussian()}
    study = declare(distributions=laws, precision=precision, seeds=40, n=[400])
    alerts = Contents(study.subject(study.run())).opening.alerts
    (text,) = [alert.text for alert in alerts if "missed the precision" in alert.lead]
    reached, undefined = text.split("No precision can be given for 1 estimate")
    assert "empty" in undefined and ("usual" in reached) == (precision < 0.5)


def test_an_oracle_is_not_named_the_best_method():
    study = declare(threshold_rules=[0.1, "bisection", "oracle"], metrics=["accuracy"])
    contents = Contents(study.subject(study.run()))
    assert contents.opening.conclusion.startswith("Bisection has the lowest mean excess in both")
    assert "oracle" in [row[0] for row in contents.tables["paired"].rows]


def test_a_mean_that_missed_its_precision_is_named_by_every_label_that_the_study_varies():
    study = declare(estimators={"a": GLM, "b": GLM}, precision=0.001, seeds=60, n=[400])
    results = study.run()
    results["excess"].loc[{"estimator": "a"}] = 0.01
    (alert,) = Contents(study.subject(results)).opening.alerts
    assert alert.lead.startswith("1 estimate") and "(b, $n$\u00a0=\u00a0400)" in alert.text


@pytest.mark.parametrize(
    ("means", "said"),
    [
        ((1.3, 1.2), "is too high in both settings: it is 1.2 to 1.3, and should be 1."),
        ((0.6, 0.7), "is too low in both settings: it is 0.6 to 0.7, and should be 1."),
        ((1.3, 0.7), "is too high in 1 of 2 settings ($n$\u00a0=\u00a0200): it is 1.3,"),
        ((1.02, 1.02), "is not clearly off its target in both settings"),
    ],
)
def test_a_lone_methods_conclusion_says_first_whether_it_clearly_misses_its_target(means, said):
    study = declare(outcomes=["calibration_slope"], integration_points=1024)
    results = study.run()
    for n, mean in zip(results["n"].values, means, strict=True):
        results["calibration_slope"].loc[{"n": n}] = mean + np.tile([-0.1, 0.1], 6)
    contents = Contents(study.subject(results))
    assert contents.opening.conclusion.startswith(f"The median calibration slope {said}")
    assert not any("Comparison" in section.heading for section in contents.results)


def test_the_first_claim_leads_whatever_the_verdicts_of_the_others():
    claims = [km.BoundClaim("auc", at_least=0.6), km.BoundClaim("brier", at_most=0.01)]
    study = declare(claims=claims, names={"auc_bound": "Good enough"})
    first, second = Contents(study.subject(study.run())).opening.conclusion.split(". ")[:2]
    assert first.startswith("The claim “Good enough”, that the mean AUC is at least 0.6, is prov")
    assert "mean Brier score is at most 0.01, fails in both checks, where the mean Brier" in second


def test_an_estimate_leads_with_its_bias_and_has_a_zipper():
    def slope(run):
        return run.fit.summary().table.loc["x1", ["estimate", "low", "high"]].to_dict()

    outcome = km.Outcome("slope_estimate", truth=1.0, low="slope_low", high="slope_high")
    study = declare(measures=[slope], outcomes=[outcome], n=[400])
    results = study.run()
    contents, (row,) = (
        Contents(study.subject(results)),
        km.performance(results, outcome).itertuples(),
    )
    assert contents.opening.conclusion.startswith("The slope estimate is too high: its bias is 1.")
    assert f"RMSE is {row.rmse:.2g}" in contents.opening.conclusion
    assert contents.opening.table.header[-3:] == ["bias (s.e.)", "RMSE", "coverage"]
    assert "zipper" in contents.figures
