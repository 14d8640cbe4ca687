"""The charts of an outcome's estimates, and of their differences from a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.names import file_name
from karmic_sim.base.text import in_brackets, percent
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import (
    aim_of,
    baseline_of,
    contender_names,
    labels_of,
    name_of,
    settings_of,
)
from karmic_sim.reporting.charts.curves import curve, is_a_curve
from karmic_sim.reporting.charts.model import STYLES, Chart, Role, Trace, faceted
from karmic_sim.results.names import N_LABEL, dimension_name, label, levels
from karmic_sim.results.replications import MOST_MISSING
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Labels

INCOMPLETE = f"over {MOST_MISSING:.0%} of the replications have no value"
_MOST_LISTED = 48
_WIDE_RANGE = 8
"""A varied parameter whose ends differ by this factor gets a log axis."""


def against(answer: Answer, x: str | None = None, hue: str | None = None) -> Iterator[Chart]:
    """The estimates along `x`, with `hue` in colour and the other dimensions in panels."""
    for dim in filter(None, (x, hue)):
        if dim not in answer.cells.positions:
            raise unknown(f"dimension of {answer.outcome.variable}:", dim, answer.cells.positions)
    if hue is not None and (hue == x or len(answer.results.labels(hue)) > STYLES):
        raise SpecificationError(f"hue must differ from x, and have at most {STYLES} labels.")
    if is_a_curve(answer) and x is None and hue is None:
        yield from curve(answer)
        return
    caption = f"The {name_of(answer)}{in_brackets(aim_of(answer))}, with 95% Monte Carlo limits."
    chart = Chart(file_name(answer.outcome.variable), caption, "", name_of(answer), [])
    target = answer.about.target
    lines = {"target": target} if isinstance(target, float) else {}
    lines |= {f"{percent(share, 6)} allowed": share for share in np.unique(answer.allowed)}
    yield plotted(chart, labels_of(answer), answer.frame, lines, answer.about.positive, x, hue)


def vary(answer: Answer) -> Iterator[Chart]:
    """The effect of each varied parameter, at the largest n."""
    cells, caption = labels_of(answer), f"The {name_of(answer)}, with 95% Monte Carlo limits."
    sizes = np.array([cell["n"] for cell in cells])
    rows = np.flatnonzero(sizes == sizes.max(initial=0))
    cells, chart = [cells[row] for row in rows], Chart("vary", caption, "", name_of(answer), [])
    for dim in answer.results.varied:
        if len(levels(cells).get(dim, ())) > 1:
            yield plotted(chart, cells, answer.frame.iloc[rows], {}, answer.about.positive, dim)


def comparison(answer: Answer) -> Iterator[Chart]:
    """Each other contender against the baseline: by ratios if the outcome is positive."""
    if not len(answer.frame):
        return
    labels, baseline = baseline_of(answer)
    frame = answer.results.estimates(answer.cells, against=labels)
    cells = labels_of(answer, answer.results.pairs(answer.cells, labels)[0])
    relation, equal = "less", 0.0
    if answer.about.positive:
        frame = frame.assign(
            estimate=frame["ratio"], low=frame["ratio_low"], high=frame["ratio_high"]
        )
        relation, equal = "over", 1.0
    axis = f"{name_of(answer)} {relation} that of {baseline}"
    caption = f"The {axis}, on the seeds at which both have a value, with 95% limits."
    chart, lines = Chart("comparison", caption, "", axis, []), {f"equal to {baseline}": equal}
    if cells:
        yield plotted(chart, cells, frame, lines, answer.about.positive, among=labels_of(answer))


def plotted(
    chart: Chart,
    cells: list[Labels],
    frame: pd.DataFrame,
    lines: dict[str, float],
    log: bool,
    x: str | None = None,
    hue: str | None = None,
    among: Sequence[Labels] = (),
) -> Chart:
    """Estimates with their limits, and level `lines`. The frame has a row for each cell.

    By default `x` is the numeric dimension with the most values. If there is none, or if there are
    more contenders than colours, the contenders are listed down the side.
    """
    found, names = levels(cells), contender_names(cells)
    numeric = {d: at for d, at in found.items() if not any(isinstance(it, str) for it in at)}
    if x is None:
        spans = {d: len(at) for d, at in numeric.items() if len(at) > 1 and d != hue}
        x = max(spans, key=lambda dim: (spans[dim], dim == "n"), default=None)
        if (x is None or STYLES < len({*names}) <= _MOST_LISTED) and hue is None:
            return _listed(chart, cells, names, frame, lines, log)
        x = x or "n"
    values = found.get(x, [None])
    places = dict(zip(values, values if x in numeric else range(len(values)), strict=True))
    series: dict[tuple[Any, ...], list[int]] = {}
    for row, cell in sorted(enumerate(cells), key=lambda it: places.get(it[1].get(x), 0)):
        series.setdefault(tuple(item for item in cell.items() if item[0] != x), []).append(row)

    def traces(rows: list[int]) -> Iterator[Trace]:
        at = np.array([places.get(cells[row].get(x), 0) for row in rows], dtype=float)
        yield from marks(at, frame.iloc[rows], "measured" if x in numeric else "points")
        ends = at if x in numeric else np.array([-0.3, len(values) - 0.7])
        yield from (Trace(name, ends, np.full(len(ends), y), "bound") for name, y in lines.items())

    is_wide = x in numeric and 0 < (1 if x == "n" else _WIDE_RANGE) * min(values) <= max(values)
    has_ticks = x != "n" and (x not in numeric or len(values) <= 8)
    chart = replace(
        chart,
        name=f"{chart.name}-by-{file_name(x)}",
        x_label=N_LABEL if x == "n" else dimension_name(x),
        x_ticks={float(at): label(it, x) for it, at in sorted(places.items(), key=lambda it: it[1])}
        if has_ticks
        else {},
        hollow=INCOMPLETE,
    )
    items = [(dict(key), rows) for key, rows in sorted(series.items(), key=lambda it: min(it[1]))]
    hues = {"hue": [(hue,)]} if hue else {}
    x_log = is_wide and (has_ticks or x == "n")
    return faceted(chart, items, traces, among=among, x_log=x_log, y_log=log, **hues)


def marks(at: np.ndarray, frame: pd.DataFrame, role: Role) -> Iterator[Trace]:
    """The estimates that lack many replications are hollow, and are not joined to the rest."""
    value, low, high = frame[["estimate", "low", "high"]].to_numpy(dtype=float).T
    lacks = (frame["n_failed"] > MOST_MISSING * (frame["n_used"] + frame["n_failed"])).to_numpy()
    for kept, hollow in ((~lacks, False), (lacks, True)):
        if not kept.any():
            continue
        x, y = (value[kept], at[kept]) if role == "interval" else (at[kept], value[kept])
        own: Role = "points" if hollow and role == "measured" else role
        yield Trace("", x, y, own, low[kept], high[kept], 0, hollow)


def _listed(
    chart: Chart,
    cells: list[Labels],
    names: list[str],
    frame: pd.DataFrame,
    lines: dict[str, float],
    log: bool,
) -> Chart:
    """A row for each contender, in the order of its estimates, at the largest n."""
    largest = max((cell.get("n", 0) for cell in cells), default=0)
    rows = [row for row, cell in enumerate(cells) if cell.get("n", 0) == largest]
    typical = (
        frame["estimate"].iloc[rows].groupby([names[row] for row in rows], sort=False).median()
    )
    order = typical.sort_values(kind="stable").index.tolist()
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, setting in zip(rows, settings_of([cells[row] for row in rows]), strict=True):
        groups.setdefault(tuple(setting.items()), []).append(row)

    def traces(own: list[int]) -> Iterator[Trace]:
        yield from marks(
            np.array([order.index(names[row]) for row in own]), frame.iloc[own], "interval"
        )
        yield from (
            Trace(name, [x, x], [-1.0, len(order)], "predicted") for name, x in lines.items()
        )

    shared = {d: at[0] for d, at in levels(cells).items() if d in CONTENDER and len(at) == 1}
    items = [(shared | dict(key), own) for key, own in groups.items()]
    chart = replace(chart, x_label=chart.y_label, y_label="", rows=tuple(order), hollow=INCOMPLETE)
    return faceted(
        replace(chart, wide=len(order) > STYLES), items, traces, hue=(), x_log=log, y_log=False
    )
