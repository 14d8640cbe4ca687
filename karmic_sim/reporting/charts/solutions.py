"""The chart of a search: the outcome at each value tried, the target, and the answer."""

from collections.abc import Iterator

import numpy as np

from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.reporting.charts.outcomes import INCOMPLETE, marks
from karmic_sim.reporting.solutions import Solved
from karmic_sim.results.names import N_LABEL
from karmic_sim.results.solution import Solution


def solution(solved: Solved) -> Chart:
    search, frame = solved.search, solved.results.estimates(solved.search.outcome)
    least = np.fmin.reduce(frame["estimate"].to_numpy(), initial=search.target)

    def traces(it: Solution) -> Iterator[Trace]:
        at = it.tried.astype(float)
        yield from marks(at, frame.loc[it.cells.index], "measured")
        yield Trace.level("target", at, search.target)
        if it.has_number:
            yield Trace("", [it.value], [search.target], "band", *it.limits[:, None])
            yield Trace("answer", np.full(2, it.value), [least, search.target], "constant")

    caption = (
        f"The {solved.what} at each value tried, with 95% Monte Carlo limits. Values far from "
        "the answer have few replications. The grey bar shows the answer's own limits."
    )
    x_label = N_LABEL if search.along == "n" else solved.along
    chart = Chart("solution", caption, x_label, solved.what, hollow=INCOMPLETE)
    items = list(zip(solved.cells, solved.solutions, strict=True))
    x_log = 0 < 4 * search.listed[0] <= search.listed[-1]
    y_log = solved.results.about(search.outcome).positive and least > 0
    return faceted(chart, items, traces, x_log=x_log, y_log=y_log)
