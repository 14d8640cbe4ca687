"""The charts of the excess, which need no claim."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper.rates import PlugInRate, Rate, TwoStepRate
from karmic_sim.claims.view import CellView, cells, rule_positions
from karmic_sim.reporting.charts.claims import (
    ASYMPTOTE,
    GUIDES,
    log_factor,
    traces_of,
    with_log_in_legend,
)
from karmic_sim.reporting.charts.model import N_LABEL, STYLES, Chart, Trace, faceted
from karmic_sim.reporting.estimates import without_own_rule
from karmic_sim.reporting.outcome import absent
from karmic_sim.reporting.wording import Labels, label
from karmic_sim.results.summaries import means
from karmic_sim.results.variables import OWN

_MOST_LISTED = 48
_THEORY = {"oracle": PlugInRate(), "bisection": TwoStepRate()}


@dataclass(frozen=True, kw_only=True)
class _ExcessRate(Rate):
    """The rate of one cell, with the paper's prediction if there is one for its rule."""

    id = "excess"
    cell: CellView

    def cells(self, results: xr.Dataset) -> Iterator[CellView]:
        yield self.cell

    def bound(self, cell: CellView) -> tuple[float, float]:
        theory = _THEORY.get(cell["rule_kind"])
        return theory.bound(cell) if theory else (math.nan, 0.0)

    def constant(self, cell: CellView) -> float:
        return _THEORY["oracle"].constant(cell)


def excess_rate(cell: CellView) -> Finding:
    return next(_ExcessRate(cell=cell).judge(cell.results))


def labelled_cells(results: xr.Dataset, name: str = "excess") -> list[tuple[Labels, CellView]]:
    found = list(cells(results, name))
    return list(zip(without_own_rule([cell.labels for cell in found]), found, strict=True))


def at_largest_n(results: xr.Dataset) -> tuple[xr.Dataset, str]:
    sizes = results["n"].values
    return results.isel(n=[sizes.argmax()]), f"$n$ = {sizes.max():,}"


def rates(results: xr.Dataset) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        if results.sizes["n"] > 1 and results.sizes["seed"] > 1:
            return (replace(trace, hollow=False) for trace in traces_of(excess_rate(cell)))
        return iter([Trace.of(cell.series("excess").curve())])

    chart = Chart(
        "rates", "The mean excess, with 95% Monte Carlo limits.", N_LABEL, "mean excess", []
    )
    chart = with_log_in_legend(faceted(chart, labelled_cells(results), traces))
    roles = {trace.role for trace in chart.traces if np.isfinite(trace.y).any()}
    note = GUIDES * ("predicted" in roles)
    note += log_factor(chart.traces)
    note += ASYMPTOTE * ("constant" in roles)
    if hidden := int((means(results)["mean"] <= 0).sum()):
        note += f" Means that are not positive, and so not drawn: {hidden:,}."
    yield replace(chart, caption=chart.caption + note + absent(results))


def local_slopes(results: xr.Dataset) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        series = cell.series("excess")
        steps, middles = (
            np.diff(np.log(series.sizes)),
            np.sqrt(series.sizes[1:] * series.sizes[:-1]),
        )
        slopes = np.diff(series.logs) / steps
        quantile = special.stdtrit(np.minimum(series.kept[1:], series.kept[:-1]) - 1.0, 0.975)
        margin = quantile * np.sqrt(series.variances[1:] + series.variances[:-1]) / steps
        yield Trace("measured", middles, slopes, low=slopes - margin, high=slopes + margin)
        exponent = _ExcessRate(cell=cell).bound(cell)[0]
        yield Trace("predicted exponent", middles, np.full(len(middles), exponent), "predicted")

    if results.sizes["n"] > 2:
        caption = "The slope of the mean excess between neighbouring sizes, with 95% limits."
        chart = Chart("local_slopes", caption + absent(results), N_LABEL, "local slope", [])
        yield faceted(chart, labelled_cells(results), traces, y_log=False)


def distribution(results: xr.Dataset) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        values = cell.values("excess")[0]
        values = np.sort(values[np.isfinite(values)])
        at = np.unique(
            np.linspace(0.02 * len(values), len(values) - 1, min(len(values), 80)).astype(int)
        )
        yield Trace("simulated", values[at], (at + 1) / max(len(values), 1))

    results, size = at_largest_n(results)
    caption = (
        f"The distribution of the excess over seeds, at {size}. A curve leaves out the lowest 2%, "
        f"and what is not positive.{absent(results)}"
    )
    chart = Chart("distribution", caption, "excess", "share of seeds at or below", [])
    if results.sizes["seed"] > 1:
        yield faceted(chart, labelled_cells(results), traces, y_log=False)


