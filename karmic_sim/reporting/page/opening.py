"""The first screen: the conclusion, the one figure that shows it, and the table of verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from karmic_sim.claims.findings import Finding
from karmic_sim.reporting.charts import claims, excess, outcomes
from karmic_sim.reporting.charts.model import STYLES, Chart, columns_for
from karmic_sim.reporting.charts.repeats import without_repeats
from karmic_sim.reporting.contests import Contest
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.page.notation import definitions
from karmic_sim.reporting.page.verdicts import Docket
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.tables import Table
from karmic_sim.reporting.wording import Sentence, cell_name, counted, levels, varying
from karmic_sim.results.contenders import as_contenders

MOST_PANELS = 6


@dataclass(frozen=True)
class Opening:
    """Its words are `markup`."""

    title: str
    conclusion: str
    alerts: list[Sentence]
    """What a reader must know before trusting the conclusion."""
    figure: Chart | None
    table: Table | None

    @property
    def terms(self) -> list[Sentence]:
        """Those that the figure and the table need."""
        texts = [self.conclusion, *(f"{alert.lead} {alert.text}" for alert in self.alerts)]
        if table := self.table:
            texts += [table.caption, *table.header, *(text for row in table.rows for text in row)]
        if chart := self.figure:
            texts += [chart.caption, chart.x_label, chart.y_label]
            for panel in chart.panels:
                texts += [panel.title, *(trace.label for trace in panel.traces)]
        return definitions(texts)


def claim_figure(lemma: Docket) -> tuple[Chart | None, bool]:
    """What its verdict rests on, and whether that is all of the claim's own figure."""
    checks = lemma.among(inside=True) or lemma.checks
    findings = [
        replace(found, cell={dim: at for dim, at in labels.items() if dim != "case"})
        for labels, found in checks
    ]
    if len(findings) <= STYLES and len(claims.slopes_in_n(findings)) == len(findings):
        chart = _in_one_panel(lemma, findings)
        return chart, len(findings) == len(lemma.checks) == 1
    charts = [it for it in claims.evidence(lemma.id, lemma.caption, findings) if it.panels]
    if not charts:
        return None, False
    chart = next(filter(shows_a_violation, charts), charts[0])
    whole = claims.evidence(lemma.id, lemma.caption, [found for _, found in lemma.checks])
    studies = {labels.get("study") for labels, _ in lemma.checks}
    same = [it for it in whole if _points(it) == _points(chart) and len(studies) == 1]
    return (replace(chart, name=same[0].name), True) if same else (chart, False)


def _in_one_panel(lemma: Docket, findings: list[Finding]) -> Chart | None:
    """A few rates, each named by the fewest labels that tell it from the others."""
    caption = lemma.caption
    if len(findings) < len(lemma.checks):
        caption += " These settings meet its assumptions."
    if len(findings) > 4 and lemma.standing.tone == "upheld":
        # So many curves hide each other, and where all pass, one metric can speak for the rest.
        findings = [it for it in findings if it.cell["metric"] == findings[0].cell["metric"]]
    cells = [found.cell for found in findings]
    dims = varying(cells)
    for dim in ("study", "distribution"):
        fewer = [other for other in dims if other != dim]
        if len({cell_name(cell, fewer) for cell in cells}) == len(cells):
            dims = fewer
    shared = {dim: at[0] for dim, at in levels(cells).items() if len(at) == 1}
    named = [
        replace(
            found,
            cell=shared | {"case": cell_name(found.cell, dims)},
            evidence=found.evidence
            and replace(
                found.evidence,
                curves=tuple(it for it in found.evidence.curves if it.role != "constant"),
            ),
        )
        for found in findings
    ]
    charts = claims.evidence(lemma.id, caption, named, hue=("case",))
    return next((chart for chart in charts if chart.panels), None)


def _points(chart: Chart) -> list[bytes]:
    return [np.asarray(trace.y).tobytes() for trace in chart.traces if trace.role == "measured"]


def shows_a_violation(chart: Chart) -> bool:
    """Inside the assumptions."""
    return any(trace.verdict == "violated" and not trace.hollow for trace in chart.traces)


def outcome_figures(part: Part, contests: Sequence[Contest]) -> tuple[Chart | None, list[str]]:
    """The figure of a study without claims, and the names of the charts that it stands for."""
    chosen, results = outcomes_of(part.results), part.results
    if len(chosen) == 1 and chosen[0].is_excess:
        results = as_contenders(results)
        if contests:
            baseline = results[contests[0].dim].values.tolist().index(contests[0].baseline)
            charts = list(excess.ratios(results, contests[0].dim, baseline))
        else:
            charts = list(excess.rates(results))
        return (charts[0], [charts[0].name]) if charts and charts[0].panels else (None, [])

    def first_chart(at: int) -> Iterator[Chart]:
        yield from outcomes.vary(results, chosen[at])
        yield from outcomes.against(results, chosen[at].name)

    drawn = [(each, next(first_chart(at))) for at, each in enumerate(chosen[:MOST_PANELS])]
    drawn = [(outcome, without_repeats(chart)) for outcome, chart in drawn if chart.panels]
    if not drawn:
        return None, []
    first = drawn[0][1]
    alike = [it for it in drawn if len(it[1].panels) == 1 and _series(it[1]) == _series(first)]
    if len(first.panels) > 1 or len(alike) == 1:
        return first, [first.name]
    panels = [
        replace(chart.panels[0], title=outcome.words + f"\n({outcome.aim})" * bool(outcome.aim))
        for outcome, chart in alike
    ]
    size = f" at {excess.at_largest_n(results)[1]}" * bool(outcomes.varied_dimensions(results))
    caption = f"The mean of each outcome{size}, with 95% Monte Carlo limits."
    joined = replace(
        first,
        name="outcomes",
        caption=caption,
        y_label="mean",
        panels=panels,
        columns=columns_for(len(panels)),
        share_y=False,
    )
    return joined, [chart.name for _, chart in alike]


def _series(chart: Chart) -> list[str]:
    return [trace.label for trace in chart.panels[0].traces if trace.role == "measured"]


def first_panels(chart: Chart, most: int) -> Chart:
    """At most so many, those with a violation first. The caption counts the rest."""
    if not (unshown := chart.unshown + len(chart.panels[most:])):
        return chart
    panels = sorted(chart.panels, key=lambda it: not shows_a_violation(replace(chart, panels=[it])))
    note = f" Not shown: {counted(unshown, 'more panel')}, which km.plot draws from a selection."
    return replace(chart, caption=chart.caption + note, panels=panels[:most], columns=3, unshown=0)
