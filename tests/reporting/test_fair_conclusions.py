"""A conclusion must not mislead by what it merges, shortens or leaves out."""

import re

import pytest

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents

LAW = km.FormulaLaw("y ~ .", features=5, auc=0.8, prevalence=0.2)
GLM = km.GLM(engine="newton")


def study_of(name="small", **changes):
    given = {"distributions": [LAW], "estimators": [GLM], "n": [100, 1600], "seeds": 20}
    return km.Study(name, **given | changes)


def contents_of(study):
    return Contents(study.subject(study.run()))


def test_a_suite_merges_claims_of_one_name_only_if_they_say_the_same():
    bounds = {"a": 0.7, "b": 0.9, "c": 0.7}
    studies = [
        study_of(name, outcomes=["auc"], claims=[km.BoundClaim("auc", at_least=bound)])
        for name, bound in bounds.items()
    ]
    suite = km.Suite("all", studies)
    results = suite.run()
    contents = Contents(suite.subject(results))
    found = [(it.text.gist, it.overall.kind, len(it.checks)) for it in contents.lemmas]
    assert found == [
        ("the mean AUC is at least 0.7", "provisional", 4),
        ("the mean AUC is at least 0.9", "violated", 2),
    ]
    assert suite.judge(results)["claim"].tolist() == contents.verdicts["claim"].tolist()


@pytest.mark.parametrize(
    ("claim", "ending"),
    [
        (km.BoundClaim("auc", at_least=0.79, where={"n": 1600}), "0.79 with $n$\u00a0=\u00a01,600"),
        (km.RateClaim("excess", -1, rules=["smooth"]), "to the power −1 with smoothed cut"),
        (
            km.BeatsClaim({"threshold_rule": "smooth"}, {"threshold_rule": 0.5}, where={"n": 100}),
            "excess with $n$\u00a0=\u00a0100",
        ),
    ],
)
def test_a_claim_says_to_which_cells_it_is_confined(claim, ending):
    study = study_of(metrics=["f1"], threshold_rules=["smooth", 0.5], claims=[claim], seeds=2)
    assert f"{ending}, " in contents_of(study).opening.conclusion


def test_a_rule_that_breaks_the_constraint_is_named_first_and_wins_nothing():
    goal = km.constrained("sensitivity", "specificity >= 0.9")
    study = study_of(metrics=[goal], threshold_rules=["smooth", "empirical", 0.2], n=[800])
    results = study.run()
    assert (results["slack"].sel(threshold_rule="fixed_0.2") < 0).all()
    assert results["utility"].mean("seed").squeeze().to_series().idxmax() == "fixed_0.2"
    contents = Contents(study.subject(results))
    said = contents.opening.conclusion
    assert said.startswith("With cut at 0.2, the constraint is missed in 100%")
    assert "The mean utility of cut at 0.2 is left unranked" in said
    assert "at 0.2 has the highest" not in said
    bold = {it.head for it in contents.tables["utility"].columns if "best" in it.tones}
    assert bold and "cut at 0.2" not in bold


def test_a_clear_finding_stays_beside_a_commoner_one_of_no_difference():
    study = study_of(outcomes=["auc", "calibration_curve"], n=[100, 400], seeds=30)
    said = contents_of(study).opening.conclusion
    assert re.search("not clearly off the diagonal.*lies below the diagonal", said)


def test_no_bias_is_bold_among_several_estimates_of_one_truth():
    study = study_of(
        estimators={"all": GLM, "one": km.GLM("y ~ x1", engine="newton")},
        outcomes=[km.Validation("auc", how) for how in ("apparent", "cv")],
        n=[100],
        seeds=10,
    )
    contents = contents_of(study)
    assert not any("best" in it.tones for it in contents.opening.table.columns)
    assert any("best" in it.tones for table in contents.tables.values() for it in table.columns)


def test_a_measure_that_raises_is_counted_in_the_opening_and_the_methods():
    def slope(replication):
        if (value := replication.fit.params.iloc[1]) > 0.6:
            raise ValueError("too steep")
        return value

    study = study_of(metrics=["f1", "mcc"], measures=[slope])
    results = study.run()
    count = int(results["slope"].sel(metric="f1").isnull().sum())
    contents, lead = Contents(study.subject(results)), f"{count} of 40 fits lack the slope:"
    assert 0 < count < 40 and [it.lead for it in contents.opening.alerts] == [lead]
    assert f"{lead} the measure raised an error" in contents.design[0].sentences[-1].text


def test_a_table_of_verdicts_shows_that_the_limits_miss_the_bound():
    study = study_of(outcomes=["auc"], n=[1600])
    [high] = km.summarize(study.run(), "auc")["high"]
    study = study.replace(claims=[km.BoundClaim("auc", at_least=high + 1e-4, name="near")])
    table = contents_of(study).tables["verdicts-near"]
    row = dict(zip(table.header, table.rows[0], strict=True))
    low, high, bound = map(float, re.findall(r"[\d.]+", row["limits"] + row["accepted band"]))
    assert row["verdict"] == "violated" and low < high < bound


def test_the_best_is_bold_in_markdown_too(tmp_path):
    study = study_of(estimators={"all": GLM, "one": km.GLM("y ~ x1")}, outcomes=["auc"], n=[400])
    study.report(study.run(), tmp_path)
    summary = (tmp_path / "summary.md").read_text("utf-8")
    assert re.search(r"\| \*\*0\.7\d+ \([\d.]+\)\*\* \| 0\.\d+ \([\d.]+\) \|", summary)
