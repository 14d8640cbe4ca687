"""The first screen: the conclusion, the one figure that shows it, and a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts import claims
from karmic_sim.reporting.charts.model import STYLES, Chart, Panel, columns_for, first_panels
from karmic_sim.reporting.page.claims import JudgedClaim, claims_table
from karmic_sim.reporting.page.notation import definitions, texts_of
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
    def terms(self) -> list[str]:
        """The definitions that the first screen needs."""
        said = [self.conclusion, *(f"{alert.lead} {alert.text}" for alert in self.alerts)]
        return definitions([*said, *texts_of(filter(None, [self.figure, self.table]))])


def claim_table(lemmas: Sequence[JudgedClaim]) -> Table:
    """All the claims if they are few, and otherwise the first and those that have a fault."""
    if len(lemmas) <= MOST_ROWS:
        return claims_table(lemmas, "claims")
    return claims_table([lemmas[0], *(it for it in lemmas[1:MOST_ROWS] if it.fault)], "summary")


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
    violated = [it for it in charts if any(panel.shows_a_violation for panel in it.panels)]
    return _at_most((violated or charts)[0]) if charts else None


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
        shares = isinstance(answer.outcome.truth, str) and answer.is_about_bias
        is_alone = sum(trace.role != "bound" for trace in chart.panels[-1].traces) == 1
        key = answer.outcome.truth if shares and is_alone else answer
        groups.setdefault(key, []).append((answer, chart.panels[-1]))
    panels = [_one_panel(group) for group in groups.values()][:MOST_PANELS]
    cells = [trace.cell for trace in panels[0].traces if trace.cell]
    caption = f"Each outcome, with 95% Monte Carlo limits.{throughout(cells)}"
    chart = replace(first, name=HEADLINE, caption=caption, y_label="", share_y=False, unshown=0)
    return replace(chart, panels=panels, columns=columns_for(len(panels)))


def _one_panel(group: Sequence[tuple[Answer, Panel]]) -> Panel:
    """An outcome's panel, or the biases of several estimates of one truth together."""
    (first, panel), *others = group
    if not others:
        return replace(panel, title="\n".join(filter(None, [first.name, first.aim])))
    traces = [trace for trace in panel.traces if trace.role == "bound"]
    for style, (answer, own) in enumerate(group[:STYLES]):
        name = shown("variable", answer.outcome.variable)
        measured = (trace for trace in own.traces if trace.role != "bound")
        which = {"outcome": answer.outcome.variable}
        traces += [replace(it, label=name, style=style, cell=which | it.cell) for it in measured]
    title = f"bias in the {shown('variable', str(first.outcome.truth))}"
    return replace(panel, title=title, traces=traces)


def _at_most(chart: Chart) -> Chart:
    shorter = first_panels(chart, MOST_PANELS)
    return chart if shorter is chart else replace(shorter, name=HEADLINE)
