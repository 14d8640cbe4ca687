"""Panels that would look the same are drawn once."""

from dataclasses import replace
from typing import Any

import numpy as np

from karmic_sim.reporting.charts.model import Chart, Panel, columns_for
from karmic_sim.reporting.wording import label, listed

_TYPICAL, _LARGEST = 0.05, 0.15
"""The share of an axis by which curves may differ, on average and at most, and look the same."""
_SLOPE = 0.03


def without_repeats(chart: Chart) -> Chart:
    """A metric or a rule whose panels all look like another's is only named in their titles."""
    panels = chart.panels
    for dim in ("metric", "threshold_rule"):
        panels = _merged(panels, dim)
    if len(panels) == len(chart.panels):
        return chart
    note = " What a title calls alike has nearly the same curves, and is not drawn."
    columns = columns_for(len(panels))
    return replace(chart, panels=panels, columns=columns, caption=chart.caption + note)


def _merged(panels: list[Panel], dim: str) -> list[Panel]:
    by_label: dict[Any, list[Panel]] = {}
    for panel in panels:
        by_label.setdefault(panel.labels.get(dim), []).append(panel)
    alike: dict[Any, list[str]] = {}
    for name, own in by_label.items():
        twins = (
            kept
            for kept in alike
            if None not in (kept, name)
            and len(by_label[kept]) == len(own)
            and all(_alike(*pair, dim) for pair in zip(by_label[kept], own, strict=True))
        )
        if (twin := next(twins, None)) is None:
            alike[name] = []
        else:
            alike[twin].append(label(name, dim))
    return [
        _naming(panel, others) if others else panel
        for panel in panels
        if (others := alike.get(panel.labels.get(dim))) is not None
    ]


def _naming(panel: Panel, others: list[str]) -> Panel:
    """After several labels the note has its own line, or it would seem to be about the last."""
    gap = "\n" if len(panel.labels) > 1 else " "
    return replace(panel, title=f"{panel.title}{gap}({listed(others)} alike)")


def _alike(first: Panel, second: Panel, dim: str) -> bool:
    def outline(panel: Panel) -> tuple[object, ...]:
        traces = [
            (t.label, t.role, t.verdict, t.hollow, len(t.x), len(t.slopes)) for t in panel.traces
        ]
        return panel.labels | {dim: None}, traces

    if outline(first) != outline(second):
        return False
    for one, other in zip(first.traces, second.traces, strict=True):
        if not np.allclose(one.slopes, other.slopes, rtol=0, atol=_SLOPE):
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
