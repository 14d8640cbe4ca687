import csv
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim.base.names import file_name
from karmic_sim.reporting import report
from karmic_sim.reporting.drawing.panels import draw
from karmic_sim.reporting.page.contents import Contents


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def smallest(**changes):
    study = {"distributions": [km.Gaussian()], "estimators": [km.GLM("y ~ .")], "metrics": ["f1"]}
    return km.Study(name="small", **(study | {"n": [300], "seeds": 1} | changes))


def test_the_folder_holds_the_results_and_the_verdicts(margin):
    stored = xr.load_dataset(margin.folder / "results.nc")
    np.testing.assert_array_equal(stored["excess"], margin.results["excess"])
    verdicts, written = (
        margin.study.judge(margin.results),
        pd.read_csv(margin.folder / "verdicts.csv"),
    )
    assert written["verdict"].tolist() == verdicts["verdict"].tolist()
    np.testing.assert_allclose(written["estimate"], verdicts["estimate"], rtol=1e-12)
    text = (margin.folder / "verdicts.md").read_text(encoding="utf-8")
    assert len(re.findall(r"\| (not )?met \|$", text, re.M)) == len(verdicts)


def test_each_figure_has_three_formats_and_its_points_and_each_table_two_formats(margin):
    for folder, suffixes in (
        ("figures", {".pdf", ".svg", ".png", ".csv"}),
        ("tables", {".tex", ".csv"}),
    ):
        paths = list((margin.folder / folder).iterdir())
        for stem in {path.stem for path in paths} - {"methods", "article"}:
            assert {path.suffix for path in paths if path.stem == stem} == suffixes
    for pdf in margin.folder.glob("figures/*.pdf"):
        width = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf.read_bytes())[1]) / 72
        assert width in (3.25, 6.75)


def test_a_suites_results_have_a_group_for_each_study(audit):
    for name, results in audit.results.items():
        stored = xr.load_dataset(audit.folder / "results.nc", group=file_name(name))
        np.testing.assert_array_equal(stored["excess"], results["excess"])


def test_odd_labels_stay_text_in_names_figures_and_csv(odd):
    for path in snapshot(odd.folder.parent):
        assert re.fullmatch(
            r"report/(figures/|tables/)?[a-z0-9_-]+\.\w+",
            path.relative_to(odd.folder.parent).as_posix(),
        )
    fields = set()
    for path in odd.folder.rglob("*.csv"):
        fields |= {
            field for row in csv.reader(path.read_text("utf-8-sig").splitlines()) for field in row
        }
    assert {"'=1+1", "<b>a&b</b>", "50%_x$", "../x", "Größe α"} <= fields
    assert not any(field.startswith("=") or "\ue000" in field for field in fields)

    figure = km.plot(odd.results)
    shown = [*(axes.title for axes in figure.axes), *figure.legends[0].get_texts()]
    drawn = [text._preprocess_math(text.get_text()) for text in shown]
    for label in set(odd.labels) - {"Größe α"}:
        assert any(label in text and not is_math for text, is_math in drawn), label


def test_a_study_without_claims_says_where_each_rule_wins(tmp_path):
    study = smallest(
        threshold_rules=[0.5, 0.1],
        vary={"prior": [0.5, 0.1]},
        seeds=20,
        metrics=["balanced_accuracy"],
        n=[2000],
    )
    contents = Contents(study.subject(study.run()))
    # The Bayes threshold of balanced accuracy is the prior.
    for cut in (0.5, 0.1):
        said = f"Cut at {cut} has the lowest mean excess in 1 of 2 settings (prior = {cut})"
        assert said in contents.opening.conclusion.replace("\u00a0", " ")
    rows = contents.tables["paired"].rows
    assert [(row[0], row[-1]) for row in rows] == [("0.5", "worse"), ("0.1", "better")]


