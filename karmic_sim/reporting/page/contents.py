"""What goes into a report, and in which order."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from karmic_sim.base.names import file_name
from karmic_sim.claims.paper.rates import Rate
from karmic_sim.grid.labels import unused_label
from karmic_sim.reporting.charts import claims as claim_charts
from karmic_sim.reporting.charts import outcomes
from karmic_sim.reporting.charts.model import MAX_PANELS, STYLES, Chart
from karmic_sim.reporting.charts.repeats import without_repeats
from karmic_sim.reporting.contests import Contest, contests, ranking
from karmic_sim.reporting.display import shown, using_names
from karmic_sim.reporting.drawing.panels import pages
from karmic_sim.reporting.estimates import mean_tables
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import Outcome, outcomes_of
from karmic_sim.reporting.page import conclusions, opening, reliability
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.page.methods import ademp
from karmic_sim.reporting.page.notation import definitions
from karmic_sim.reporting.page.verdicts import Docket, dockets
from karmic_sim.reporting.plots import KINDS
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.reporting.tables import Table
from karmic_sim.reporting.wording import Sentence, capitalized
from karmic_sim.results.selection import in_design

MOST_CHARTS = 6
"""Of one kind, in one study."""

_DIAGNOSTICS = ("local_slopes", "distribution", "decomposition", "utility")
_LONG_TABLE = 40

Exhibit = Chart | Table


@dataclass
class Section:
    heading: str
    sentences: list[Sentence] = field(default_factory=list)
    shown: list[Exhibit] = field(default_factory=list)
    folded: list[Exhibit] = field(default_factory=list)
    """What the page shows on request."""
    linked: list[Exhibit] = field(default_factory=list)
    """What is written only as files, since the page shows its facts elsewhere."""


class Contents:
    """Each list of sections has at most one for each study."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.figures: dict[str, Chart] = {}
        self.tables: dict[str, Table] = {}
        with self.naming():
            self._gather()

    def naming(self) -> AbstractContextManager[None]:
        """The names of these studies' labels, for whatever is put into words within it."""
        return using_names((part.results, part.names) for part in self.subject.parts)

    def _gather(self) -> None:
        parts, claims = self.subject.parts, dockets(self.subject)
        self.lemmas = sorted(
            (it for claim in claims for it in claim.lemmas), key=lambda it: it.rank
        )
        self.fits = {part.name: Fits(part.results) for part in parts}
        self._contests = {part.name: _contests_of(part) for part in parts}
        self._alerts: list[Sentence] = []
        self._replaced: set[tuple[str, str]] = set()
        """By study and name, the charts that the opening's figure stands for."""

        self.reliability = [self._reliability(part) for part in parts]
        self.opening = self._opening()
        self.overview = None
        if len(self.lemmas) > conclusions.MOST_ROWS:
            self.overview = self._table(None, conclusions.claims_table(self.lemmas, "claims"))
        self.claims = [(claim, self._claim(claim)) for claim in claims]
        compared = {part.name: self._comparison(part) for part in parts}
        self.comparison = [it for it in compared.values() if it.sentences or it.shown or it.folded]
        self.design = [Section(self._heading(p), ademp(p, self.fits[p.name])) for p in parts]
        self.diagnostics = [self._diagnostics(part) for part in parts]
        # A comparison that has only files needs no heading of its own.
        for section, comparison in zip(self.diagnostics, compared.values(), strict=True):
            if not any(comparison is it for it in self.comparison):
                section.linked += comparison.linked
        self.notation = definitions(self._texts(), given=self.opening.terms)

    def exhibits(self) -> Iterator[Exhibit]:
        """The figures and tables of the page, in its order."""
        yield from filter(None, [self.opening.figure, self.opening.table, self.overview])
        claims = (section for _, section in self.claims)
        for section in (*claims, *self.comparison, *self.reliability, *self.diagnostics):
            yield from (*section.shown, *section.folded)

    def _texts(self) -> Iterator[str]:
        for claim, _ in self.claims:
            yield from (claim.text.statement, claim.text.remark, *claim.assumptions)
        yield from (self.subject.description, *(it.caption for it in self.exhibits()))
        yield from (f"{it.x_label} {it.y_label}" for it in self.figures.values())
        yield from (name for table in self.tables.values() for name in table.header)

    def _opening(self) -> opening.Opening:
        subject = self.subject
        for part in subject.parts:
            if part.mismatch:
                lead = "These results do not match the study:"
                self._alert(part, Sentence(lead, literal(part.mismatch), "design", "violated"), 0)
        sentences, figure, table = self._on_claims() if self.lemmas else self._on_methods()
        title = literal(subject.title) or capitalized(shown("study", subject.name))
        sentences = [*sentences[:3], *conclusions.on_rows(subject.parts)]
        return opening.Opening(title, " ".join(sentences), self._alerts, figure, table)

    def _on_claims(self) -> tuple[list[str], Chart | None, Table]:
        lead, most = self.lemmas[0], conclusions.MOST_ROWS
        errors = (lemma for lemma in self.lemmas if lemma.standing.tone == "violated")
        for caution in filter(None, dict.fromkeys(it.standing.caution for it in (lead, *errors))):
            self._alerts.append(Sentence("Thin evidence.", caution, "claims", "inconclusive"))
        figure, is_whole = opening.claim_figure(lead)
        if figure and is_whole:
            owner = next(
                p for p in self.subject.parts if any(f.claim == lead.id for f in p.findings)
            )
            figure = self._headline(owner, figure, [figure.name])
        elif figure:
            figure = self._headline(None, replace(figure, name="headline"), [])
        name = "summary" if len(self.lemmas) > most else "claims"
        table = self._table(None, conclusions.claims_table(self.lemmas, name, most))
        return conclusions.on_claims(self.lemmas), figure, table

    def _on_methods(self) -> tuple[list[str], Chart | None, Table | None]:
        first, *others = parts = self.subject.parts
        sentences = self._findings(first)
        if others:
            sentences = [f"{self._heading(part)}: {self._findings(part)[0]}" for part in parts]
        found = self._contests[first.name]
        figure, replaced = opening.outcome_figures(first, found)
        table, outcome = None, outcomes_of(first.results)[0]
        if found:
            table = self._table(first, conclusions.contests_table(found))
        elif (means := ranking(first.results, outcome)) and len(
            means.rows
        ) <= 2 * conclusions.MOST_ROWS:
            table = self._table(first, means)
            self._replaced.add((first.name, f"table {outcome.name}"))
        return sentences, figure and self._headline(first, figure, replaced), table

    def _findings(self, part: Part) -> list[str]:
        if found := self._contests[part.name]:
            return conclusions.on_contests(found)
        return conclusions.on_means(part)

    def _headline(self, owner: Part | None, chart: Chart, replaced: list[str]) -> Chart:
        whole = without_repeats(chart)
        chart = opening.first_panels(whole, opening.MOST_PANELS)
        if chart is not whole:
            chart = replace(chart, name="headline")
        elif owner:
            self._replaced |= {(owner.name, name) for name in replaced}
        return self._figure(owner, chart)

    def _claim(self, claim: Docket) -> Section:
        section = Section(claim.text.title, list(claim.sentences()))
        for part in self.subject.parts:
            for chart in claim_charts.evidence(claim.id, claim.caption, part.findings):
                is_wanted = opening.shows_a_violation(chart) and not section.shown
                self._place(section, part, [chart], section.shown if is_wanted else section.folded)
            if claim.id == _claim_on_distances(part):
                self._place(section, part, KINDS["ks"].charts(part), section.linked)
        if claim.checks:
            section.folded.append(self._table(None, claim.table()))
        return section

    def _comparison(self, part: Part) -> Section:
        section, results = Section(self._heading(part)), part.results
        is_subject = not part.claims or not outcomes_of(results)[0].is_excess
        if is_subject and (self.lemmas or self.subject.is_suite):
            section.sentences = [Sentence("", " ".join(self._findings(part)))]
        for outcome in outcomes_of(results):
            main = section.shown if is_subject else section.folded
            main = main if self._in_full(part) else section.linked
            self._place(section, part, self._charts_of(part, outcome), main)
            table = ranking(results, outcome)
            if table and (part.name, f"table {outcome.name}") not in self._replaced:
                self._place_table(section, part, table, main)
            for contest in self._contests[part.name]:
                if contest.outcome == outcome:
                    self._place_table(section, part, contest.grid(), main)
                    section.linked.append(self._table(part, contest.table()))
        return section

    def _charts_of(self, part: Part, outcome: Outcome) -> Iterator[Chart]:
        results = part.results
        if outcome.is_excess:
            yield from KINDS["comparison"].charts(part) if self._in_full(part) else ()
        elif results.sizes["n"] > 1 or not outcomes.varied_dimensions(results):
            yield from outcomes.against(results, outcome.name)
        yield from outcomes.vary(results, outcome)

    def _diagnostics(self, part: Part) -> Section:
        section = Section(self._heading(part))
        on_excess = self._in_full(part) and any(it.is_excess for it in outcomes_of(part.results))
        # Claims on the excess of every cell have drawn its rates already.
        drawn = {
            tuple(found.cell.values())
            for found in part.findings
            if found.evidence and found.evidence.y_label == Rate.y_label
        }
        is_missing = len(drawn) < in_design(part.results).any(["n", "seed"]).sum()
        kinds = ["rates"] if on_excess and is_missing else []
        if on_excess or claim_charts.slopes_in_n(part.findings):
            kinds.append("forest")
            self._place(section, part, KINDS["exponents"].charts(part), section.linked)
        kinds += _DIAGNOSTICS if on_excess else ()
        kinds += [] if _claim_on_distances(part) else ["ks"]
        for kind in kinds:
            # With one rule beside the oracle, the comparison has shown the decomposition's ratio.
            is_shown = kind == "decomposition" and part.results.sizes["threshold_rule"] == 2
            place = section.linked if is_shown else section.folded
            self._place(section, part, KINDS[kind].charts(_narrowed(part, kind)), place)
        tables = section.linked if self.subject.is_suite else section.folded
        tables += [self._table(part, table) for table in mean_tables(part.results)]
        return section

    def _reliability(self, part: Part) -> Section:
        fits = self.fits[part.name]
        count = reliability.failure_count(fits, part.results.sizes["estimator"])
        errors = [
            *reliability.numerical_errors(part.results, has_claims=bool(part.claims)),
            *reliability.unmet_precision(part.results),
        ]
        for sentence in (count, *errors):
            if sentence.tone:
                self._alert(part, sentence._replace(anchor="reliability"))
        table = reliability.failure_table(fits)
        sentences = [count, *reliability.causes(fits), *errors]
        folded: list[Exhibit] = [self._table(part, table)] if table else []
        return Section(self._heading(part), sentences, folded=folded)

    def _in_full(self, part: Part) -> bool:
        """A suite's page keeps to the claims, where a study has some."""
        return len(self.subject.parts) == 1 or not part.claims

    def _alert(self, part: Part, sentence: Sentence, at: int | None = None) -> None:
        if self.subject.is_suite:
            lead = f"In the study “{shown('study', part.name)}”: {sentence.lead}"
            sentence = sentence._replace(lead=lead)
        self._alerts.insert(len(self._alerts) if at is None else at, sentence)

    def _heading(self, part: Part) -> str:
        if not self.subject.is_suite:
            return ""
        return literal(part.title) or capitalized(shown("study", part.name))

    def _place(
        self, section: Section, part: Part, charts: Iterable[Chart], place: list[Exhibit]
    ) -> None:
        """Add charts to one of a section's lists, but none that the opening's figure repeats."""
        for chart in islice((chart for chart in charts if chart.panels), MOST_CHARTS):
            where = place
            if (part.name, chart.name) in self._replaced:
                if self.opening.figure and self.opening.figure.name == self._name(part, chart.name):
                    continue
                where = section.linked
            parts = pages(_capped(without_repeats(chart), part))
            for at, page in enumerate(parts, 1):
                caption = page.caption + f" Part {at} of {len(parts)}." * (len(parts) > 1)
                where.append(self._figure(part, replace(page, caption=caption)))

    def _place_table(
        self, section: Section, part: Part, table: Table, place: list[Exhibit]
    ) -> None:
        is_long = len(table.rows) > _LONG_TABLE and place is section.shown
        (section.folded if is_long else place).append(self._table(part, table))

    def _figure(self, part: Part | None, chart: Chart) -> Chart:
        name = unused_label(self._name(part, chart.name), self.figures)
        self.figures[name] = replace(chart, name=name, caption=chart.caption + self._source(part))
        return self.figures[name]

    def _table(self, part: Part | None, table: Table) -> Table:
        name = unused_label(self._name(part, table.name), self.tables)
        self.tables[name] = replace(table, name=name, caption=table.caption + self._source(part))
        return self.tables[name]

    def _name(self, part: Part | None, name: str) -> str:
        """In lower case, since some file systems would not tell the cases apart."""
        return (
            f"{file_name(part.name)}-{name}" if part and self.subject.is_suite else name
        ).lower()

    def _source(self, part: Part | None) -> str:
        in_suite = part and self.subject.is_suite
        return f" From the study “{shown('study', part.name)}”." if part and in_suite else ""


