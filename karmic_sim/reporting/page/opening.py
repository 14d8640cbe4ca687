"""The first screen: the conclusion, the one figure that shows it, and a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import aim_of, is_about_bias, name_of
from karmic_sim.reporting.charts import claims
from karmic_sim.reporting.charts.model import (
    STYLES,
    Chart,
    Panel,
    columns_for,
    first_panels,
    shows_a_violation,
)
from karmic_sim.reporting.page.claims import JudgedClaim
from karmic_sim.reporting.page.notation import definitions
from karmic_sim.reporting.page.sections import Sentence
from karmic_sim.reporting.tables import Table
from karmic_sim.results.names import cell_name, levels, shown, throughout, varying

MOST_PANELS = 6
MOST_ROWS = 8
HEADLINE = "headline"
"""The name of a first figure that is not one of the page's others."""


@dataclass(frozen=True)
class Opening:
    """Its words are markup."""

    title: str
    conclusion: str
    alerts: list[Sentence]
    """What a reader must know before trusting the conclusion."""
    figure: Chart | None
    table: Table | None

    @property
    def terms(self) -> list[Sentence]:
        """The definitions that the first screen needs."""
        texts = [self.conclusion, *(f"{alert.lead} {alert.text}" for alert in self.alerts)]
        if table := self.table:
            texts += [table.caption, *table.header, *(text for row in table.rows for text in row)]
        if chart := self.figure:
            texts += [chart.caption, chart.x_label, chart.y_label]
            for panel in chart.panels:
                texts += [panel.title, *(trace.label for trace in panel.traces)]
        return definitions(texts)


def claim_figure(lemma: JudgedClaim) -> Chart | None:
    """The checks that a verdict rests on. A few slopes share one panel."""
    checks, caption, name = lemma.among(inside=True) or lemma.checks, lemma.caption, lemma.claim.id
    if len(checks) < len(lemma.checks):
        caption, name = f"{caption} These settings meet its assumptions.", HEADLINE
    cells = [found.cell for found in checks]
    if 1 < len(checks) <= STYLES and len(claims.slopes_in_n(checks)) == len(checks):
        dims, name = varying(cells), HEADLINE
        shared = {dim: at[0] for dim, at in levels(cells).items() if dim not in dims}
        named = [dim for dim in dims if dim != "study"] or dims
        checks = [replace(it, cell=shared | {"case": cell_name(it.cell, named)}) for it in checks]
    charts = [chart for chart in claims.evidence(name, caption, checks) if chart.panels]
    chart = next(
        (it for it in charts if shows_a_violation(it.traces)), charts[0] if charts else None
    )
    return chart and _at_most(chart)


def outcome_figure(drawn: Sequence[tuple[Answer, Chart]]) -> Chart | None:
    """The first outcome's chart; or of several outcomes on like axes, the last panel of each."""
    if not drawn:
        return None
    first = drawn[0][1]

    def outline(chart: Chart) -> tuple[object, ...]:
        series = {trace.label for trace in chart.panels[-1].traces if trace.role == "measured"}
        return chart.x_label, chart.panels[-1].labels, series, chart.rows

    alike = [it for it in drawn if outline(it[1]) == outline(first)]
    if len(alike) == 1:
        return _at_most(first)
    groups: dict[object, list[tuple[Answer, Panel]]] = {}
    for answer, chart in alike:
        shares = isinstance(answer.outcome.truth, str) and is_about_bias(answer)
        is_alone = sum(trace.role != "bound" for trace in chart.panels[-1].traces) == 1
        key = answer.outcome.truth if shares and is_alone else answer
        groups.setdefault(key, []).append((answer, chart.panels[-1]))
    panels = [_one_panel(group) for group in groups.values()][:MOST_PANELS]
    cells = [trace.cell for trace in panels[0].traces if trace.cell]
    return replace(
        first,
        name=HEADLINE,
        caption=f"Each outcome, with 95% Monte Carlo limits.{throughout(cells)}",
        y_label="",
        panels=panels,
        columns=columns_for(len(panels)),
        share_y=False,
        unshown=0,
    )


def _one_panel(group: Sequence[tuple[Answer, Panel]]) -> Panel:
    """An outcome's panel, or the biases of several estimates of one truth together."""
    (first, panel), *others = group
    if not others:
        return replace(panel, title="\n".join(filter(None, [name_of(first), aim_of(first)])))
    traces = [trace for trace in panel.traces if trace.role == "bound"]
    for style, (answer, own) in enumerate(group[:STYLES]):
        name = shown("variable", answer.outcome.variable)
        measured = (trace for trace in own.traces if trace.role != "bound")
        which = {"outcome": answer.outcome.variable}
        traces += [replace(it, label=name, style=style, cell=which | it.cell) for it in measured]
    return replace(
        panel, title=f"bias in the {shown('variable', str(first.outcome.truth))}", traces=traces
    )


def _at_most(chart: Chart) -> Chart:
    shorter = first_panels(chart, MOST_PANELS)
    return chart if shorter is chart else replace(shorter, name=HEADLINE)
