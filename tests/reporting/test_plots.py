import io
import itertools

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread
from scipy import ndimage

import karmic_sim as km
from karmic_sim.reporting.charts.model import MAX_PANELS
from karmic_sim.reporting.drawing.panels import draw
from karmic_sim.reporting.drawing.recording import recorded
from karmic_sim.reporting.drawing.style import styled
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.plots import KINDS, chart_of


@styled()
def assert_legible(figure):
    """No text is cut off, or lies on another text or on a panel, and no panel is empty."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        assert axes.lines
        texts += [axes.title, *axes.get_xticklabels(), *axes.get_yticklabels()]
    boxes = [(t.get_text(), t.get_window_extent(renderer)) for t in texts if t.get_text()]
    for text, box in boxes:
        assert figure.bbox.count_contains(box.corners()) == 4, text
        assert not any(box.overlaps(axes.bbox) for axes in figure.axes), text
    for (first, one), (second, other) in itertools.combinations(boxes, 2):
        assert not one.padded(-0.5).overlaps(other.padded(-0.5)), (first, second)


def series(axes, marker="o"):
    marked = (line for line in axes.lines if line.get_marker() == marker)
    return next(line for line in marked if line.get_transform() == axes.transData)


@pytest.mark.parametrize(
    "kind", [*sorted(KINDS.keys() - {"vary", "zipper", "solution"}), "ks_bound", "ks_bound:2"]
)
def test_every_kind_is_legible(margin, kind):
    assert_legible(km.plot(margin.results, kind, study=margin.study))


def test_long_labels_are_wrapped_or_shortened(margin):
    long = {"threshold_rule": ["a very long name of a rule " * 4, "x" * 150]}
    for kind in ("rates", "forest", "comparison"):
        assert_legible(km.plot(margin.results.assign_coords(long), kind))


def test_rates_show_the_means_and_the_line_with_nothing_fitted(margin):
    cell = margin.results.sel(alpha=1, threshold_rule="oracle")
    (axes,) = km.plot(cell).axes
    np.testing.assert_allclose(series(axes).get_ydata(), cell["excess"].mean("seed").squeeze())
    constant = (cell["karmic_constant"] * cell["disagreement_constant"]).item()
    asymptote = constant / (cell["n"].values / 2)
    assert any(np.allclose(line.get_ydata(), asymptote, rtol=1e-9, atol=0) for line in axes.lines)
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


def test_local_slopes_are_those_between_neighbouring_sizes(margin):
    cell = {"alpha": 0.5, "threshold_rule": "oracle"}
    (axes,) = km.plot(margin.results, "local_slopes", **cell).axes
    means = margin.results["excess"].sel(cell).mean("seed").values.ravel()
    np.testing.assert_allclose(series(axes).get_ydata(), np.diff(np.log(means)) / np.log(4))


def test_the_thresholds_share_of_the_excess_keeps_its_sign(margin):
    results = margin.results.sel(alpha=[1]).copy(deep=True)
    total = results["excess"].sel(threshold_rule="bisection")
    factors = xr.DataArray([0.25, 0.5, 1.0, 1.5], coords={"n": results["n"]})
    results["excess"].loc[{"threshold_rule": "oracle"}] = total * factors
    (axes,) = km.plot(results, "decomposition").axes
    np.testing.assert_allclose(series(axes).get_ydata(), [0.75, 0.5, 0, -0.5], atol=1e-12)
    assert axes.get_yscale() == "linear"


def test_a_guide_has_its_curves_colour_and_the_slope_is_printed(margin):
    (axes,) = km.plot(margin.results, "rates", threshold_rule="bisection").axes
    for alpha, marker, text in zip((0.5, 1), "os", reversed(axes.texts), strict=True):
        points = series(axes, marker)
        guides = [line for line in axes.lines if line.get_marker() == "None"]
        assert points.get_color() in [line.get_color() for line in guides]
        means = margin.results["excess"].sel(alpha=alpha, threshold_rule="bisection").mean("seed")
        slope = np.polyfit(np.log(means["n"]), np.log(means.values.ravel()), 1)[0]
        assert text.get_text() == f"{slope:.2f} ({-(1 + alpha) / 2:.2f})".replace("-", "−")


@pytest.mark.parametrize(("alpha", "has_log"), [(0.5, False), (1, True)])
def test_a_guide_starts_at_its_first_point_and_its_key_names_a_factor_of_log_n(
    margin, alpha, has_log
):
    results = margin.results.sel(alpha=alpha, threshold_rule="bisection").copy(deep=True)
    results["karmic_constant"] *= np.nan  # So that no asymptote stands in for the guide.
    figure = km.plot(results)
    n, means = series(figure.axes[0]).get_data()
    (guide,) = (line for line in figure.axes[0].lines if line.get_marker() == "None")
    rate = n ** (-(1 + alpha) / 2) * np.log(n) ** has_log
    np.testing.assert_allclose(guide.get_ydata(), means[0] * rate / rate[0])
    assert any("log" in text.get_text() for text in figure.legends[0].get_texts()) == has_log


def test_a_forest_calls_a_whole_method_by_its_name(declare):
    study = declare(estimators=[], methods={"crossed": km.TwoStep(km.GLM(), cv=2)}, seeds=12)
    assert chart_of(study.run(), "forest", None, {}).rows == ["crossed"]


def test_the_legend_has_the_hollow_markers_and_the_axis_has_the_baseline(margin):
    legend = km.plot(margin.results, "plug_in_rate").legends[0]
    keys = dict(zip((it.get_text() for it in legend.get_texts()), legend.get_lines(), strict=True))
    assert keys["outside the assumptions"].get_markerfacecolor() == "white"
    assert keys["α\u00a0=\u00a01"].get_markerfacecolor() != "white"
    assert (
        km.plot(margin.results, "comparison").get_supylabel().replace("\n", " ")
        == "mean excess over that of bisection"
    )


def test_one_mean_has_one_interval_in_every_chart_and_table(margin):
    table = km.summarize(margin.results).sort_values(["threshold_rule", "alpha", "n"])
    for kind in ("rates", "outcome"):
        frame = chart_of(margin.results, kind, None, {}).frame.query("role == 'measured'")
        frame = frame.sort_values(["threshold_rule", "alpha", "x"])
        np.testing.assert_allclose(frame[["y", "low", "high"]], table[["estimate", "low", "high"]])


@pytest.mark.parametrize(
    "kind", [name for name, kind in KINDS.items() if kind.options == ("variable",)]
)
def test_every_kind_draws_the_variable_that_it_is_given(margin, kind):
    results = margin.results.copy()
    results["l1"] = results["excess"].copy(data=results["excess"].values ** 2)
    if kind == "vary":
        results = results.expand_dims(cost=[1, 2])
    own, other = (chart_of(results, kind, None, {"variable": it}).frame for it in ("excess", "l1"))
    assert not own.equals(other)


def test_a_point_that_a_log_axis_cannot_show_is_mentioned(margin):
    results = margin.results.copy(deep=True)
    results["excess"].loc[{"threshold_rule": "oracle", "alpha": 1, "n": 256}] = 0
    for kind in ("rates", "outcome"):
        assert "no place for them: 1 point." in chart_of(results, kind, None, {}).caption


def test_labels_that_have_no_order_are_not_joined(margin):
    chart = chart_of(margin.results, "outcome", None, {"x": "threshold_rule", "n": 256})
    assert {trace.role for trace in chart.traces} == {"points"}
    lines = draw(chart).axes[0].lines
    assert all(line.get_linestyle() == "None" or np.ptp(line.get_xdata()) == 0 for line in lines)


def test_the_counterexample_lies_between_the_two_bounds(margin):
    (axes,) = km.plot(margin.results, "ks_bound:2").axes
    bump, linear, root = (line.get_ydata() for line in axes.lines)
    assert (bump < root).all()
    assert bump[-1] > 100 * linear[-1]


def test_the_effect_of_a_parameter_is_drawn_from_a_suites_results(audit):
    figure = km.plot(audit.results, "vary", study=audit.study.studies[1])
    expected = audit.results["a/b"]["excess"].mean("seed").squeeze()
    np.testing.assert_allclose(series(figure.axes[0]).get_xydata().T, [[0.3, 0.5], expected])
    assert_legible(figure)
    with pytest.raises(km.KarmicError, match="every, a/b"):
        km.plot(audit.results)


def test_the_users_settings_neither_change_nor_show(margin):
    with mpl.rc_context({"text.usetex": True, "pdf.fonttype": 3, "font.size": 30}):
        before = dict(mpl.rcParams.copy())
        figure, pdf = km.plot(margin.results), io.BytesIO()
        figure.savefig(pdf, format="pdf")
        assert dict(mpl.rcParams.copy()) == before
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert_legible(figure)


def test_a_large_grid_is_split_and_says_what_it_leaves_out(margin):
    names = [f"m{at}" for at in range(20)]
    results = margin.results.isel(distribution=[0] * 20).assign_coords(distribution=names)
    with pytest.warns(UserWarning, match="do not match"):
        figures = Contents(margin.study.subject(results)).figures
    pages = [chart for name, chart in figures.items() if name.startswith("rates")]
    assert [len(page.panels) for page in pages] == [12, 12, 12]
    assert f"Not shown: {40 - MAX_PANELS} more panels" in pages[-1].caption
    with pytest.raises(km.KarmicError, match="Select labels"):
        km.plot(results)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("rate", {}, "Did you mean 'rates'.*forest.*plug_in_rate"),
        ("rates:2", {}, "the last is 'rates:1'"),
        ("rates", {"metric": "mcc"}, "Choose from: f1"),
        ("rates", {"size": 256}, "unknown dimension"),
        ("rates", {"study": "margin"}, "must be a Study"),
        ("utility", {}, "needs study="),
        ("vary", {}, "needs a `vary` parameter"),
        ("decomposition", {"threshold_rule": "bisection"}, "needs the oracle rule"),
        ("sup_norm_rate", {}, "no 'sup_error'"),
    ],
)
def test_a_mistake_names_its_cause(margin, kind, options, message):
    with pytest.raises(km.KarmicError, match=message):
        km.plot(margin.results, kind, **options)


def test_a_recorded_figure_looks_like_the_figure_itself(margin):
    def blurred(figure):
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png")
        buffer.seek(0)
        return ndimage.gaussian_filter(imread(buffer)[..., :3], (4, 4, 0))

    figure = km.plot(margin.results, "rates")
    direct = blurred(figure)
    # Hinting moves a letter by a pixel or two. A text, line or marker that is lost moves far more.
    assert np.abs(blurred(recorded(figure)) - direct).max() < 0.15 < (1 - direct).max() / 2


def test_a_search_is_legible(declare):
    study = declare(n=[40, 2000], seeds=20, solve=km.Solve("l1", 0.05))
    assert_legible(km.plot(study.run(), "solution"))
