"""Places a chart's panels, labels and legend.

Sizes come from the font's metrics. A layout engine would draw the figure once more for each format.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter, FixedLocator, NullLocator

from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.drawing import style
from karmic_sim.reporting.drawing.marks import draw_panel, legend_keys
from karmic_sim.reporting.drawing.scales import Scale, scale_for
from karmic_sim.reporting.drawing.style import LINE_HEIGHT, TICK_SIZE, fitted, text_width
from karmic_sim.reporting.markup import to_figure
from karmic_sim.results.names import N_LABEL

_EDGE, _GAP, _TICKS, _ROW = 0.05, 0.14, 0.19, 0.14
_KEY_WIDTH = 3.9 * style.FONT_SIZE / 72


def pages(chart: Chart) -> Iterator[Chart]:
    """The chart in parts that each fit a printed page."""
    rows = max(int(7.2 / (_ROW * len(chart.rows) + 0.5)), 1) if chart.rows else 4
    total = math.ceil(len(chart.panels) / chart.columns)
    size = chart.columns * math.ceil(total / max(math.ceil(total / rows), 1))
    parts = [chart.panels[at : at + size] for at in range(0, len(chart.panels), max(size, 1))]
    for at, panels in enumerate(parts, 1):
        note = f" Part {at} of {len(parts)}." if parts[1:] else ""
        yield replace(chart, panels=panels, caption=chart.caption + note)


def draw_into(chart: Chart, axes: Axes) -> None:
    """A chart of one panel, in the user's own axes and style."""
    [panel], [x], [y] = chart.panels, _scales(chart, "x", 5), _scales(chart, "y", 5)
    _set_scale(axes, "x", x, labelled=True)
    _set_scale(axes, "y", y, labelled=True)
    draw_panel(axes, panel, x, y)
    axes.set(xlabel=to_figure(chart.x_label), ylabel=to_figure(chart.y_label))
    if keys := legend_keys(chart):
        _name_keys(axes.legend(list(keys.values()), ["key"] * len(keys), frameon=False), keys)


@style.styled()
def draw(chart: Chart) -> style.PaperFigure:
    count = len(chart.panels)
    columns = min(chart.columns, count)
    rows = math.ceil(count / columns)
    xs, ys = _scales(chart, "x", 4 if columns > 3 else 5), _scales(chart, "y", 5)
    ticks = 0.08 + max(text_width(t, TICK_SIZE) for y in ys for t in ["0", *y.ticks.values()])
    width = style.ONE_COLUMN if count == 1 and ticks < 1.1 and not chart.wide else style.TWO_COLUMNS

    tall = _panel_height(chart, rows)
    y_label = fitted(chart.y_label, rows * tall + 0.2, 3)
    left = _EDGE + ticks + (_height(y_label) + 0.05 if y_label else 0)
    between = _GAP + (ticks if not chart.share_y else 0 if chart.share_x else 0.08)
    wide = (width - left - _GAP - (columns - 1) * between) / columns
    titles = [
        "\n".join(fitted(line, wide + 0.08, 4) for line in panel.title.split("\n"))
        for panel in chart.panels
    ]
    above = max(map(_height, titles)) + 0.08
    below = 0.06 + (0 if chart.share_x and not count % columns else _TICKS)
    x_label = fitted(chart.x_label, width - left - _GAP, 2)

    keys = {fitted(name, width - 0.7): key for name, key in legend_keys(chart).items()}
    keys = {} if list(keys) in (["simulated"], ["measured"]) else keys
    key_columns = _legend_columns(list(keys), width - 2 * _EDGE)
    legend = math.ceil(len(keys) / key_columns) * (LINE_HEIGHT + 0.035) + (0.06 if keys else 0)
    bottom = _EDGE + legend + _height(x_label) + 0.03 + _TICKS
    height = bottom + rows * (tall + above) + (rows - 1) * below + _EDGE

    figure = style.PaperFigure(figsize=(width, height))
    for at, panel in enumerate(chart.panels):
        row, column = divmod(at, columns)
        x, y = left + column * (wide + between), bottom + (rows - 1 - row) * (tall + above + below)
        axes = figure.add_axes((x / width, y / height, wide / width, tall / height))
        axes.set_autoscale_on(False)
        # A placed label spares matplotlib from measuring every tick to place it.
        axes.xaxis.set_label_coords(0.5, -0.2)
        axes.yaxis.set_label_coords(-0.25, 0.5)
        x_scale = _thinned(xs[at], wide, min(between / 2, _GAP) if columns > 1 else _GAP)
        _set_scale(axes, "x", x_scale, not chart.share_x or at + columns >= count)
        _set_scale(axes, "y", ys[at], not chart.share_y or column == 0)
        draw_panel(axes, panel, xs[at], ys[at])
        axes.set_title(to_figure(titles[at]), y=1, pad=4.5, linespacing=1.1)
    middle = (left + width - _GAP) / 2 / width, (bottom + height - above - _EDGE) / 2 / height
    figure.supxlabel(to_figure(x_label), x=middle[0], y=(_EDGE + legend) / height, size="medium")
    side = figure.supylabel(to_figure(y_label), x=_EDGE / width, y=middle[1], size="medium")
    side.set(multialignment="center", linespacing=1.1)
    if keys:
        _add_legend(figure, keys, key_columns)
    return figure


