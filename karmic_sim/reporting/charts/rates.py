"""The charts of how an outcome changes with n, which need no claim."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper.rates import PlugInRate, Rate, TwoStepRate
from karmic_sim.claims.statements import Answer
from karmic_sim.claims.view import CellView, cells, rule_positions
from karmic_sim.reporting.answers import name_of
from karmic_sim.reporting.charts.claims import UNJUDGED, traces_of, with_guides_explained
from karmic_sim.reporting.charts.model import Chart, Trace, faceted
from karmic_sim.results.names import N_LABEL, telling
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.variables import OWN
from karmic_sim.results.view import Labels, Results

_THEORY = {"oracle": PlugInRate(), "bisection": TwoStepRate()}
"""The paper's rates of the mean excess, by the kind of rule."""


@dataclass(frozen=True, kw_only=True)
class _CellRate(Rate):
    """The rate of one cell, with the paper's prediction if there is one."""

    id = UNJUDGED
    cell: CellView
    outcome: Outcome

    @property
    def variable(self) -> Outcome:  # type: ignore[override]
        return self.outcome

    def cells(self, results: Results) -> Iterator[CellView]:
        yield self.cell

    def bound(self, cell: CellView) -> tuple[float, float]:
        return self._theory.bound(cell) if self._theory else (math.nan, 0.0)

    def constant(self, cell: CellView) -> float:
        return self._theory.constant(cell) if self._theory else math.nan

    @property
    def _theory(self) -> Rate | None:
        theory = _THEORY.get(self.cell.rule_kind)
        return theory if theory and self.outcome == Outcome(theory.variable) else None


def labelled_cells(results: Results, outcome: Outcome | str) -> list[tuple[Labels, CellView]]:
    return [(telling(results, cell.labels), cell) for cell in cells(results, outcome)]


def fitted_rates(answer: Answer) -> list[Finding]:
    """The slope of each cell."""
    return [
        replace(_fitted(cell, answer.outcome), cell=labels)
        for labels, cell in labelled_cells(answer.results, answer.outcome)
    ]


def _fitted(cell: CellView, outcome: Outcome) -> Finding:
    return replace(next(_CellRate(cell=cell, outcome=outcome).judge(cell.results)), unmet=())


def rates(answer: Answer) -> Iterator[Chart]:
    caption = f"The {name_of(answer)}, with 95% Monte Carlo limits."
    if answer.frame["n_failed"].any():
        caption += " Replications that have no value are left out."
    chart = Chart("rates", caption, N_LABEL, name_of(answer), [])
    items = labelled_cells(answer.results, answer.outcome)
    yield with_guides_explained(
        faceted(chart, items, lambda it: traces_of(_fitted(it, answer.outcome)))
    )


def local_slopes(answer: Answer) -> Iterator[Chart]:
    def traces(cell: CellView) -> Iterator[Trace]:
        series = cell.series(answer.outcome)
        steps, middles = (
            np.diff(np.log(series.sizes)),
            np.sqrt(series.sizes[1:] * series.sizes[:-1]),
        )
        slopes = np.diff(series.logs) / steps
        quantile = special.stdtrit(np.minimum(series.kept[1:], series.kept[:-1]) - 1.0, 0.975)
        margin = quantile * np.sqrt(series.variances[1:] + series.variances[:-1]) / steps
        yield Trace("measured", middles, slopes, low=slopes - margin, high=slopes + margin)
        exponent = _CellRate(cell=cell, outcome=answer.outcome).bound(cell)[0]
        yield Trace("predicted exponent", middles, np.full(len(middles), exponent), "predicted")

    if len(answer.results.labels("n")) > 2:
        caption = f"The slope of the {name_of(answer)} between neighbouring sizes, with 95% limits."
        chart = Chart("local_slopes", caption, N_LABEL, "local slope", [])
        yield faceted(chart, labelled_cells(answer.results, answer.outcome), traces, y_log=False)


def decomposition(results: Results) -> Iterator[Chart]:
    oracles = rule_positions(results, "oracle")
    items = [
        it for it in labelled_cells(results, "excess") if it[1].rule_kind not in ("oracle", OWN)
    ]
    if not oracles or not items:
        return

    def traces(cell: CellView) -> Iterator[Trace]:
        rest = cell.with_rule(oracles[0]).series("excess", over=cell).curve()
        assert rest.low is not None and rest.high is not None
        share = np.where(rest.y > 0, 1 - rest.y, np.nan)
        yield Trace("simulated", rest.x, share, low=1 - rest.high, high=1 - rest.low)
        yield Trace("no cost", rest.x, np.zeros(len(rest.x)), "bound")

    caption = (
        "The share of the mean excess that comes from choosing the threshold, with 95% limits. The "
        "rest is the excess of the same estimate at δ*. Below 0, the chosen threshold makes up for "
        "an error of the estimate."
    )
    chart = Chart("decomposition", caption, N_LABEL, "threshold's share of the excess", [])
    yield faceted(chart, items, traces, y_log=False)
