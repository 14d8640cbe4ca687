"""A curve is one figure, and a calibration curve is held against the diagonal."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.plots import chart_of

PRIOR = 0.2


@pytest.fixture(scope="module")
def study():
    return km.Study(
        "curves",
        distributions=[km.Gaussian(prior=PRIOR)],
        estimators={"plain": km.GLM(), "weighted": LogisticRegression(class_weight="balanced")},
        outcomes=["calibration_curve", "net_benefit"],
        n=[1000],
        seeds=30,
    )


@pytest.fixture(scope="module")
def results(study):
    return study.run(workers=1)


def traces(results, variable):
    [panel] = chart_of(results, "outcome", None, {"variable": variable}).panels
    return panel.traces


def test_a_calibration_curve_shows_the_risks_themselves_with_the_spread_of_fits(results):
    drawn = traces(results, "calibration_curve")
    values = results["calibration_curve"].sel(estimator="weighted").squeeze()
    mean = next(it for it in drawn if it.label == "weighted")
    assert mean.y == pytest.approx(values.mean("seed").values)
    edges = [it.y for it in drawn if it.role == "spread" and it.style == mean.style]
    assert np.array(edges) == pytest.approx(values.quantile([0.05, 0.95], "seed").values)
    assert [it.label for it in drawn if it.style is None] == ["perfect calibration"]


def test_a_decision_curve_has_each_reference_line_once(results):
    lines = {it.label: it for it in traces(results, "net_benefit") if it.style is None}
    assert list(lines) == ["true model", "treat all"]
    risk = lines["treat all"].x
    assert lines["treat all"].y == pytest.approx(PRIOR - (1 - PRIOR) * risk / (1 - risk))


def test_weighted_classes_are_said_to_spoil_the_calibration_everywhere(study, results):
    conclusion = Contents(study.subject(results)).opening.conclusion
    gaps = results["risk"] - results["calibration_curve"].sel(estimator="weighted").mean("seed")
    assert conclusion.startswith(
        "With weighted, the calibration curve lies below the diagonal at every risk from 0.05 to "
        f"0.95, by {gaps.min():.2g} to {gaps.max():.2g}."
    )


def test_one_panel_is_drawn_in_the_users_own_axes(results):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert km.plot(results, "outcome", variable="net_benefit", ax=right) is figure
    assert right.get_ylabel() == "mean net benefit" and not left.lines
    assert [text.get_text() for text in right.get_legend().get_texts()][:2] == ["plain", "weighted"]
    with pytest.raises(km.KarmicError, match=r"more than 1 panel.*risk=0.05"):
        km.plot(results, "outcome", variable="net_benefit", x="estimator", ax=left)
