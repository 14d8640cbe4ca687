"""The chart of a search: the outcome at each value tried, the target, and the answer."""

from collections.abc import Iterator

import numpy as np

from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.reporting.charts.outcomes import INCOMPLETE, marks
from karmic_sim.reporting.solutions import Search
from karmic_sim.results.names import N_LABEL
from karmic_sim.results.solution import Solution


def solution(search: Search) -> Chart:
    goal, frame = search.goal, search.results.estimates(search.goal.outcome)
    least = np.fmin.reduce(frame["estimate"].to_numpy(), initial=goal.target)

    def traces(it: Solution) -> Iterator[Trace]:
        at = it.tried.astype(float)
        yield from marks(at, frame.loc[it.cells.index], "measured")
        yield Trace.level("target", at, goal.target)
        if it.has_number:
            yield Trace("", [it.value], [goal.target], "band", *it.limits[:, None])
            yield Trace("answer", np.full(2, it.value), [least, goal.target], "constant")

    caption = (
        f"The {search.what} at each value tried, with 95% Monte Carlo limits. Values far from "
        "the answer have few replications. The grey bar shows the answer's own limits."
    )
    x_label = N_LABEL if goal.along == "n" else search.along
    chart = Chart("solution", caption, x_label, search.what, hollow=INCOMPLETE)
    items = list(zip(search.cells, search.solutions, strict=True))
    x_log = 0 < 4 * goal.listed[0] <= goal.listed[-1]
    y_log = search.results.about(goal.outcome).positive and least > 0
    return faceted(chart, items, traces, x_log=x_log, y_log=y_log)