def decomposition(results: xr.Dataset) -> Iterator[Chart]:
    oracles = rule_positions(results, "oracle")
    items = [
        item for item in labelled_cells(results) if item[1]["rule_kind"] not in ("oracle", OWN)
    ]
    if not oracles or not items:
        return

    def traces(cell: CellView) -> Iterator[Trace]:
        oracle = cell.with_rule(oracles[0])
        rest = oracle.series("excess", over=cell).curve()
        assert rest.low is not None and rest.high is not None
        yield Trace("simulated", rest.x, 1 - rest.y, low=1 - rest.high, high=1 - rest.low)
        yield Trace("no cost", rest.x, np.zeros(len(rest.x)), "bound")

    caption = (
        "The share of the mean excess that comes from choosing the threshold, with 95% limits. The "
        "rest is the excess of the same estimate at δ*. Below 0, the chosen threshold makes up for "
        f"an error of the estimate.{absent(results)}"
    )
    chart = Chart("decomposition", caption, N_LABEL, "threshold's share of the excess", [])
    yield faceted(chart, items, traces, y_log=False)


def ratios(results: xr.Dataset, dim: str, baseline: int) -> Iterator[Chart]:
    """Each method's mean excess over the baseline's: along n, or for many methods, as a list."""
    name = label(results[dim].values.tolist()[baseline], dim)
    axis, equal = f"excess relative to {name}", f"equal to {name}"

    def ratio(cell: CellView) -> Trace:
        position = cell.position | {dim: baseline}
        base = bases.get(tuple(position.values())) or CellView(cell.results, position)
        return Trace.of(cell.series("excess", over=base).curve())

    def traces(cell: CellView) -> Iterator[Trace]:
        yield ratio(cell)
        yield Trace(equal, np.sort(cell.sizes), np.ones(len(cell.sizes)), "bound")

    is_list, size = STYLES < results.sizes[dim] <= _MOST_LISTED, ""
    if is_list:
        results, size = at_largest_n(results)
    every = labelled_cells(results)
    # These share what they have read of the results, which a new view would read again.
    bases = {tuple(cell.position.values()): cell for _, cell in every}
    items = [item for item in every if item[1].position[dim] != baseline]
    if not items:
        return
    rival = "each method" if results.sizes[dim] > 2 else label(items[0][0][dim], dim)
    caption = (
        f"The mean excess of {rival} over that of {name}, on the same samples"
        f"{f' of {size}' * is_list}, with 95% limits. A ratio below 1 beats {name}."
        f"{absent(results)}"
    )
    if is_list:
        chart = Chart(f"comparison-{dim}", caption, axis, "", [], wide=True)
        yield _listed(chart, [(labels, ratio(cell)) for labels, cell in items], dim, equal)
    else:
        chart = Chart(f"comparison-{dim}", caption, N_LABEL, axis, [])
        yield faceted(chart, items, traces, hue=(dim, "alpha"), among=(cell for cell, _ in every))


def _listed(chart: Chart, items: list[tuple[Labels, Trace]], dim: str, equal: str) -> Chart:
    """A row for each label of `dim`, in the order of its median ratio."""
    ratios = pd.Series([trace.y[0] for _, trace in items], [labels[dim] for labels, _ in items])
    order = ratios.groupby(level=0, sort=False).median().sort_values().index.tolist()
    groups: dict[tuple[Any, ...], list[tuple[float, ...]]] = {}
    for labels, it in items:
        others = tuple(item for item in labels.items() if item[0] != dim)
        point = (it.y[0], order.index(labels[dim]), it.low[0], it.high[0])
        groups.setdefault(others, []).append(point)

    def traces(points: list[tuple[float, ...]]) -> Iterator[Trace]:
        x, y, low, high = np.transpose(points)
        yield Trace("", x, y, "interval", low, high, style=0)
        yield Trace(equal, [1.0, 1.0], [-1.0, len(order)], "predicted")

    panels = [(dict(others), points) for others, points in groups.items()]
    chart = faceted(chart, panels, traces, overlay=False, y_log=False)
    return replace(chart, rows=tuple(label(name, dim) for name in order))
