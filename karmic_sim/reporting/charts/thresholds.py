"""The chart of V(δ), with the thresholds that the rules chose."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.view import CellView
from karmic_sim.reporting.answers import contender_names
from karmic_sim.reporting.charts.model import STYLES, Chart, Trace, faceted
from karmic_sim.reporting.charts.rates import labelled_cells
from karmic_sim.results.names import telling
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Labels, Results


def utility(results: Results, curves: xr.DataArray | None) -> Iterator[Chart]:
    if curves is None:
        return
    if "n" in curves.dims:  # The law may change with n, and a panel has one curve.
        results = Results(results.data.sel(n=[max(results.labels("n"))]))
        curves = curves.sel(n=results.labels("n")[0])
    choosers = _choosers(results)
    drawn, sizes = dict(islice(choosers.items(), STYLES)), np.array(results.labels("n"))
    ends = list(dict.fromkeys([sizes.argmin(), sizes.argmax()]))

    def traces(cell: CellView) -> Iterator[Trace]:
        best, top = cell.law.bayes_threshold, cell.law.bayes_utility
        spreads = {}
        for name, position in drawn.items():
            for at in ends:
                chosen = CellView(results, cell.position | position).values("threshold")[at]
                if np.isfinite(chosen).any():
                    spreads[name, at] = np.quantile(chosen[np.isfinite(chosen)], [0.5, 0.05, 0.95])
        # A rare class has a small δ*, which all of [0, 1] would squeeze into a corner.
        delta = curves["delta"].values
        near = delta <= max(
            6 * best, 0.02, *(1.1 * np.clip(spread[2], 0, 1) for spread in spreads.values())
        )
        values = curves.sel({dim: cell.labels[str(dim)] for dim in curves.dims[:-1]}).values[near]
        floor = np.nanmin(values)
        step = (top - floor) * min(0.1, 0.8 / max(len(spreads), 1))
        yield Trace("$V(\\delta)$", delta[near], values, "curve")
        yield Trace("δ*", [best, best], [floor - step * (len(spreads) + 1), top], "predicted")
        for row, ((name, at), (median, low, high)) in enumerate(spreads.items(), 1):
            key, style = f"{name}, $n$ = {sizes.max():,}", list(drawn).index(name)
            y, is_small = floor - step * row, at != ends[-1]
            yield Trace(key, [median], [y], "interval", [low], [high], style, is_small)

    found: dict[tuple[Any, ...], tuple[Labels, CellView]] = {}
    for labels, cell in labelled_cells(results, "excess"):
        others = {dim: at for dim, at in labels.items() if dim not in CONTENDER}
        found.setdefault(tuple(others.items()), (others, cell))
    items = list(found.values())
    caption = r"The utility $V(\delta)$ of thresholding the true η, which peaks at δ*."
    if results.data["bayes_multiplier"].notnull().any():
        caption += " For a constrained goal it is the Lagrangian."
    if drawn:
        smallest = f"$n$ = {sizes.min():,} (hollow) and " if len(ends) > 1 else ""
        caption += (
            " Below it are the median and the central 90% of the chosen thresholds, at "
            f"{smallest}$n$ = {sizes.max():,}. A miscalibrated estimate has its best cut elsewhere."
        )
    if len(choosers) > STYLES:
        caption += f" Only the first {STYLES} contenders are drawn."
    hollow = f"the same at $n$ = {sizes.min():,}"
    chart = Chart("utility", caption, "threshold δ", "utility", [], share_y=False, hollow=hollow)
    chart = faceted(chart, items, traces, hue=(), x_log=False, y_log=False)
    panels = [replace(panel, floor=np.nanmin(panel.traces[0].y)) for panel in chart.panels]
    yield replace(chart, panels=panels, share_x=all(p.extent("x").max() > 0.9 for p in panels))


def _choosers(results: Results) -> dict[str, dict[str, int]]:
    """By name, the position of each contender that chooses a threshold."""
    cells = results.cells("threshold")
    is_oracle = np.array(results.rule_kinds)[cells.positions["threshold_rule"]] == "oracle"
    names = contender_names([telling(results, cell) for cell in cells.labels()])
    rows = np.flatnonzero(cells.replications.has_value.any(axis=-1) & ~is_oracle)
    return {names[row]: {dim: cells.positions[dim][row] for dim in CONTENDER} for row in rows}
