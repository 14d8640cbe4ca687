"""Panels that would look the same are drawn once."""

from dataclasses import replace

import numpy as np

from karmic_sim.reporting.charts.model import Chart, Panel, columns_for
from karmic_sim.reporting.wording import listed

_TYPICAL, _LARGEST = 0.04, 0.12
"""The share of an axis by which curves may differ, on average and at most, and look the same."""


def without_repeats(chart: Chart) -> Chart:
    """Of the panels that differ only in their metric, and look alike, the first stands for all."""
    groups: list[list[Panel]] = []
    for panel in chart.panels:
        group = next((group for group in groups if _alike(group[0], panel)), None)
        if group is None:
            groups.append([panel])
        else:
            group.append(panel)
    if len(groups) == len(chart.panels):
        return chart
    panels = [
        replace(first, title=f"{first.title} ({listed(it.metric for it in rest)} alike)")
        if rest
        else first
        for first, *rest in groups
    ]
    note = " A metric that is called alike has nearly the same curves, and is not drawn."
    columns = columns_for(len(panels))
    return replace(chart, panels=panels, columns=columns, caption=chart.caption + note)


def _alike(first: Panel, second: Panel) -> bool:
    def outline(panel: Panel) -> tuple[object, ...]:
        traces = [(t.label, t.role, t.verdict, len(t.x)) for t in panel.traces]
        return panel.title.replace(panel.metric, ""), traces

    if not (first.metric and second.metric) or outline(first) != outline(second):
        return False
    for axis in "xy":
        values = [
            np.concatenate([np.asarray(getattr(trace, axis), float) for trace in panel.traces])
            for panel in (first, second)
        ]
        extent = first.extent(axis)
        if getattr(first, f"{axis}_log"):
            values, extent = [np.log(np.where(v > 0, v, np.nan)) for v in values], np.log(extent)
        gaps = np.abs(values[0] - values[1])[np.isfinite(values[0])]
        if not np.array_equal(*np.isfinite(values)) or gaps.max() > _LARGEST * np.ptp(extent):
            return False
        if gaps.mean() > _TYPICAL * np.ptp(extent):
            return False
    return True
