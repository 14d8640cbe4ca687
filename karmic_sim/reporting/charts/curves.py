"""The chart of a curve: its summary with limits, the spread of single fits, and reference lines."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karmic_sim.base.names import file_name
from karmic_sim.claims.findings import Role
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.reporting.labels import grouped
from karmic_sim.results.names import dimension_name
from karmic_sim.results.quantiles import quantile
from karmic_sim.results.replications import MOST_MISSING
from karmic_sim.results.variables import REFERENCES

_SPREAD = (0.05, 0.95)
_ROLES: dict[str, Role] = {"true": "predicted", "all": "bound"}


def is_a_curve(answer: Answer) -> bool:
    """A share of replications, or an error against another curve, is drawn like any outcome."""
    outcome, axes = answer.outcome, answer.about.axes
    return bool(axes) and outcome.within is None and outcome.truth in (None, *axes)


def curve(answer: Answer) -> Iterator[Chart]:
    [axis], results, name = answer.about.axes, answer.results, answer.outcome.variable
    x_label, y_label = dimension_name(axis), answer.name
    if answer.outcome.truth:
        answer = Answer(results, replace(answer.outcome, truth=None))
        x_label, y_label = f"predicted {x_label}", f"true {x_label}"
    at = answer.cells.index.get_level_values(axis).to_numpy(float)
    value, low, high = answer.frame[["estimate", "low", "high"]].to_numpy(float).T
    spread = [quantile(answer.cells.replications.values, level) for level in _SPREAD]
    references = {
        key: results.read_at(answer.cells, f"{name}__{key}")[:, 0]
        for key in REFERENCES
        if f"{name}__{key}" in results.data
    }
    floor = min(np.fmin.reduce(spread[0], initial=0), 0)

    def traces(rows: list[int]) -> Iterator[Trace]:
        yield Trace("", at[rows], value[rows], "measured", low[rows], high[rows], 0)
        for edge in spread:
            yield Trace("90% of single fits", at[rows], edge[rows], "spread")
        if answer.about.diagonal:
            yield Trace(answer.about.diagonal, [0.0, 1.0], [0.0, 1.0], "bound")
        for key, line in references.items():
            shown = [row for row in rows if line[row] >= floor]
            if not np.allclose(line[rows], at[rows], atol=0.01):  # It would hide the diagonal.
                yield Trace(REFERENCES[key], at[shown], line[shown], _ROLES[key])

    caption = (
        f"The {answer.name}, with its 95% Monte Carlo limits as a band. At each point, 90% of "
        "single fits lie between the thin lines."
    )
    if not answer.is_stated.all():
        caption += f" A point is left out if over {MOST_MISSING:.0%} of the fits lack it."
    chart = Chart(file_name(name), caption, x_label, y_label)
    stated = ((answer.labels[row], row) for row in np.flatnonzero(answer.is_stated).tolist())
    yield faceted(chart, grouped(stated, axis), traces)
