"""The chart of V(δ), with the thresholds that the rules chose."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.view import CellView
from karmic_sim.reporting.charts.excess import at_largest_n, labelled_cells
from karmic_sim.reporting.charts.model import STYLES, Chart, Trace, faceted
from karmic_sim.reporting.outcome import absent
from karmic_sim.reporting.wording import Labels, cell_name, varying
from karmic_sim.results.variables import OWN

_CHOOSER = ("estimator", "threshold_rule")


def utility(results: xr.Dataset, curves: xr.DataArray | None) -> Iterator[Chart]:
    if curves is None:
        return
    if "n" in curves.dims:  # The law may change with n, and a panel has one curve.
        results = at_largest_n(results)[0]
        curves = curves.sel(n=results["n"].item())
    choosers = _choosers(results)
    drawn, sizes = dict(islice(choosers.items(), STYLES)), results["n"].values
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
        near = delta <= max(6 * best, 0.02, *(1.1 * spread[2] for spread in spreads.values()))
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
    for labels, cell in labelled_cells(results):
        others = {dim: at for dim, at in labels.items() if dim not in _CHOOSER}
        found.setdefault(tuple(others.items()), (others, cell))
    items = list(found.values())
    caption = r"The utility $V(\delta)$ of thresholding the true η, which peaks at δ*."
    if drawn:
        smallest = f"$n$ = {sizes.min():,} (hollow) and " if len(ends) > 1 else ""
        caption += (
            " Below it are the median and the central 90% of the chosen thresholds, at "
            f"{smallest}$n$ = {sizes.max():,}. A miscalibrated estimate has its best cut elsewhere."
            + f" Only the first {STYLES} methods are drawn." * (len(choosers) > STYLES)
            + absent(results.isel(n=ends), "threshold")
        )
    hollow = f"the same at $n$ = {sizes.min():,}"
    chart = Chart("utility", caption, "threshold δ", "utility", [], share_y=False, hollow=hollow)
    chart = faceted(chart, items, traces, overlay=False, x_log=False, y_log=False)
    panels = [replace(panel, floor=np.nanmin(panel.traces[0].y)) for panel in chart.panels]
    yield replace(chart, panels=panels, share_x=all(p.extent("x").max() > 0.9 for p in panels))


def _choosers(results: xr.Dataset) -> dict[str, dict[str, int]]:
    """By name, the position of each estimator and rule that chooses a threshold."""
    has_values = results["threshold"].notnull() & (results["rule_kind"] != "oracle")
    has_values = has_values.any([dim for dim in has_values.dims if dim not in _CHOOSER])
    pairs = np.argwhere(has_values.transpose(*_CHOOSER).values).tolist()
    cells = [CellView(results, dict(zip(_CHOOSER, pair, strict=True))) for pair in pairs]
    dims = varying(cell.labels for cell in cells) or ["threshold_rule"]
    return {
        cell_name(cell.labels, ["estimator"] if cell["rule_kind"] == OWN else dims): cell.position
        for cell in cells
    }
