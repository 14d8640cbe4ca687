"""A figure before it is drawn, and the faceting of cells into its panels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from karmic_sim.claims.findings import Curve
from karmic_sim.reporting.markup import from_tex
from karmic_sim.reporting.wording import (
    Labels,
    cell_name,
    counted,
    levels,
    setting,
    throughout,
)

STYLES = 6
MAX_PANELS = 36
N_LABEL = "sample size $n$"

Member = TypeVar("Member")
Role = Literal[
    "measured",
    "points",
    "curve",
    "interval",
    "band",
    "mark",
    "predicted",
    "constant",
    "bound",
    "note",
]


@dataclass(frozen=True)
class Trace:
    """`low` and `high` limit y, but x for an `interval` or a `band`. Strings are `markup`."""

    label: str
    x: Any
    y: Any
    role: Role = "measured"
    low: Any = None
    high: Any = None
    style: int | None = None
    """Which of the colours and markers; None is black."""
    hollow: bool = False
    bare: bool = False
    """Whether it has no markers."""
    slopes: tuple[float, ...] = ()
    """To print in its colour: the fitted one, and then any that is predicted."""
    verdict: str = ""

    @classmethod
    def of(cls, curve: Curve) -> "Trace":
        return cls(from_tex(curve.label), curve.x, curve.y, curve.role, curve.low, curve.high)


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Trace]
    x_log: bool = True
    y_log: bool = True
    floor: float | None = None
    """Below it, y only places things, and has no ticks."""
    labels: Labels = field(default_factory=dict)
    """Those that tell it from the chart's other panels."""

    def extent(self, axis: str) -> np.ndarray:
        """The values that the axis has to show."""
        found = [np.empty(0)]
        for trace in self.traces:
            values = np.asarray(getattr(trace, axis), float)
            found.append(values)
            if trace.low is not None and (axis == "x") == (trace.role in ("interval", "band")):
                limits = np.array([trace.low, trace.high], float)
                if axis == "y" and self.y_log:  # With few seeds a limit can be decades away.
                    limits = np.clip(limits, values / 5, values * 5)
                found.append(limits.ravel())
        every = np.concatenate(found)
        return every[np.isfinite(every) & ((every > 0) | (not getattr(self, f"{axis}_log")))]

    @property
    def is_empty(self) -> bool:
        data = [t for t in self.traces if t.role in ("measured", "points", "curve", "interval")]
        shown = replace(self, traces=data)
        return not (shown.extent("x").size and shown.extent("y").size)


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel]
    columns: int = 3
    share_x: bool = True
    share_y: bool = True
    x_ticks: dict[float, str] = field(default_factory=dict)
    rows: tuple[str, ...] = ()
    """Names for y = 0, 1, …, from the top, which make the y axis a list."""
    unshown: int = 0
    """The panels past the cap."""
    wide: bool = False
    """Whether even one panel takes both columns of a page."""
    hollow: str = ""
    """What a hollow marker means, for the legend."""

    @property
    def traces(self) -> list[Trace]:
        return [trace for panel in self.panels for trace in panel.traces]


def faceted(
    chart: Chart,
    items: Sequence[tuple[Labels, Member]],
    traces: Callable[[Member], Iterable[Trace]],
    *,
    hue: Sequence[str] = ("threshold_rule", "alpha", "estimator"),
    among: Iterable[Labels] = (),
    insist: bool = False,
    overlay: bool = True,
    x_log: bool = True,
    y_log: bool = True,
) -> Chart:
    """The chart with its panels. One dimension is overlaid in colour, and the others facet.

    `hue` is the order of preference for that dimension, in which two labels yield to three unless
    it should `insist`. Where the items are only some `among`
    a study's cells, each label keeps the colour that it has there. Only what is shown is computed.
    """
    cells = [cell for cell, _ in items]
    found = levels(cells)
    coloured, facets = _arrangement(found, hue if overlay else None, insist)
    order = levels([*among, *cells]).get(coloured, [])
    order = order if len(order) <= STYLES else found[coloured]
    groups: dict[tuple[int, ...], dict[Any, tuple[Labels, Member]]] = {}
    for cell, item in items:
        key = tuple(found[dim].index(cell[dim]) if dim in cell else -1 for dim in facets)
        groups.setdefault(key, {}).setdefault(cell.get(coloured), (cell, item))

    # A study's name is left out of the titles where the rest tells the panels apart.
    titled = [dim for dim in facets if dim != "study"]
    if len({tuple(map(cell.get, titled)) for cell in cells}) < len(groups):
        titled = facets

    panels: list[Panel] = []
    empty = unshown = 0
    for at, key in enumerate(sorted(groups)):
        if len(panels) == MAX_PANELS:
            unshown = len(groups) - at
            break
        drawn = []
        for value, (_, item) in groups[key].items():
            series = list(traces(item))
            if Panel("", series, x_log, y_log).is_empty:
                empty += 1
                continue
            for trace in series:
                if value is not None:
                    own = setting(coloured, value) if trace.role == "measured" else trace.label
                    trace = replace(trace, label=own, style=order.index(value))
                elif trace.role == "measured" and trace.style is None:
                    trace = replace(trace, style=0)
                drawn.append(trace)
        cell = next(iter(groups[key].values()))[0]
        labels = {dim: cell[dim] for dim in facets if dim in cell}
        title = cell_name(labels, titled)
        panel = Panel(title, _with_levels_joined(drawn), x_log, y_log, labels=labels)
        panels += [panel] if drawn else []

    caption = chart.caption + throughout(cells)
    caption += (
        f" Left out for having nothing to draw: {counted(empty, 'series', 'series')}." * bool(empty)
    )
    columns = len(found[facets[-1]]) if facets else 1
    columns = columns if columns in (3, 4) else columns_for(len(panels))
    return replace(chart, caption=caption, panels=panels, columns=columns, unshown=unshown)


def columns_for(count: int) -> int:
    return 2 if count == 4 else 4 if count % 4 == 0 else 3


def _arrangement(
    found: dict[str, list[Any]], hue: Sequence[str] | None, insist: bool
) -> tuple[str, list[str]]:
    """The dimension in colour, and those of the panels, of which the last runs across."""
    sizes = {dim: len(values) for dim, values in found.items() if len(values) > 1}
    preferred = () if hue is None else (*hue, *(dim for dim in sizes if dim != "case"))
    candidates = [dim for dim in preferred if dim in sizes and sizes[dim] <= STYLES]
    coloured = min(candidates, key=lambda dim: sizes[dim] < 3 and not insist, default="")
    facets = [dim for dim in sizes if dim != coloured]
    across = [dim for dim in facets if sizes[dim] in (3, 4)][-1:]
    return coloured, [dim for dim in facets if dim not in across] + across


def _with_levels_joined(traces: list[Trace]) -> list[Trace]:
    """A level bound that several series share is one black line, since dashes on dashes blur."""
    kept = []
    spans: dict[tuple[str, float], list[float]] = {}
    for trace in traces:
        if trace.role == "bound" and len(set(trace.y)) == 1:
            spans.setdefault((trace.label, trace.y[0]), []).extend(trace.x)
        else:
            kept.append(trace)
    return kept + [Trace(name, [min(x), max(x)], [y, y], "bound") for (name, y), x in spans.items()]
