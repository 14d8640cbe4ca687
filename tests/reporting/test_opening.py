"""What a reader meets first: names, failures, the terminal's ending and the short summary."""

import codecs
import re

import numpy as np
import pytest

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.terminal import findings

GLM = km.GLM(engine="newton")


def declare(**changes):
    common = {"distributions": [km.Gaussian()], "estimators": [GLM], "metrics": ["f1"]}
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
    assert alert.lead == f"{failed} of 90 fits failed:"
    assert "raised an error, all of them with MLE or x1" in alert.text
    assert f"Of 90 fits, {failed} failed" in methods_of(contents)
    assert contents.tables["failures"].data["exception"].sum() == failed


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
    assert Fits(results).total == 2 * (1 + 2)


def test_a_mean_that_leaves_out_failures_is_never_bold(separated):
    study, results = separated
    results = results.copy(deep=True)
    results["excess"].loc[{"estimator": "MLE"}] *= 1e-3
    x1 = {"estimator": "x1"}
    results["excess"].loc[x1] = 2 * results["excess"].sel(estimator="Firth", drop=True)
    table = Contents(study.subject(results)).tables["excess"]
    assert {table.header[column] for _, column in table.bold} == {"Firth"}
    assert all(row[table.header.index("MLE")].startswith("†") for row in table.rows)


def test_the_methods_give_the_law_as_a_formula_and_the_precision_that_the_seeds_buy(margin):
    text = methods_of(Contents(margin.study.subject(margin.results)))
    assert "logistic regression on all the features, fitted by maximum likelihood" in text
    assert r"X \mid Y \sim N(" in text and "$s = 1.5$" in text and r"$\pi = 0.4$" in text
    excess = margin.results["excess"]
    shares = 100 * excess.std("seed", ddof=1) / np.sqrt(60) / excess.mean("seed")
    assert f"to {shares.median().item():.2g}% of it in a typical setting" in text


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
    assert contents.tables["excess"].header == ["share of cases", "Ours", "other fit"]
    assert set(contents.tables["excess"].data["estimator"]) == {"my_fit", "other_fit"}
    assert km.plot(results, "comparison", study=study).get_supylabel() == "excess relative to Ours"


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
    assert list(figure.rows) == [f"cut at {cuts[at]}" for at in np.argsort(means) if at]


def test_the_terminal_and_the_summary_are_short(audit):
    ending = findings(Contents(audit.study.subject(audit.results)))
    assert ending.startswith("The main theorem") and len(ending.splitlines()) <= 27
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
    assert alert.lead == "1 mean missed the precision of 0.1%." and "400" in alert.text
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
    reached, undefined = text.split("No precision can be given for 1 mean")
    assert "empty" in undefined and ("usual" in reached) == (precision < 0.5)


def test_an_oracle_is_not_named_the_best_method():
    study = declare(threshold_rules=[0.1, "bisection", "oracle"], metrics=["accuracy"])
    contents = Contents(study.subject(study.run()))
    assert contents.opening.conclusion.startswith("Bisection is clearly better than cut at 0.1")
    assert "oracle" in [row[0] for row in contents.tables["grid-threshold_rule"].rows]


def test_a_mean_that_missed_its_precision_is_named_by_every_label_that_the_study_varies():
    study = declare(estimators={"a": GLM, "b": GLM}, precision=0.001, seeds=60, n=[400])
    results = study.run()
    results["excess"].loc[{"estimator": "a"}] = 0.01
    (alert,) = Contents(study.subject(results)).opening.alerts
    assert alert.lead.startswith("1 mean") and "(b, $n$\u00a0=\u00a0400)" in alert.text


@pytest.mark.parametrize(
    ("means", "said"),
    [
        ((1.3, 1.2), "stays too high (from 1.3 to 1.2)"),
        ((0.6, 0.7), "stays too low (from 0.6 to 0.7)"),
        ((1.3, 1.01), "nears its target (from 1.3 to 1.01)"),
        ((1.3, 0.7), "goes from 1.3 to 0.7"),
        ((1.02, 1.02), "goes from 1.02 to 1.02"),
    ],
)
def test_a_lone_methods_conclusion_says_first_whether_it_clearly_misses_its_target(means, said):
    study = declare(outcomes=["calibration_slope"], integration_points=1024)
    results = study.run()
    for n, mean in zip(results["n"].values, means, strict=True):
        results["calibration_slope"].loc[{"n": n}] = mean + np.tile([-0.1, 0.1], 6)
    conclusion = Contents(study.subject(results)).opening.conclusion
    assert conclusion.startswith(f"The mean calibration slope {said}, as the sample grows")
