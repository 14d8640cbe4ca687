"""The charts of an outcome's estimates, and of their differences from a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.names import file_name
from karmic_sim.base.text import in_brackets, percent
from karmic_sim.claims.findings import Role
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts.curves import curve, is_a_curve
from karmic_sim.reporting.charts.model import HUES, STYLES, Chart, Trace, faceted
from karmic_sim.reporting.labels import baseline_of, contender_names, grouped
from karmic_sim.results.names import N_LABEL, dimension_name, label, levels, varying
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
    caption = f"The {answer.name}{in_brackets(answer.aim)}, with 95% Monte Carlo limits."
    chart = Chart(file_name(answer.outcome.variable), caption, "", answer.name)
    lines = {} if answer.target is None else {"target": answer.target}
    lines |= {f"{percent(share, 6)} allowed": share for share in np.unique(answer.allowed)}
    yield plotted(chart, answer.labels, answer.frame, lines, answer.about.positive, x, hue)


def vary(answer: Answer) -> Iterator[Chart]:
    """The effect of each varied parameter, at the largest n."""
    cells, caption = answer.labels, f"The {answer.name}, with 95% Monte Carlo limits."
    sizes = np.array([cell["n"] for cell in cells])
    rows = np.flatnonzero(sizes == sizes.max(initial=0))
    cells, chart = [cells[row] for row in rows], Chart("vary", caption, "", answer.name)
    for dim in answer.results.varied:
        if len(levels(cells).get(dim, ())) > 1:
            yield plotted(chart, cells, answer.frame.iloc[rows], {}, answer.about.positive, dim)


def comparison(answer: Answer) -> Iterator[Chart]:
    """Each other contender against the baseline: by ratios if the outcome is positive."""
    if not len(answer.frame):
        return
    labels, baseline = baseline_of(answer)
    frame = answer.results.estimates(answer.cells, against=labels)
    cells = answer.labels_of(answer.results.pairs(answer.cells, labels)[0])
    relation, equal = "less", 0.0
    if answer.about.positive:
        frame[["estimate", "low", "high"]] = frame[["ratio", "ratio_low", "ratio_high"]]
        relation, equal = "over", 1.0
    axis = f"{answer.name} {relation} that of {baseline}"
    caption = f"The {axis}, on the seeds at which both have a value, with 95% limits."
    chart, lines = Chart("comparison", caption, "", axis), {f"equal to {baseline}": equal}
    if cells:
        yield plotted(chart, cells, frame, lines, answer.about.positive, among=answer.labels)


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

    def traces(rows: list[int]) -> Iterator[Trace]:
        at = np.array([places.get(cells[row].get(x), 0) for row in rows], dtype=float)
        at, own = np.sort(at), frame.iloc[rows].iloc[at.argsort()]
        yield from marks(at, own, "measured" if x in numeric else "points")
        ends = at if x in numeric else np.array([-0.3, len(values) - 0.7])
        yield from (Trace.level(name, ends, height) for name, height in lines.items())

    chart = replace(chart, name=f"{chart.name}-by-{file_name(x)}", hollow=INCOMPLETE)
    chart, x_log = replace(chart, x_label=N_LABEL if x == "n" else dimension_name(x)), x == "n"
    if x != "n" and (x not in numeric or len(values) <= 8):
        ticks = {float(at): label(value, x) for value, at in places.items()}
        chart = replace(chart, x_ticks=dict(sorted(ticks.items())))
        x_log = x in numeric and 0 < _WIDE_RANGE * min(values) <= max(values)
    items = grouped(((cell, row) for row, cell in enumerate(cells)), x)
    hues = [(hue,)] if hue else HUES
    return faceted(chart, items, traces, hue=hues, among=among, x_log=x_log, y_log=log)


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
    typical = frame["estimate"].iloc[rows].groupby(np.array(names)[rows], sort=False).median()
    order = typical.sort_values(kind="stable").index.tolist()

    def traces(own: list[int]) -> Iterator[Trace]:
        at = np.array([order.index(names[row]) for row in own])
        yield from marks(at, frame.iloc[own], "interval")
        for name, x in lines.items():
            yield Trace(name, [x, x], [-1.0, len(order)], "predicted")

    differing = [dim for dim in varying(cells) if dim in CONTENDER]
    items = grouped(((cells[row], row) for row in rows), *differing)
    chart = replace(chart, x_label=chart.y_label, y_label="", rows=order, hollow=INCOMPLETE)
    return faceted(replace(chart, wide=len(order) > STYLES), items, traces, hue=(), x_log=log)