def _panel_height(chart: Chart, rows: int) -> float:
    if chart.rows:
        return _ROW * (len(chart.rows) + 0.4)
    if len(chart.panels) < 3:
        return 3.0 if chart.wide and len(chart.panels) == 1 else 1.9
    return 1.5 if rows < 3 else 1.2


def _height(text: str) -> float:
    return LINE_HEIGHT * (text.count("\n") + 1) if text else 0.0


def _scales(chart: Chart, axis: str, most: int) -> list[Scale]:
    if axis == "y" and chart.rows:
        names = {float(at): fitted(row, 3.2, size=TICK_SIZE) for at, row in enumerate(chart.rows)}
        return [Scale(False, (len(chart.rows) - 0.3, -0.7), names)] * len(chart.panels)
    extents = [panel.extent(axis) for panel in chart.panels]
    logs = [getattr(panel, f"{axis}_log") for panel in chart.panels]
    for at, panel in enumerate(chart.panels):
        # A long list of slopes needs room of its own beneath the curves.
        extra = sum(bool(trace.slopes) for trace in panel.traces) - 3
        if axis == "y" and logs[at] and extra > 0 and len(chart.panels) > 1:
            low, high = extents[at].min(), extents[at].max()
            extents[at] = np.append(extents[at], low * (low / high) ** (0.35 * extra))
    ticks = (chart.x_ticks or _few_sizes(chart, np.concatenate(extents))) if axis == "x" else {}
    margin = 0.1 if ticks else 0.06  # The first and last labels need the room.
    if getattr(chart, f"share_{axis}"):
        scales = [scale_for(np.concatenate(extents), logs[0], most, margin)] * len(extents)
    else:
        scales = [scale_for(*each, most, margin) for each in zip(extents, logs, strict=True)]
    if ticks:
        names = {at: fitted(name, 0.6, size=TICK_SIZE) for at, name in ticks.items()}
        return [replace(scale, ticks=names) for scale in scales]
    for at, panel in enumerate(chart.panels):
        if axis == "y" and panel.floor is not None:
            above = scale_for(extents[at][extents[at] >= panel.floor], logs[at], most - 1)
            scales[at] = replace(scales[at], ticks=above.ticks)
    return scales


def _few_sizes(chart: Chart, x: np.ndarray) -> dict[float, str]:
    """A short grid of n is its own best set of ticks."""
    sizes = np.unique(x)
    few = chart.x_label == N_LABEL and len(sizes) <= 5 and not (sizes % 1).any()
    return {size: f"{size:,.0f}" for size in sizes.tolist()} if few else {}


def _thinned(scale: Scale, width: float, overhang: float) -> Scale:
    """Without the labels that would touch the one before, or reach the next panel."""
    kept, edge = {}, -overhang - 0.035
    for at, text in scale.ticks.items():
        centre, half = width * scale.share(at), text_width(text, TICK_SIZE) / 2
        if 0 <= centre <= width:
            room = centre - half > edge + 0.04 and centre + half < width + overhang
            kept[at], edge = (text, centre + half) if room else ("", edge)
    return replace(scale, ticks=kept)


def _set_scale(axes: Axes, name: str, scale: Scale, labelled: bool) -> None:
    axis = getattr(axes, f"{name}axis")
    if scale.log:
        getattr(axes, f"set_{name}scale")("log")
    getattr(axes, f"set_{name}lim")(scale.limits)
    axis.set_major_locator(FixedLocator(list(scale.ticks)))
    axis.set_major_formatter(FixedFormatter([to_figure(text) for text in scale.ticks.values()]))
    axis.set_minor_locator(NullLocator())
    if not labelled:
        axis.set_tick_params(label1On=False)


def _legend_columns(names: list[str], width: float) -> int:
    for rows in range(1, len(names)):
        columns = math.ceil(len(names) / rows)
        stacks = np.array_split([text_width(name) for name in names], columns)
        if sum(stack.max() + _KEY_WIDTH for stack in stacks) <= width:
            return columns
    return 1


def _add_legend(figure: style.PaperFigure, keys: dict[str, Line2D], columns: int) -> None:
    legend = figure.legend(
        list(keys.values()),
        ["key"] * len(keys),
        loc="lower center",
        ncols=columns,
        frameon=False,
        borderpad=0,
        borderaxespad=0.4,
        columnspacing=1.3,
        handletextpad=0.5,
        labelspacing=0.4,
    )
    _name_keys(legend, keys)


def _name_keys(legend: Legend, keys: dict[str, Line2D]) -> None:
    """Afterwards, because some versions of matplotlib drop a label that starts with "_"."""
    for text, name in zip(legend.get_texts(), keys, strict=True):
        text.set_text(to_figure(name))