@pytest.mark.filterwarnings("error::RuntimeWarning:karmic_sim.reporting")
@pytest.mark.parametrize("value", [5e-324, -1e-310, 1e308, -1.7e308])
def test_no_finite_value_crashes_a_report(tmp_path, value):
    study = smallest(
        seeds=12, threshold_rules=[0.5, 0.1], outcomes=["threshold", "excess"], n=[99, 200]
    )
    results = study.run()
    for name in ("threshold", "excess"):
        results[name].loc[{"n": 99}] = value
    results["excess"].loc[{"seed": 0}] = 0.01
    contents = Contents(study.subject(results))
    assert all(draw(chart).axes for chart in contents.figures.values()) and contents.figures


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("claims", [[], ["two_step_rate", "ks_bound"]])
def test_one_size_and_one_seed_still_make_a_page(tmp_path, claims):
    study = smallest(claims=claims)
    results = study.run()
    text = study.report(results, tmp_path).read_text(encoding="utf-8")
    assert ("is inconclusive" if claims else "With 300 rows the mean excess") in text
    assert not re.search(r"\bnan\b", re.sub(r"<pre>.*?</pre>|<img.*?>", "", text, flags=re.S))
    assert "(–)" in text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, 0.0, -1e-9])
def test_values_that_are_absent_or_not_positive_leave_no_empty_panel(margin, value):
    results = margin.results.copy(deep=True)
    results["excess"].loc[{"threshold_rule": "oracle"}] = value
    contents = Contents(margin.study.subject(results))
    name = "excess-by-n" if np.isnan(value) else "rates"
    assert "plug_in_rate" not in contents.figures
    assert "having nothing to draw: 2 series" in contents.figures[name].caption
    if np.isnan(value):
        assert "100% missing" in contents.tables["excess"].rows[0]


@pytest.mark.filterwarnings("error")
def test_none_for_a_title_or_a_description_is_no_text(declare, tmp_path):
    study = declare(title=None, description=None, seeds=1)
    suite = km.Suite("both", [study], title=None, description=None)
    page = suite.report(suite.run(store=tmp_path / "store"), tmp_path)
    assert "None" not in page.with_name("summary.md").read_text("utf-8")


@pytest.mark.filterwarnings("error")
def test_results_in_which_everything_failed_are_reported(margin, tmp_path):
    results = margin.results.sel(alpha=[1]).copy(deep=True)
    for name in ("excess", "threshold", "excess_error", "l1", "ks"):
        results[name][...] = np.nan
    results["status"][...] = 4
    text = margin.study.report(results, tmp_path).read_text(encoding="utf-8")
    assert "240 of 240 fits failed" in text
    assert pd.read_csv(tmp_path / "tables/failures.csv")["separation"].tolist() == [60] * 4


def test_a_rebuild_that_is_interrupted_while_drawing_changes_nothing(margin, tmp_path, monkeypatch):
    folder = shutil.copytree(margin.folder, tmp_path / "copy")
    before, calls, save = snapshot(folder), [], report.figure_files

    def interrupt_the_second(figure):
        if calls:
            raise KeyboardInterrupt
        calls.append(figure)
        return save(figure)

    monkeypatch.setattr(report, "figure_files", interrupt_the_second)
    with pytest.raises(KeyboardInterrupt):
        margin.study.report(margin.results.sel(alpha=[1]), folder)
    assert snapshot(folder) == before


def test_the_listing_links_each_report_and_spares_another_page(margin, odd, tmp_path):
    shutil.copytree(margin.folder, tmp_path / "a #1")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/index.html").write_text("mine")
    report.write_listing(tmp_path)
    shutil.copytree(odd.folder, tmp_path / "odd")
    report.write_listing(tmp_path)
    text = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert re.findall('<a href="(.*?)"', text) == ["a%20%231/index.html", "odd/index.html"]
    assert "<b>" not in text and ">Margin</a>" in text

    report.write_listing(tmp_path / "notes")
    assert (tmp_path / "notes/index.html").read_text() == "mine"
