"""The chart of V(δ), with the thresholds that the rules chose."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from karmic_sim.claims.view import CellView
from karmic_sim.reporting.charts.model import STYLES, Chart, Trace, faceted
from karmic_sim.reporting.charts.rates import labelled_cells
from karmic_sim.reporting.labels import contender_names, grouped
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Results


def utility(results: Results, curves: xr.DataArray | None) -> Iterator[Chart]:
    """At the largest n, since the law may change with n."""
    if curves is None:
        return
    sizes, items = results.labels("n"), labelled_cells(results, "excess")
    names, largest = contender_names([labels for labels, _ in items]), np.argmax(sizes)
    settings = []
    styles: dict[str, int] = {}
    for name, (labels, cell) in zip(names, items, strict=True):
        chosen = cell.values("threshold")[largest]
        if cell.rule_kind != "oracle" and np.isfinite(chosen).any():
            styles.setdefault(name, len(styles))
        settings.append((labels | {"n": max(sizes)}, (name, cell, chosen[np.isfinite(chosen)])))

    def traces(members: list[tuple[str, CellView, np.ndarray]]) -> Iterator[Trace]:
        spreads = {
            name: np.quantile(chosen, [0.5, 0.05, 0.95])
            for name, _, chosen in members
            if len(chosen) and styles.get(name, STYLES) < STYLES
        }
        cell, delta = members[0][1], curves["delta"].values
        best, top = cell.law.bayes_threshold, cell.law.bayes_utility
        # A rare class has a small δ*, which all of [0, 1] would squeeze into a corner.
        near = delta <= max(6 * best, 0.02, *(1.1 * high for *_, high in spreads.values()))
        labels = cell.labels | {"n": max(sizes)}
        values = curves.sel({dim: labels[str(dim)] for dim in curves.dims[:-1]}).values[near]
        floor = np.nanmin(values)
        step = 0.1 * (top - floor)
        yield Trace("$V(\\delta)$", delta[near], values, "curve")
        yield Trace("δ*", [best, best], [floor - step * (len(spreads) + 1), top], "predicted")
        for row, (name, (median, low, high)) in enumerate(spreads.items(), 1):
            y = floor - step * row
            yield Trace(name, [median], [y], "interval", [low], [high], styles[name])

    caption = r"The utility $V(\delta)$ of thresholding the true η, which peaks at δ*."
    if results.data["bayes_multiplier"].notnull().any():
        caption += " For a constrained goal it is the Lagrangian."
    if styles:
        caption += (
            " Below it are the median and the central 90% of the chosen thresholds. A "
            "miscalibrated estimate has its best cut elsewhere."
        )
    if len(styles) > STYLES:
        caption += f" Only the first {STYLES} contenders are drawn."
    chart = Chart("utility", caption, "threshold δ", "utility", share_y=False)
    chart = faceted(chart, grouped(settings, *CONTENDER), traces, hue=())
    panels = [replace(panel, floor=np.nanmin(panel.traces[0].y)) for panel in chart.panels]
    yield replace(chart, panels=panels, share_x=all(p.extent("x").max() > 0.9 for p in panels))
