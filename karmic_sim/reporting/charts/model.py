"""A figure before it is drawn, and the faceting of cells into its panels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from karmic_sim.claims.findings import Curve
from karmic_sim.reporting.markup import from_tex
from karmic_sim.reporting.wording import Labels, cell_name, counted, levels, setting

STYLES = 6
MAX_PANELS = 36
N_LABEL = "sample size $n$"

Item = TypeVar("Item")
Role = Literal[
    "measured", "points", "curve", "interval", "band", "mark", "predicted", "constant", "bound"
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

    @classmethod
    def of(cls, curve: Curve) -> "Trace":
        return cls(from_tex(curve.label), curve.x, curve.y, curve.role, curve.low, curve.high)


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Trace]
    x_log: bool = True
    y_log: bool = True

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


def faceted(
    chart: Chart,
    items: Sequence[tuple[Labels, Item]],
    traces: Callable[[Item], Iterable[Trace]],
    *,
    hue: Sequence[str] = ("threshold_rule", "alpha", "estimator"),
    overlay: bool = True,
    x_log: bool = True,
    y_log: bool = True,
) -> Chart:
    """The chart with its panels. One dimension is overlaid in colour, and the others facet.

    `hue` is the order of preference for that dimension. Only what is shown is computed.
    """
    found = {dim: at for dim, at in levels(cell for cell, _ in items).items() if len(at) > 1}
    candidates = [dim for dim in (*hue, *found) if 1 < len(found.get(dim, ())) <= STYLES]
    coloured = (
        min(candidates, key=lambda dim: len(found[dim]) < 3) if overlay and candidates else ""
    )
    facets = [dim for dim in found if dim != coloured]
    if len(facets) > 1:
        across = min(reversed(facets), key=lambda dim: len(found[dim]) not in (3, 4))
        facets = [*(dim for dim in facets if dim != across), across]
    groups: dict[tuple[int, ...], dict[Any, tuple[Labels, Item]]] = {}
    for cell, item in items:
        key = tuple(found[dim].index(cell[dim]) if dim in cell else -1 for dim in facets)
        groups.setdefault(key, {}).setdefault(cell.get(coloured), (cell, item))

    panels: list[Panel] = []
    empty = 0
    for key in sorted(groups):
        if len(panels) == MAX_PANELS:
            break
        drawn = []
        for value, (_, item) in groups[key].items():
            for trace in traces(item):
                if value is not None:
                    own = setting(coloured, value) if trace.role == "measured" else trace.label
                    trace = replace(trace, label=own, style=found[coloured].index(value))
                elif trace.role == "measured" and trace.style is None:
                    trace = replace(trace, style=0)
                drawn.append(trace)
        panel = Panel(cell_name(next(iter(groups[key].values()))[0], facets), drawn, x_log, y_log)
        empty += panel.is_empty
        panels += [] if panel.is_empty else [panel]
    note = f" Left out for having nothing to draw: {counted(empty, 'panel')}." if empty else ""
    columns = len(found[facets[-1]]) if facets else 1
    if columns not in (3, 4):
        columns = 4 if len(panels) % 4 == 0 and len(panels) > 4 else 2 if len(panels) == 4 else 3
    unshown = len(groups) - len(panels) - empty
    return replace(
        chart, caption=chart.caption + note, panels=panels, columns=columns, unshown=unshown
    )
