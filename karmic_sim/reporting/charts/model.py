"""A figure before it is drawn, and the faceting of cells into its panels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from karmic_sim.base.text import counted
from karmic_sim.claims.findings import Curve, Found
from karmic_sim.reporting.labels import Member
from karmic_sim.reporting.markup import to_plain
from karmic_sim.results.names import cell_name, levels, throughout, varying
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Labels

STYLES = 6
MAX_PANELS = 36
HUES = (CONTENDER, ("threshold_rule",), ("estimator",), ("alpha",))
_POINT = ("role", "x", "y", "low", "high")
_DATA = get_args(Found)


@dataclass(frozen=True)
class Trace(Curve):
    """A curve with its look."""

    style: int | None = None
    """Which of the colours and markers; None is black."""
    hollow: bool = False
    bare: bool = False
    """Whether it has no markers."""
    slopes: Sequence[float] = ()
    """To print in its colour: the fitted one, and then any that is predicted."""
    verdict: str = ""
    cell: Labels = field(default_factory=dict)


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Trace]
    x_log: bool = False
    y_log: bool = False
    floor: float | None = None
    """Below it, y only places things, and has no ticks."""
    labels: Labels = field(default_factory=dict)
    """The labels that tell it from the chart's other panels."""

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
    def shows_a_violation(self) -> bool:
        """Whether it has one inside the assumptions."""
        return any(trace.verdict == "violated" and not trace.hollow for trace in self.traces)

    @property
    def is_empty(self) -> bool:
        shown = replace(self, traces=[it for it in self.traces if it.role in _DATA])
        return not (shown.extent("x").size and shown.extent("y").size)


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    x_label: str
    y_label: str
    panels: list[Panel] = field(default_factory=list)
    columns: int = 3
    share_x: bool = True
    share_y: bool = True
    x_ticks: dict[float, str] = field(default_factory=dict)
    rows: Sequence[str] = ()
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

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each point that it draws, with its labels and any limits."""
        rows = [
            {f"{dim}_parameter" if dim in _POINT else dim: at for dim, at in trace.cell.items()}
            | dict(zip(_POINT, (trace.role, *point), strict=False))
            for trace in self.traces
            for point in zip(
                *(it for it in (trace.x, trace.y, trace.low, trace.high) if it is not None),
                strict=True,
            )
        ]
        frame = pd.DataFrame(rows)
        if "case" in frame:
            frame["case"] = frame["case"].map(to_plain)
        return frame.reindex(columns=[*(name for name in frame if name not in _POINT), *_POINT])


def faceted(
    chart: Chart,
    items: Sequence[tuple[Labels, Member]],
    traces: Callable[[Member], Iterable[Trace]],
    *,
    hue: Sequence[tuple[str, ...]] = HUES,
    among: Sequence[Labels] = (),
    x_log: bool = False,
    y_log: bool = False,
) -> Chart:
    """The chart with its panels. Some dimensions are overlaid in colour, and the others facet.

    `hue` lists the choices for the colour, the first preferred; if it is empty nothing is overlaid.
    Where the items are only some `among` a study's cells, each keeps the colour that it has there.
    Only what is shown is computed.
    """
    cells = [cell for cell, _ in items]
    found, differing = levels(cells), varying(cells)
    coloured = _coloured(cells, [*hue, *((dim,) for dim in differing if hue and dim != "case")])
    facets = [dim for dim in differing if dim not in coloured]
    across = [dim for dim in facets if len(found[dim]) in (3, 4)][-1:]
    facets = [dim for dim in facets if dim not in across] + across
    names = list(dict.fromkeys(cell_name(cell, coloured) for cell in (*among, *cells)))
    if len(names) > STYLES:
        names = list(dict.fromkeys(cell_name(cell, coloured) for cell in cells))
    groups: dict[tuple[int, ...], list[tuple[Labels, Member]]] = {}
    for cell, item in items:
        key = tuple(found[dim].index(cell[dim]) if dim in cell else -1 for dim in facets)
        groups.setdefault(key, []).append((cell, item))

    # A study's name is left out of the titles where the rest tells the panels apart.
    titled = [dim for dim in facets if dim != "study"]
    if len({tuple(map(cell.get, titled)) for cell in cells}) < len(groups):
        titled = facets

    panels: list[Panel] = []
    empty = hidden = 0
    for key in sorted(groups)[:MAX_PANELS]:
        drawn = []
        for cell, item in groups[key]:
            series = [replace(trace, cell=cell) for trace in traces(item)]
            if Panel("", series, x_log, y_log).is_empty:
                empty += 1
                continue
            hidden += sum(_off_the_axes(trace, x_log, y_log) for trace in series)
            name = cell_name(cell, coloured)
            drawn += [_in_colour(trace, name, names.index(name)) for trace in series]
        if drawn:
            labels = {dim: cell[dim] for dim in facets if dim in cell}
            title = cell_name(labels, titled)
            panels.append(Panel(title, _with_guides_joined(drawn), x_log, y_log, labels=labels))

    caption = chart.caption + throughout(cells)
    if hidden:
        caption += f" Not shown, as a log axis has no place for them: {counted(hidden, 'point')}."
    if empty:
        caption += f" Left out for having nothing to draw: {counted(empty, 'series', 'series')}."
    columns = len(found[across[0]]) if across else columns_for(len(panels))
    unshown = max(len(groups) - MAX_PANELS, 0)
    return replace(chart, caption=caption, panels=panels, columns=columns, unshown=unshown)


def first_panels(chart: Chart, most: int) -> Chart:
    """At most so many, those with a violation first. The caption counts the rest."""
    if not (unshown := chart.unshown + len(chart.panels[most:])):
        return chart
    panels = sorted(chart.panels, key=lambda panel: not panel.shows_a_violation)
    note = f" Not shown: {counted(unshown, 'more panel')}, which km.plot draws from a selection."
    return replace(chart, caption=chart.caption + note, panels=panels[:most], columns=3, unshown=0)


def columns_for(count: int) -> int:
    return 2 if count == 4 else 4 if count % 4 == 0 else 3


def _coloured(cells: list[Labels], choices: list[tuple[str, ...]]) -> list[str]:
    """The first choice of dimensions that needs several colours, and no more than there are."""
    differing = varying(cells)
    for choice in choices:
        dims = [dim for dim in choice if dim in differing]
        if any("threshold_rule" not in cell for cell in cells) and "threshold_rule" in dims:
            dims = list(CONTENDER)  # A method has no rule to be called by.
        if 1 < len({cell_name(cell, dims) for cell in cells}) <= STYLES:
            return dims
    return []


def _in_colour(trace: Trace, name: str, style: int) -> Trace:
    is_found = trace.role in ("measured", "points")
    if name:
        return replace(trace, label=name if is_found else trace.label, style=style)
    return replace(trace, style=0) if is_found and trace.style is None else trace


def _off_the_axes(trace: Trace, x_log: bool, y_log: bool) -> int:
    x, y = np.asarray(trace.x, float), np.asarray(trace.y, float)
    return int(((x_log & (x <= 0)) | (y_log & (y <= 0))).sum()) if trace.role in _DATA else 0


def _with_guides_joined(traces: list[Trace]) -> list[Trace]:
    """A guide that several series share is one black line, since dashes on dashes blur."""
    kept = []
    spans: dict[tuple[str, float], list[float]] = {}
    guides: dict[tuple[Any, ...], list[Trace]] = {}
    for trace in traces:
        if trace.role == "bound" and len(set(trace.y)) == 1:
            spans.setdefault((trace.label, trace.y[0]), []).extend(trace.x)
        elif trace.role in ("bound", "predicted"):
            guides.setdefault((trace.label, *trace.x, *trace.y), []).append(trace)
        else:
            kept.append(trace)
    kept += [replace(one, style=None) if more else one for one, *more in guides.values()]
    return kept + [Trace(name, [min(x), max(x)], [y, y], "bound") for (name, y), x in spans.items()]
