"""The charts of any outcome: against one dimension, over all the scenarios, and its intervals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.names import file_name
from karmic_sim.reporting.charts.excess import at_largest_n
from karmic_sim.reporting.charts.model import N_LABEL, STYLES, Chart, Panel, Trace, faceted
from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.outcome import Outcome, absent, outcomes_of
from karmic_sim.reporting.wording import (
    Labels,
    cell_name,
    dimension_name,
    label,
    levels,
    throughout,
    varying,
)
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.performance import estimates
from karmic_sim.results.selection import cell_dimensions
from karmic_sim.results.summaries import summarize
from karmic_sim.results.variables import DIMENSIONS

MOST_SCENARIOS = 400
_OF_A_CONTENDER = ("estimator", "threshold_rule")


def varied_dimensions(results: xr.Dataset) -> list[str]:
    """Those of `vary` that have several values."""
    return [d for d in cell_dimensions(results) if d not in DIMENSIONS and results.sizes[d] > 1]


def against(
    results: xr.Dataset, variable: str | None = None, x: str | None = None, hue: str | None = None
) -> Iterator[Chart]:
    """The mean of a variable along `x`, with `hue` in colour and the other dimensions in panels."""
    outcome = _chosen(results, variable)
    if "threshold_rule" not in (x, hue):
        results = as_contenders(results, outcome.name)
    dims = [str(dim) for dim in results[outcome.name].dims if dim != "seed"]
    preferred = ("n", *varied_dimensions(results), *dims)
    x = x or next((d for d in preferred if d != hue and results.sizes[d] > 1), "n")
    for dim in (x, hue or x):
        if dim not in dims:
            raise unknown(f"dimension of {outcome.name}:", dim, dims)
    if hue is not None and (hue == x or results.sizes[hue] > STYLES):
        raise SpecificationError(f"hue must differ from x, and have at most {STYLES} labels.")

    values = results[x].values
    numeric = values.dtype.kind in "iuf"
    places = dict(zip(values.tolist(), values if numeric else range(len(values)), strict=True))
    summary, cells = _means(results, outcome)
    series: dict[tuple[Any, ...], tuple[Labels, list[int]]] = {}
    for row, cell in enumerate(cells):
        others = {dim: at for dim, at in cell.items() if dim != x}
        series.setdefault(tuple(others.items()), (others, []))[1].append(row)

    def traces(rows: list[int]) -> Iterator[Trace]:
        rows = sorted(rows, key=lambda row: places[cells[row].get(x, values[0])])
        at = np.array([places[cells[row].get(x, values[0])] for row in rows], dtype=float)
        mean, error, used = summary.iloc[rows][["mean", "se", "n_used"]].to_numpy(dtype=float).T
        margin = special.stdtrit(used - 1.0, 0.975) * error
        yield Trace("simulated", at, mean, low=mean - margin, high=mean + margin)
        yield from _target(outcome, at)

    chart = Chart(
        f"{file_name(outcome.name)}-by-{file_name(x)}",
        f"The mean {outcome.words}, with 95% Monte Carlo limits{_aim(outcome)}."
        + absent(results, outcome.name),
        N_LABEL if x == "n" else dimension_name(x),
        f"mean {outcome.words}",
        [],
        x_ticks={}
        if x == "n"
        else dict(sorted((float(at), label(v, x)) for v, at in places.items())),
    )
    yield faceted(
        chart,
        list(series.values()),
        traces,
        hue=(hue,) if hue else ("estimator", "threshold_rule", "alpha"),
        insist=hue is not None or "estimator" in varying(cells),
        x_log=bool(numeric and 0 < (1 if x == "n" else 8) * values.min() <= values.max()),
        y_log=outcome.is_excess,
    )


def vary(results: xr.Dataset, outcome: Outcome) -> Iterator[Chart]:
    """The effect of each varied parameter, at the largest n."""
    results, size = at_largest_n(results)
    for dim in varied_dimensions(results):
        for chart in against(results, outcome.name, dim):
            name = f"vary-{file_name(dim)}" if outcome.is_excess else chart.name
            lead = f"The effect of {dimension_name(dim)} at {size}. "
            yield replace(chart, name=name, caption=lead + chart.caption)


def nested_loop(results: xr.Dataset, variable: str | None = None) -> Iterator[Chart]:
    """Every scenario along one axis, in the order of nested loops (Rücker and Schwarzer, 2014)."""
    outcome = _chosen(results, variable)
    results = as_contenders(results, outcome.name)
    summary, cells = _means(results, outcome)
    found = levels(cells)
    loops = [dim for dim in varying(cells) if dim not in _OF_A_CONTENDER]
    rivals = [dim for dim in varying(cells) if dim in _OF_A_CONTENDER]
    if not loops:
        return
    order = {dim: [v for v in results[dim].values.tolist() if v in found[dim]] for dim in loops}
    keys = [tuple(order[dim].index(cell[dim]) for dim in loops) for cell in cells]
    scenarios = {key: at for at, key in enumerate(sorted(set(keys)))}
    if len(scenarios) > MOST_SCENARIOS:
        raise SpecificationError(
            f"a nested-loop plot takes {MOST_SCENARIOS} scenarios, not {len(scenarios):,}. Select "
            "some labels."
        )
    means: dict[str, np.ndarray] = {}
    for cell, key, mean in zip(cells, keys, summary["mean"], strict=True):
        row = means.setdefault(cell_name(cell, rivals), np.full(len(scenarios), np.nan))
        row[scenarios[key]] = mean

    x = np.repeat(np.arange(len(scenarios) + 1) + 0.5, 2)[1:-1]
    guides = list(_target(outcome, x))
    shown = np.concatenate([summary["mean"], *(guide.y for guide in guides)])
    floor, top = np.nanmin(shown), np.nanmax(shown)
    step = (top - floor or 1.0) * max(0.2, 0.08 * len(loops))
    for depth, dim in enumerate(loops):
        base, level = floor - step * (depth + 1.1), np.array([key[depth] for key in scenarios])
        guides.append(Trace("", x, np.repeat(base + 0.35 * step * level / level.max(), 2), "curve"))
        text = f"{dimension_name(dim)}: {'; '.join(label(value, dim) for value in order[dim])}"
        guides.append(Trace(text, [0.5], [base + 0.42 * step], "note"))
    lines = [
        Trace(name or "simulated", x, np.repeat(row, 2), "curve", style=at % STYLES)
        for at, (name, row) in enumerate(means.items())
    ]
    # Colours repeat past a few contenders, so those go in panels of their own, each with a title.
    groups = (
        [("", lines)]
        if len(lines) <= STYLES
        else [(t.label, [replace(t, label="", style=0)]) for t in lines]
    )
    caption = (
        f"The mean {outcome.words} in every scenario{_aim(outcome)}. The steps below show each "
        f"scenario's settings.{absent(results, outcome.name)}{throughout(cells)}"
    )
    panels = [Panel(title, [*own, *guides], False, False, floor) for title, own in groups]
    name = f"{file_name(outcome.name)}-nested-loop"
    yield Chart(name, caption, "scenario", f"mean {outcome.words}", panels, columns=1, wide=True)


def zipper(
    results: xr.Dataset,
    variable: str | None = None,
    truth: str | float | None = None,
    low: str | None = None,
    high: str | None = None,
) -> Iterator[Chart]:
    """Each replication's interval, ranked by how nearly it misses the truth."""
    if variable is None or truth is None or low is None or high is None:
        return
    outcome = Outcome.of(results, variable)
    table, found = estimates(as_contenders(results, variable), variable, truth, low, high)

    def traces(row: int) -> Iterator[Trace]:
        estimate, true, lower, upper = found[:, row, np.isfinite(found[0, row])]
        with np.errstate(all="ignore"):
            reach = np.where(true < estimate, estimate - lower, upper - estimate)
            nearness = np.nan_to_num(np.abs(estimate - true) / reach)
        covers = (lower <= true) & (true <= upper)
        rank = np.empty(len(true))
        rank[np.lexsort([nearness, ~covers])] = np.linspace(0, 100, len(true) + 1)[1:]
        for style, (name, at) in enumerate({"covers": covers, "misses": ~covers}.items()):
            error, least, most = (values[at] - true[at] for values in (estimate, lower, upper))
            yield Trace(name, error, rank[at], "interval", least, most, style, bare=True)
        yield Trace("truth", [0.0, 0.0], [0.0, 100.0], "predicted")

    caption = (
        f"Each replication's interval for {outcome.words}, less the truth. Those that come nearest "
        "to missing it are on top, so the colour changes at the coverage."
    )
    chart = Chart("zipper", caption, "estimate less truth", "centile", [])
    items = [(cell, row) for row, cell in enumerate(labels_of(table))]
    yield faceted(chart, items, traces, overlay=False, x_log=False, y_log=False)


def _chosen(results: xr.Dataset, variable: str | None) -> Outcome:
    return outcomes_of(results)[0] if variable is None else Outcome.of(results, variable)


def _means(results: xr.Dataset, outcome: Outcome) -> tuple[pd.DataFrame, list[Labels]]:
    """The summary of the cells to which the outcome applies, and their labels."""
    summary = summarize(results, outcome.name)
    summary = summary[summary["n_used"] + summary["n_failed"] > 0]
    spelled = {f"{dim}_parameter": str(dim) for dim in results.dims}
    cells = [{spelled.get(k, k): v for k, v in cell.items()} for cell in labels_of(summary)]
    return summary, cells


def _aim(outcome: Outcome) -> str:
    return f"; {outcome.aim}" if outcome.aim and not outcome.is_excess else ""


def _target(outcome: Outcome, x: np.ndarray) -> Iterator[Trace]:
    if isinstance(target := outcome.goal.target, float):
        yield Trace("target", x, np.full(len(x), target), "bound")
