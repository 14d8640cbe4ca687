"""The charts of single replications: their distribution, and their intervals."""

from collections.abc import Iterator

import numpy as np

from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.results.names import shown
from karmic_sim.results.performance import intervals

_MOST_POINTS = 80
_MOST_INTERVALS = 200


def distribution(answer: Answer) -> Iterator[Chart]:
    cells, name = answer.labels, answer.outcome.variable
    values, largest = answer.results.read_at(answer.cells, name), max(answer.results.labels("n"))

    def traces(row: int) -> Iterator[Trace]:
        own = np.sort(values[row][np.isfinite(values[row])])
        places = np.linspace(0.02 * len(own), len(own) - 1, min(len(own), _MOST_POINTS))
        at = np.unique(places.astype(int))
        yield Trace("simulated", own[at], (at + 1) / max(len(own), 1))

    words = shown("variable", name)
    caption = f"The distribution of the {words} over seeds. A curve leaves out the lowest 2%."
    chart = Chart("distribution", caption, words, "share of seeds at or below")
    items = [(cell, row) for row, cell in enumerate(cells) if cell["n"] == largest]
    if values.shape[-1] > 1:
        yield faceted(chart, items, traces, x_log=answer.results.variables[name].positive)


def zipper(answer: Answer) -> Iterator[Chart]:
    """Each replication's interval, ranked by how nearly it misses the truth."""
    if answer.outcome.truth is None:
        return
    estimates, truths, limits = intervals(answer.results, answer.cells)
    if not limits:
        return
    found = np.array([estimates, truths, *limits])

    def traces(row: int) -> Iterator[Trace]:
        estimate, true, lower, upper = found[:, row, np.isfinite(found[0, row])]
        with np.errstate(all="ignore"):
            reach = np.where(true < estimate, estimate - lower, upper - estimate)
            nearness = np.nan_to_num(np.abs(estimate - true) / reach)
        covers = (lower <= true) & (true <= upper)
        rank = np.empty(len(true))
        rank[np.lexsort([nearness, ~covers])] = np.linspace(0, 100, len(true) + 1)[1:]
        is_drawn = rank.argsort().argsort() % (1 + (len(true) - 1) // _MOST_INTERVALS or 1) == 0
        for style, (name, at) in enumerate({"covers": covers, "misses": ~covers}.items()):
            error, least, most = (np.array([estimate, lower, upper]) - true)[:, at & is_drawn]
            yield Trace(name, error, rank[at & is_drawn], "interval", least, most, style, bare=True)
        yield Trace("truth", [0.0, 0.0], [0.0, 100.0], "predicted")

    caption = (
        f"The intervals for the {shown('variable', answer.outcome.variable)}, less the truth, of "
        f"up to {_MOST_INTERVALS} replications at even ranks. Those that come nearest to missing "
        "it are on top, so the colour changes at the coverage."
    )
    chart = Chart("zipper", caption, "estimate less truth", "centile")
    items = [(cell, row) for row, cell in enumerate(answer.labels)]
    yield faceted(chart, items, traces, hue=())
