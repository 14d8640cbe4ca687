"""The charts of how an outcome changes with n, which need no claim."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper.rates import PlugInRate, Rate, TwoStepRate
from karmic_sim.claims.statements import Answer
from karmic_sim.claims.view import CellView, cells, rule_positions
from karmic_sim.reporting.charts.claims import traces_of, with_guides_explained
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.results.names import N_LABEL, telling
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.variables import OWN
from karmic_sim.results.view import Labels, Results

_THEORY = {
    (Outcome("excess"), "oracle"): PlugInRate(),
    (Outcome("excess"), "bisection"): TwoStepRate(),
}
"""The paper's rates, by the outcome and the kind of rule."""


def labelled_cells(results: Results, outcome: Outcome | str) -> list[tuple[Labels, CellView]]:
    return [(telling(results, cell.labels), cell) for cell in cells(results, outcome)]


def fitted_rates(answer: Answer) -> list[Finding]:
    """The slope of each cell."""
    items = labelled_cells(answer.results, answer.outcome)
    return [replace(_fitted(cell, answer.outcome), cell=labels) for labels, cell in items]


def _fitted(cell: CellView, outcome: Outcome) -> Finding:
    """A cell's slope, with the paper's prediction if there is one."""
    rate = _THEORY.get((outcome, cell.rule_kind), Rate())
    return replace(rate.judge_series(cell, cell.series(outcome)), claim="", unmet=())


def rates(answer: Answer) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        return traces_of(_fitted(cell, answer.outcome))

    caption = f"The {answer.name}, with 95% Monte Carlo limits."
    if answer.frame["n_failed"].any():
        caption += " Replications that have no value are left out."
    chart = Chart("rates", caption, N_LABEL, answer.name)
    items = labelled_cells(answer.results, answer.outcome)
    yield with_guides_explained(faceted(chart, items, traces, x_log=True, y_log=True))


def local_slopes(answer: Answer) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        series = cell.series(answer.outcome)
        steps = np.diff(np.log(series.sizes))
        middles = np.sqrt(series.sizes[1:] * series.sizes[:-1])
        slopes = np.diff(series.logs) / steps
        quantile = special.stdtrit(np.minimum(series.kept[1:], series.kept[:-1]) - 1.0, 0.975)
        margin = quantile * np.sqrt(series.variances[1:] + series.variances[:-1]) / steps
        yield Trace("measured", middles, slopes, low=slopes - margin, high=slopes + margin)
        exponent, _ = _THEORY.get((answer.outcome, cell.rule_kind), Rate()).bound(cell)
        yield Trace("predicted exponent", middles, np.full(len(middles), exponent), "predicted")

    if len(answer.results.labels("n")) > 2:
        caption = f"The slope of the {answer.name} between neighbouring sizes, with 95% limits."
        chart = Chart("local_slopes", caption, N_LABEL, "local slope")
        yield faceted(chart, labelled_cells(answer.results, answer.outcome), traces, x_log=True)


def decomposition(results: Results) -> Iterator[Chart]:
    if not (oracles := rule_positions(results, "oracle")):
        return

    def traces(cell: CellView) -> Iterator[Trace]:
        rest = cell.with_rule(oracles[0]).series("excess", over=cell).curve()
        share = np.where(rest.y > 0, 1 - rest.y, np.nan)
        yield Trace("simulated", rest.x, share, low=1 - rest.high, high=1 - rest.low)
        yield Trace.level("no cost", rest.x, 0)

    caption = (
        "The share of the mean excess that comes from choosing the threshold, with 95% limits. The "
        "rest is the excess of the same estimate at δ*. Below 0, the chosen threshold makes up for "
        "an error of the estimate."
    )
    chart = Chart("decomposition", caption, N_LABEL, "threshold's share of the excess")
    every = labelled_cells(results, "excess")
    items = [(labels, cell) for labels, cell in every if cell.rule_kind not in ("oracle", OWN)]
    yield faceted(chart, items, traces, x_log=True)
