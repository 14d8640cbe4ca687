"""The traces of one panel, and their keys in the legend."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.transforms import offset_copy

from karmic_sim.reporting.charts.model import Chart, Panel, Trace
from karmic_sim.reporting.drawing.scales import Scale
from karmic_sim.reporting.drawing.style import COLOURS, DASHES, INK, MARKERS, TICK_SIZE
from karmic_sim.reporting.markup import to_figure
from karmic_sim.reporting.numbers import fixed

_MOST_MARKERS = 18


def draw_panel(axes: Axes, panel: Panel, x_scale: Scale, y_scale: Scale) -> None:
    middle = max(trace.style or 0 for trace in panel.traces) / 2
    _print_slopes(axes, panel)
    for trace in panel.traces:
        x, y = _drawable(trace.x, x_scale), _drawable(trace.y, y_scale)
        shown = np.isfinite(x + y)
        if not shown.any():
            continue
        if trace.role == "note":
            axes.text(x[0], y[0], to_figure(trace.label), size=TICK_SIZE, va="bottom", clip_on=True)
            continue
        look = _look(trace, lone=shown.sum() == 1)
        if trace.role == "bound" and x[0] == x[-1]:
            x = np.array(x_scale.limits)
        # At one size, and at labels, series stand side by side, or their limits would overlap.
        aside = (trace.style or 0) - middle
        if trace.role == "measured" and x_scale.log and len(x_scale.ticks) == len(x) == 1:
            x = x * 10 ** (0.012 * aside)
        elif trace.role == "points" and not trace.hollow:
            x = x + 0.08 * aside
        if trace.low is not None:
            across = trace.role in ("interval", "band")
            limits = np.clip([trace.low, trace.high], *(x_scale if across else y_scale).limits)
            _draw_limits(axes, trace, x, y, np.where(shown, limits, np.nan), look["color"])
        if len(x) > _MOST_MARKERS and trace.role == "measured":
            look["markevery"] = (0.03 * (trace.style or 0), 0.18)
        if trace.role != "band" and not trace.bare:
            axes.add_line(Line2D(x, y, **look))


def _print_slopes(axes: Axes, panel: Panel) -> None:
    """In the lower left corner, which a decay leaves empty, each behind its series' marker."""
    traces = [trace for trace in panel.traces if trace.slopes]
    for row, trace in enumerate(reversed(traces)):
        style = (trace.style or 0) % len(COLOURS)
        place = offset_copy(axes.transAxes, axes.figure, 11, 3 + 8.5 * row, units="points")  # type: ignore[arg-type]
        text = fixed(trace.slopes[0], 2) + "".join(f" ({fixed(it, 2)})" for it in trace.slopes[1:])
        colour = tuple(0.85 * np.array(COLOURS[style]))
        axes.text(0, 0, text, transform=place, size=TICK_SIZE, color=colour)
        beside = offset_copy(place, axes.figure, -5, 2.5, units="points")  # type: ignore[arg-type]
        axes.add_artist(Line2D([0], [0], transform=beside, **_look(trace, lone=True)))


def legend_keys(chart: Chart) -> dict[str, Line2D]:
    """The series first, in the order of their styles, then the lines from the theory."""
    found: dict[str, tuple[int, Line2D]] = {}
    for panel in chart.panels:
        for trace in panel.traces:
            y = np.asarray(trace.y, float)
            drawn = np.isfinite(np.asarray(trace.x, float) + y) & ((y > 0) | (not panel.y_log))
            if trace.role == "note" or not drawn.any():
                continue
            if trace.label and trace.label not in found:
                guide = trace.role in (*DASHES, "mark")
                key = replace(trace, hollow=False, style=None if guide else trace.style)
                look = _look(key, lone=len(y) == 1)
                found[trace.label] = (100 if guide else trace.style or 0, Line2D([], [], **look))
            if trace.hollow and chart.hollow not in found:
                hollow = {"marker": "o", "markerfacecolor": "white", "linestyle": "none"}
                found[chart.hollow] = (99, Line2D([], [], color=INK, **hollow))  # type: ignore[arg-type]
    return {name: key for name, (_, key) in sorted(found.items(), key=lambda item: item[1][0])}


def _drawable(values: Any, scale: Scale) -> np.ndarray:
    values = np.asarray(values, float)
    return np.where(np.isfinite(values) & ((values > 0) | (not scale.log)), values, np.nan)


def _look(trace: Trace, lone: bool) -> dict[str, Any]:
    colour = INK if trace.style is None else COLOURS[trace.style % len(COLOURS)]
    if trace.role in DASHES:
        # One with a series' colour lies beneath that series.
        look = {"color": colour, "zorder": 3 if trace.style is None else 1.95}
        if lone:
            return look | {"marker": "x", "markersize": 5, "linestyle": "none"}
        width = {"constant": 1.2, "spread": 0.35}.get(trace.role, 0.8)
        return look | {"linestyle": DASHES[trace.role], "linewidth": width}
    if trace.role == "mark":
        return {"color": INK, "marker": "|", "markersize": 7, "linestyle": "none", "zorder": 1.8}
    if trace.role in ("curve", "band") or trace.bare:
        return {"color": colour}
    return {
        "color": colour,
        "marker": "X" if trace.style is None else MARKERS[trace.style % len(MARKERS)],
        "markeredgecolor": colour,
        "markeredgewidth": 0.7,
        "markerfacecolor": "white" if trace.hollow else colour,
        # A series with a predicted slope is not joined up, so that it does not hide its guide.
        "linestyle": "-" if trace.role == "measured" and not trace.slopes[1:] else "none",
    }


def _draw_limits(
    axes: Axes, trace: Trace, x: np.ndarray, y: np.ndarray, limits: np.ndarray, colour: Any
) -> None:
    known = np.isfinite(limits).all(axis=0)
    if trace.role == "measured" and known.sum() > 1 and known.all():
        outline = np.column_stack([np.r_[x, x[::-1]], np.r_[limits[0], limits[1, ::-1]]])
        axes.add_artist(Polygon(outline, facecolor=colour, alpha=0.2, linewidth=0))
        return
    across = trace.role in ("interval", "band")
    bars = np.vstack([limits, np.full(len(x), np.nan)]).T.ravel()
    points = (bars, np.repeat(y, 3)) if across else (np.repeat(x, 3), bars)
    look: dict[str, Any] = {"color": colour, "linewidth": 1.0 if across else 0.6, "zorder": 1.9}
    if trace.role == "band":
        look = {"color": "0.87", "linewidth": 7, "zorder": 1}
    # The bars are one line with gaps, which is quick. Between labels not even a gap should run.
    pieces = np.split(np.array(points), len(x) if trace.role == "points" else 1, axis=1)
    for piece in pieces:
        axes.add_artist(Line2D(*piece, solid_capstyle="butt", **look))