def _contests_of(part: Part) -> list[Contest]:
    """By outcome, and within one, that with the most methods first."""
    return [
        contest
        for outcome in outcomes_of(part.results)
        for contest in sorted(contests(part.results, outcome), key=lambda it: -len(it.rivals))
    ]


def _claim_on_distances(part: Part) -> str | None:
    """The claim whose own figures show how KS compares with L1."""
    return next((claim.id for claim in part.claims if "ks" in claim.measures), None)


def _narrowed(part: Part, kind: str) -> Part:
    """Without the settings whose panels of this kind would say nothing new."""
    results = part.results
    is_tuned = results["rule_kind"].values != "oracle"
    if kind in ("local_slopes", "distribution") and is_tuned.any():
        results = results.isel(threshold_rule=is_tuned)
    if kind == "utility":
        results = results.isel(alpha=[np.abs(results["alpha"].values - 1).argmin()])
    return replace(part, results=results)


def _capped(chart: Chart, part: Part) -> Chart:
    """Many estimators are all in the lists and the tables, so a few of their panels are enough."""
    if part.results.sizes["estimator"] > STYLES and len(chart.panels) > 2 * opening.MOST_PANELS:
        return opening.first_panels(chart, 3)
    return opening.first_panels(chart, MAX_PANELS)
