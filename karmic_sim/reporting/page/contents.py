"""What goes into a report, and in which order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from karmic_sim.claims.paper.rates import Rate
from karmic_sim.grid.labels import unused_label
from karmic_sim.names import file_name
from karmic_sim.reporting.charts import claims as claim_charts
from karmic_sim.reporting.charts import excess, outcomes
from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.contests import contests, ranking
from karmic_sim.reporting.drawing.panels import pages
from karmic_sim.reporting.estimates import labels_of, mean_tables
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import Outcome, outcomes_of
from karmic_sim.reporting.page import reliability
from karmic_sim.reporting.page.methods import ademp
from karmic_sim.reporting.page.verdicts import Docket, dockets, headlines, overview
from karmic_sim.reporting.plots import KINDS
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.reporting.tables import Table
from karmic_sim.reporting.wording import Sentence, cell_name, counted, varying, with_error
from karmic_sim.results.selection import in_design
from karmic_sim.results.summaries import summarize

MAX_CHARTS = 6
"""Of one kind, in one study."""

_DIAGNOSTICS = ("local_slopes", "distribution", "decomposition", "utility")


@dataclass
class Section:
    heading: str
    sentences: list[Sentence] = field(default_factory=list)
    figures: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    folded: list[Table] = field(default_factory=list)
    """Long tables, which the page shows on request."""


class Contents:
    """Each list of sections has one for each study that has something to show."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.figures: dict[str, Chart] = {}
        self.tables: dict[str, Table] = {}
        self.headlines: list[Sentence] = []

        for part in subject.parts:
            if part.mismatch:
                lead = "These results do not match the study:"
                self._announce(
                    part, Sentence(lead, literal(part.mismatch), tone="violated"), "design"
                )
        found = dockets(subject)
        self.headlines += headlines(found)
        self.overview = self._table(None, overview(found)) if found else None
        self.design = [Section(self._heading(part), ademp(part)) for part in subject.parts]
        self.claims = [(claim, self._claim(claim)) for claim in found]
        self.rates = self._each(map(self._rates, subject.parts))
        self.comparison = self._each(map(self._comparison, subject.parts))
        self.diagnostics = self._each(map(self._diagnostics, subject.parts))
        self.reliability = self._each(map(self._reliability, subject.parts))

    def _claim(self, claim: Docket) -> Section:
        section = Section(claim.text.title, list(claim.sentences()))
        for part in self.subject.parts:
            if claim.id == self._claim_on_distances(part):
                section.figures += self._kinds(part, "ks")
            charts = claim_charts.evidence(claim.id, claim.text.title, part.findings)
            section.figures += self._figures(part, charts)
        if claim.checks:
            section.tables.append(self._table(None, claim.table()))
        return section

    def _rates(self, part: Part) -> Section:
        # Claims on the excess of every cell have drawn these already.
        drawn = {
            tuple(found.cell.values())
            for found in part.findings
            if found.evidence and found.evidence.y_label == Rate.y_label
        }
        missing = len(drawn) < in_design(part.results).any(["n", "seed"]).sum()
        figures = self._kinds(part, "rates") if self._on_excess(part) and missing else []
        if self._on_excess(part) or claim_charts.slopes_in_n(part.findings):
            figures += self._kinds(part, "forest", "exponents")
        return Section(self._heading(part), figures=figures)

    def _comparison(self, part: Part) -> Section:
        section = Section(self._heading(part))
        for outcome in outcomes_of(part.results):
            if table := ranking(part.results, outcome):
                section.tables.append(self._table(part, table))
            sentences: list[Sentence] = []
            for contest in contests(part.results, outcome):
                sentences += contest.sentences()
                section.folded.append(self._table(part, contest.table()))
            section.sentences += sentences
            section.figures += self._figures_of(part, outcome)
            if not (part.claims and outcome.is_excess):
                for sentence in sentences or [_range_of(part, outcome)]:
                    self._announce(part, sentence, "comparison")
        return section

    def _figures_of(self, part: Part, outcome: Outcome) -> list[Chart]:
        results, figures = part.results, []
        if outcome.is_excess:
            figures = self._kinds(part, "comparison") if self._in_full(part) else []
        elif results.sizes["n"] > 1 or not outcomes.varied_dimensions(results):
            figures = self._figures(part, outcomes.against(results, outcome.name))
        return figures + self._figures(part, outcomes.vary(results, outcome))

    def _diagnostics(self, part: Part) -> Section:
        kinds = _DIAGNOSTICS if self._on_excess(part) else ()
        figures = self._kinds(part, *kinds, *([] if self._claim_on_distances(part) else ["ks"]))
        tables = [self._table(part, table) for table in mean_tables(part.results)]
        return Section(self._heading(part), figures=figures, folded=tables)

    def _reliability(self, part: Part) -> Section:
        ends = reliability.outcomes(part.results)
        errors = list(reliability.numerical_errors(part.results, has_claims=bool(part.claims)))
        for sentence in (ends, *errors):
            if sentence.tone:
                self._announce(part, sentence, "reliability")
        table = reliability.failure_table(part.results)
        sentences = [ends, *reliability.messages(part.results), *errors]
        return Section(
            self._heading(part), sentences, folded=[self._table(part, table)] if table else []
        )

    def _in_full(self, part: Part) -> bool:
        """A suite's page keeps to the claims, where a study has some."""
        return len(self.subject.parts) == 1 or not part.claims

    def _on_excess(self, part: Part) -> bool:
        """Whether the page goes into the excess."""
        return self._in_full(part) and any(each.is_excess for each in outcomes_of(part.results))

    def _claim_on_distances(self, part: Part) -> str | None:
        """The claim under which KS against L1 is shown."""
        return next((claim.id for claim in part.claims if "ks" in claim.measures), None)

    def _announce(self, part: Part, sentence: Sentence, anchor: str) -> None:
        lead = f"{self._heading(part)}: " * self.subject.is_suite + sentence.lead
        self.headlines.append(sentence._replace(lead=lead, anchor=anchor))

    def _heading(self, part: Part) -> str:
        return literal(part.name) if self.subject.is_suite else ""

    def _each(self, sections: Iterable[Section]) -> list[Section]:
        return [s for s in sections if s.sentences or s.figures or s.tables or s.folded]

    def _kinds(self, part: Part, *kinds: str) -> list[Chart]:
        return [page for kind in kinds for page in self._figures(part, KINDS[kind].charts(part))]

    def _figures(self, part: Part, charts: Iterable[Chart]) -> list[Chart]:
        remaining = (chart for chart in charts if chart.panels)
        shown = list(islice(remaining, MAX_CHARTS))
        if shown:
            beyond = sum(len(chart.panels) + chart.unshown for chart in remaining)
            shown[-1] = replace(shown[-1], unshown=shown[-1].unshown + beyond)
        figures = []
        for chart in shown:
            parts = pages(chart)
            for at, page in enumerate(parts, 1):
                caption = chart.caption + f" Part {at} of {len(parts)}." * (len(parts) > 1)
                if chart.unshown and at == len(parts):
                    caption += f" Not shown: {counted(chart.unshown, 'more panel')}, which km.plot "
                    caption += "draws from a selection."
                name, caption = self._named(part, chart.name, caption, self.figures)
                self.figures[name] = replace(page, name=name, caption=caption)
                figures.append(self.figures[name])
        return figures

    def _table(self, part: Part | None, table: Table) -> Table:
        name, caption = self._named(part, table.name, table.caption, self.tables)
        self.tables[name] = replace(table, name=name, caption=caption)
        return self.tables[name]

    def _named(
        self, part: Part | None, name: str, caption: str, taken: Iterable[str]
    ) -> tuple[str, str]:
        """The name is in lower case, since some file systems would not tell the cases apart."""
        if part and self.subject.is_suite:
            name, caption = (
                f"{file_name(part.name)}-{name}",
                f"{caption} Study: {literal(part.name)}.",
            )
        return unused_label(name.lower(), taken), caption


def _range_of(part: Part, outcome: Outcome) -> Sentence:
    results, size = excess.at_largest_n(part.results)
    summary = summarize(results, outcome.name).dropna(subset="mean").sort_values("mean")
    if summary.empty:
        return Sentence(
            "No result",
            f"at {size} has a value" + f" of the {outcome.words}" * (not outcome.is_excess) + ".",
        )
    cells = labels_of(summary)
    places = {at: cell_name(cells[at], varying(cells)) for at in (0, len(cells) - 1)}
    ends = [
        with_error(*summary[["mean", "se"]].iloc[at]) + f" for {place}" * bool(place)
        for at, place in places.items()
    ]
    verb = "is" if len(ends) == 1 else "runs over the settings from"
    text = f"at {size} {verb} {' to '.join(ends)}, with the standard error in brackets."
    text += f" The target is {outcome.target}." * bool(outcome.target)
    return Sentence(f"The mean {outcome.words}", text)
