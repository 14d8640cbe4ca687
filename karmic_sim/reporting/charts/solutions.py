"""The chart of a search: the outcome at each value tried, the target, and the answer."""

from collections.abc import Iterator

import numpy as np

from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import name_of
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.reporting.charts.outcomes import INCOMPLETE, marks
from karmic_sim.results.names import N_LABEL, dimension_name, telling
from karmic_sim.results.solution import Solution, solutions
from karmic_sim.results.view import Results


def solution(results: Results) -> Iterator[Chart]:
    if (goal := results.goal) is None:
        return
    answer, frame = Answer(results, goal.outcome), results.estimates(goal.outcome)

    def traces(it: Solution) -> Iterator[Trace]:
        at = it.tried.astype(float)
        yield from marks(at, frame.loc[it.cells.index], "measured")
        yield Trace("target", at[[0, -1]], np.full(2, goal.target), "bound")
        if it.has_number:
            low, high = it.limits[:, None]
            yield Trace("", [it.value], [goal.target], "band", low, high)
            yield Trace("answer", np.full(2, it.value), [least, goal.target], "constant")

    least = np.fmin.reduce(frame["estimate"].to_numpy(), initial=goal.target)
    caption = (
        f"The {name_of(answer)} at each value tried, with 95% Monte Carlo limits. Values far from "
        "the answer have few replications. The grey bar shows the answer's own limits."
    )
    x_label = N_LABEL if goal.along == "n" else dimension_name(goal.along)
    chart = Chart("solution", caption, x_label, name_of(answer), [], hollow=INCOMPLETE)
    items = [(telling(results, it.labels), it) for it in solutions(results, goal)]
    is_wide = 0 < 4 * goal.listed[0] <= goal.listed[-1]
    yield faceted(chart, items, traces, x_log=is_wide, y_log=answer.about.positive and least > 0)
