"""The chart of V(δ), with the thresholds that the rules chose."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.view import CellView
from karmic_sim.reporting.charts.excess import at_largest_n, labelled_cells
from karmic_sim.reporting.charts.model import STYLES, Chart, Trace, faceted
from karmic_sim.reporting.outcome import absent
from karmic_sim.reporting.wording import Labels, label


def utility(results: xr.Dataset, curves: xr.DataArray | None) -> Iterator[Chart]:
    if curves is None:
        return
    if "n" in curves.dims:  # The law may change with n, and a panel has one curve.
        results = at_largest_n(results)[0]
        curves = curves.sel(n=results["n"].item())
    kinds = np.atleast_1d(results["rule_kind"].values)
    rules = np.flatnonzero(kinds != "oracle").tolist()[:STYLES]
    sizes = results["n"].values
    ends = list(dict.fromkeys([sizes.argmin(), sizes.argmax()]))

    def traces(cell: CellView) -> Iterator[Trace]:
        best, top = cell.law.bayes_threshold, cell.law.bayes_utility
        spreads = {}
        for rule in rules:
            for at in ends:
                chosen = cell.with_rule(rule).values("threshold")[at]
                if np.isfinite(chosen).any():
                    spreads[rule, at] = np.quantile(chosen[np.isfinite(chosen)], [0.5, 0.05, 0.95])
        # A rare class has a small δ*, which all of [0, 1] would squeeze into a corner.
        delta = curves["delta"].values
        near = delta <= max(6 * best, 0.02, *(1.1 * spread[2] for spread in spreads.values()))
        values = curves.sel({dim: cell.labels[str(dim)] for dim in curves.dims[:-1]}).values[near]
        floor = np.nanmin(values)
        step = (top - floor) * min(0.1, 0.8 / max(len(spreads), 1))
        yield Trace("$V(\\delta)$", delta[near], values, "curve")
        yield Trace("δ*", [best, best], [floor - step * (len(spreads) + 1), top], "predicted")
        for row, ((rule, at), (median, low, high)) in enumerate(spreads.items(), 1):
            name, y = label(cell.with_rule(rule).labels["threshold_rule"]), floor - step * row
            small = at != ends[-1]
            yield Trace(name, [median], [y], "interval", [low], [high], rules.index(rule), small)

    found: dict[tuple[Any, ...], tuple[Labels, CellView]] = {}
    for labels, cell in labelled_cells(results):
        others = {dim: at for dim, at in labels.items() if dim != "threshold_rule"}
        found.setdefault(tuple(others.items()), (others, cell))
    items = list(found.values())
    caption = r"The utility $V(\delta)$ of thresholding the true η, and its maximum δ*."
    if rules:
        smallest = f"$n$ = {sizes.min():,} (hollow) and " if len(ends) > 1 else ""
        caption += (
            " Below it are the median and the central 90% of the chosen thresholds, at "
            f"{smallest}$n$ = {sizes.max():,}. A miscalibrated estimate has its best cut elsewhere."
            + f" Only the first {STYLES} rules are drawn." * int((kinds != "oracle").sum() > STYLES)
            + absent(results.isel(n=ends, threshold_rule=rules), "threshold")
        )
    chart = Chart("utility", caption, "threshold δ", "utility", [], share_y=False)
    chart = faceted(chart, items, traces, overlay=False, x_log=False, y_log=False)
    panels = [replace(panel, floor=np.nanmin(panel.traces[0].y)) for panel in chart.panels]
    yield replace(chart, panels=panels, share_x=all(p.extent("x").max() > 0.9 for p in panels))
