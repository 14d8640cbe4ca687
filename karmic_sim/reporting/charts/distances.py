"""The chart of the KS distance against the L1 error, with the two bounds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karmic_sim.claims.paper.counterexample import DENSITY_BOUND
from karmic_sim.claims.view import CellView
from karmic_sim.reporting.charts.model import Chart, Panel, Trace, faceted
from karmic_sim.reporting.charts.rates import labelled_cells
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Results


def ks_against_l1(results: Results) -> Iterator[Chart]:
    if "ks" not in results.variables or "l1" not in results.variables:
        return

    def traces(cell: CellView) -> Iterator[Trace]:
        l1, ks = cell.series("l1").curve().y, Trace.of(cell.series("ks").curve())
        yield replace(ks, x=l1)
        yield from _bounds(l1, ks.y, cell.law.density_bound)

    caption = (
        "The mean KS distance against the mean $L_1$ error, as $n$ grows to the left, with 95% "
        "limits. The linear bound has no known constant, so it is drawn through the first point: "
        "it fails where a curve draws away above it. The square-root bound has nothing fitted, and "
        "is drawn where the density of η has a known bound $M$."
    )
    chart = Chart("ks", caption, "$L_1$ error", "KS distance", [])
    items = labelled_cells(results, "ks") if len(results.labels("n")) > 1 else []
    chart = faceted(chart, items, traces, hue=(("alpha",), CONTENDER))
    for claim in ("ks_bound", "ks_sqrt_bound"):
        if f"{claim}__ks" in results.data:
            l1, ks = (results.data[f"{claim}__{name}"].values for name in ("l1", "ks"))
            bump = Trace("counterexample", l1, ks), *_bounds(l1, ks, DENSITY_BOUND)
            panels = [replace(panel, title=panel.title or "simulated") for panel in chart.panels]
            panels.insert(0, Panel("counterexample, as ε shrinks", list(bump)))
            columns = 2 if len(panels) == 4 else 3
            chart = replace(chart, panels=panels, columns=columns, share_x=False, share_y=False)
            break
    yield chart


def _bounds(l1: np.ndarray, ks: np.ndarray, density_bound: float) -> Iterator[Trace]:
    for first in np.flatnonzero(np.isfinite(l1 * ks))[:1]:
        yield Trace("linear bound", l1, l1 * ks[first] / l1[first], "predicted")
    if np.isfinite(density_bound):
        yield Trace(
            r"square-root bound $\sqrt{2 M L_1}$", l1, np.sqrt(2 * density_bound * l1), "bound"
        )
