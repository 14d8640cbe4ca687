"""The chart of the KS distance against the L1 error, with the two bounds."""

from collections.abc import Iterator

import numpy as np

from karmic_sim.claims.view import CellView
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.reporting.charts.rates import labelled_cells
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Results


def ks_against_l1(results: Results) -> Iterator[Chart]:
    if not results.variables.keys() >= {"ks", "l1"} or len(results.labels("n")) < 2:
        return

    def traces(cell: CellView) -> Iterator[Trace]:
        l1, ks = cell.series("l1").curve().y, cell.series("ks").curve()
        yield Trace("simulated", l1, ks.y, low=ks.low, high=ks.high)
        for first in np.flatnonzero(np.isfinite(l1 * ks.y))[:1]:
            yield Trace("linear bound", l1, l1 * ks.y[first] / l1[first], "predicted")
        if np.isfinite(bound := cell.law.density_bound):
            yield Trace(r"square-root bound $\sqrt{2 M L_1}$", l1, np.sqrt(2 * bound * l1), "bound")

    caption = (
        "The mean KS distance against the mean $L_1$ error, as $n$ grows to the left, with 95% "
        "limits. The linear bound has no known constant, so it is drawn through the first point: "
        "it fails where a curve draws away above it. The square-root bound has nothing fitted, and "
        "is drawn where the density of η has a known bound $M$."
    )
    chart, hue = Chart("ks", caption, "$L_1$ error", "KS distance"), (("alpha",), CONTENDER)
    yield faceted(chart, labelled_cells(results, "ks"), traces, hue=hue, x_log=True, y_log=True)
