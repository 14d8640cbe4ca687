"""The outline of every report: the opening, claims, results, design, failures, and more detail."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from karmic_sim.base.names import file_name, unused_label
from karmic_sim.base.text import capitalized, literal
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.registry import judged
from karmic_sim.claims.statements import MOST_NAMED, Answer, accuracies, shared_level
from karmic_sim.reporting import solutions
from karmic_sim.reporting.answers import is_about_bias, name_of
from karmic_sim.reporting.charts import claims as claim_charts
from karmic_sim.reporting.charts import distances, outcomes, rates, replications, thresholds
from karmic_sim.reporting.charts.model import MAX_PANELS, STYLES, Chart, first_panels
from karmic_sim.reporting.charts.solutions import solution
from karmic_sim.reporting.drawing.panels import pages
from karmic_sim.reporting.estimates import (
    estimates_table,
    paired_table,
    solutions_table,
    spread_table,
)
from karmic_sim.reporting.page import conclusions, opening, reliability
from karmic_sim.reporting.page.claims import (
    JudgedClaim,
    claims_table,
    in_order,
    short_name,
    with_telling_labels,
)
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.page.methods import ademp
from karmic_sim.reporting.page.notation import definitions
from karmic_sim.reporting.page.sections import Section, Sentence
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.reporting.tables import Table
from karmic_sim.results.names import N_LABEL, shown, using_names

Float = TypeVar("Float", Chart, Table)

_MOST_CHARTS = 6
"""Of one kind, in one study."""
_MOST_SENTENCES = 12


class _Study:
    """One study, with all that its sections read."""

    def __init__(self, part: Part, findings: list[Finding], in_suite: bool) -> None:
        self.part, self.results, self.fits = part, part.results, Fits(part.results)
        self.findings = with_telling_labels(part.results, findings)
        self.answers = [Answer(part.results, outcome) for outcome in part.results.outcomes]
        self.accuracies = accuracies(self.answers)
        self.goal = part.results.goal
        self.heading = ""
        if in_suite:
            self.heading = literal(part.title) or capitalized(shown("study", part.name))

    def file_name(self, kind: str, answer: Answer) -> str:
        """The files of the first outcome have no suffix."""
        return kind if answer is self.answers[0] else f"{kind}-{file_name(answer.outcome.variable)}"

    def chart_of(self, answer: Answer) -> Iterator[Chart]:
        """An outcome's main chart. A positive one along n gets its slopes."""
        if self.goal and answer is self.answers[0]:
            yield from solution(self.results)
            return
        for chart in outcomes.against(answer, self.goal.along if self.goal else None):
            is_whole = answer.is_stated.all() and not self.goal
            if answer.about.positive and chart.x_label == N_LABEL and is_whole:
                chart = replace(next(rates.rates(answer)), name=self.file_name("rates", answer))
            yield chart


class Contents:
    """The sections of a report, and its figures and tables by the names of their files."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.figures: dict[str, Chart] = {}
        self.tables: dict[str, Table] = {}
        with self.naming():
            self._gather()

    def naming(self) -> AbstractContextManager[None]:
        """The names of these studies' labels, for whatever is put into words within it."""
        return using_names((part.results, part.names) for part in self.subject.parts)

    def floats(self) -> Iterator[Chart | Table]:
        """The figures and tables, in the order of the page."""
        yield from filter(None, [self.opening.figure, self.opening.table, self.overview])
        claims = (section for _, section in self.claims)
        for section in (*claims, *self.results, *self.reliability, *self.detail):
            yield from section.floats

    def _gather(self) -> None:
        parts, is_suite = self.subject.parts, self.subject.is_suite
        names = [part.name for part in parts] if is_suite else []
        findings, self.verdicts = judged([(part.claims, part.results) for part in parts], names)
        self.studies = [_Study(*each, is_suite) for each in zip(parts, findings, strict=True)]
        self._level = shared_level([it for s in self.studies for it in (*s.answers, *s.accuracies)])
        claims = in_order(list(self._judged_claims()))
        self.lemmas = [lemma for claim in claims for lemma in claim.lemmas]

        self.reliability = [self._reliability(study) for study in self.studies]
        self.opening = self._opening()
        self.overview = None
        if len(self.lemmas) > opening.MOST_ROWS:
            self.overview = self._add(claims_table(self.lemmas, "claims"))
        self.claims = [(claim, self._claim(claim)) for claim in claims]
        self.results = [
            section
            for it in self.studies
            for answer in it.answers
            for section in self._results(it, answer)
        ]
        self.design = [
            Section(it.heading, ademp(it.part, it.answers, it.findings, it.fits))
            for it in self.studies
        ]
        self.detail = [self._detail(study) for study in self.studies]
        self.notation = definitions(self._texts(), given=self.opening.terms)

    def _judged_claims(self) -> Iterator[JudgedClaim]:
        claims = {claim.id: claim for part in self.subject.parts for claim in part.claims}
        is_quick = "--quick" in self.subject.command.split()
        for name, claim in claims.items():
            checks = [
                replace(found, cell={"study": study.part.name} | found.cell)
                if study.heading
                else found
                for study in self.studies
                for found in study.findings
                if found.claim == name
            ]
            rows = self.verdicts[self.verdicts["claim"] == name]
            yield JudgedClaim(claim, claim.text, checks, rows, is_quick)

    def _opening(self) -> opening.Opening:
        subject, first = self.subject, self.studies[0]
        alerts = [
            self._in(
                study,
                Sentence(
                    "These results do not match the study:",
                    f"{literal(study.part.mismatch)}.",
                    "design",
                    "violated",
                ),
            )
            for study in self.studies
            if study.part.mismatch
        ]
        for study, section in zip(self.studies, self.reliability, strict=True):
            grave = (it for it in section.sentences if it.tone == "inconclusive")
            alerts += [self._in(study, it._replace(anchor="reliability")) for it in grave]
        if first.goal:
            sentences = [it for study in self.studies for it in self._findings(study)]
            if self.lemmas:  # Those of a suite's other studies.
                sentences += conclusions.on_claims(self.lemmas)
            figure = opening.outcome_figure(
                [(first.answers[0], it) for it in solution(first.results) if it.panels]
            )
            owner, table = first, solutions_table(first.results, first.goal)
        elif self.lemmas:
            sentences, shown_lemmas = (
                conclusions.on_claims(self.lemmas),
                self.lemmas[: opening.MOST_ROWS],
            )
            if first.answers[0].about.allowed:
                sentences = [*self._findings(first), *sentences]
            grave_lemmas = (
                it for it in self.lemmas if it is self.lemmas[0] or it.overall.kind == "violated"
            )
            for caution in filter(None, dict.fromkeys(it.overall.caution for it in grave_lemmas)):
                alerts.append(Sentence("Thin evidence.", caution, "claims", "inconclusive"))
            if shown_lemmas != self.lemmas:
                shown_lemmas = [self.lemmas[0], *(it for it in shown_lemmas[1:] if it.fault)]
            name = "claims" if len(self.lemmas) <= opening.MOST_ROWS else "summary"
            figure, table = opening.claim_figure(self.lemmas[0]), claims_table(shown_lemmas, name)
            owner = None
        else:
            sentences, owner = [it for study in self.studies for it in self._findings(study)], first
            drawn = [
                (it, chart) for it in first.answers for chart in first.chart_of(it) if chart.panels
            ]
            figure = opening.outcome_figure(drawn)
            alike = [
                it
                for it in first.answers
                if is_about_bias(it) == is_about_bias(first.answers[0])
                and it.about.axes == first.answers[0].about.axes
            ]
            table = estimates_table("summary", alike, self._level, opening.MOST_ROWS)
        conclusion = " ".join(
            [*sentences, *conclusions.on_rows(part.results for part in subject.parts)]
        )
        title = literal(subject.title) or capitalized(shown("study", subject.name))
        figure = figure and self._add(figure, owner)
        return opening.Opening(
            title, conclusion, alerts, figure, self._add(table, owner) if table.rows else None
        )

    def _findings(self, study: _Study) -> Iterator[str]:
        """The main statements on a study's first outcome, and the first on each of its others."""
        if study.goal:
            said = list(solutions.sentences(study.results, study.goal))
            yield from (
                f"{study.heading}: {it}" if study.heading else it for it in said[:MOST_NAMED]
            )
            if said[MOST_NAMED:]:
                yield f"The table has all {len(said)} settings."
            return
        ranked = {answer: it for it in study.accuracies for answer in it.answers}
        for answer in study.answers[:1] if study.heading else study.answers:
            accuracy = ranked.get(answer)
            if accuracy and answer is not accuracy.answers[0] and answer.is_stated.all():
                continue  # Its ranking stands for it.
            statements, wording = answer.statements(self._level), conclusions.Wording(answer)
            leads = answer is study.answers[0] and not study.heading
            most = max(MOST_NAMED + 1 - len(study.answers), 1) if leads else 1
            # A curve's figure says where it has no values, which is usual at its ends.
            said = [
                wording.sentence(statement)
                for at, statement in enumerate(statements)
                if at < most or (statement.kind == "missing" and not answer.about.axes)
            ]
            if accuracy and answer is accuracy.answers[0]:
                ranking = conclusions.AccuracyWording(accuracy)
                said += map(ranking.sentence, accuracy.statements(self._level)[:MOST_NAMED])
            yield from (f"{study.heading}: {it}" if study.heading else it for it in said)
            if not statements:
                yield f"No result has a value of the {shown('variable', answer.outcome.variable)}."

    def _claim(self, claim: JudgedClaim) -> Section:
        section = Section(claim.heading, list(claim.sentences()))
        for study in self.studies:
            own = [found for found in study.findings if found.claim == claim.claim.id]
            section.floats += self._figures(
                study, claim_charts.evidence(claim.claim.id, claim.caption, own)
            )
        if claim.checks:
            section.floats.append(self._add(claim.table()))
        return section

    def _results(self, study: _Study, answer: Answer) -> Iterator[Section]:
        """A section for the outcome, and one for its comparison if there are several contenders."""
        if not len(answer.frame):
            return
        heading, wording = capitalized(name_of(answer)), conclusions.Wording(answer)
        # In a search each setting has its own values, chosen by the outcome, so none are compared.
        statements = [] if study.goal else answer.statements(self._level)
        said = [
            wording.sentence(it)
            for at, it in enumerate(statements)
            if at < _MOST_SENTENCES or it.kind == "missing"
        ]
        solved = []
        if study.goal and answer is study.answers[0]:
            said = list(solutions.sentences(study.results, study.goal))
            if study is not self.studies[0]:
                solved.append(self._add(solutions_table(study.results, study.goal), study))
        zippers = (
            replace(it, name=study.file_name(it.name, answer)) for it in replications.zipper(answer)
        )
        table = estimates_table(file_name(answer.outcome.variable), [answer], self._level)
        # In a suite, a study's claims have drawn what it is about.
        charts = [] if study.heading and study.findings else [*study.chart_of(answer), *zippers]
        yield Section(
            f"{study.heading}: {heading}" if study.heading else heading,
            [Sentence("", sentence) for sentence in said],
            [*self._figures(study, charts), *solved, self._add(table, study)],
        )
        if (
            answer.has_rivals
            and not study.goal
            and (paired := paired_table(study.file_name("paired", answer), answer)).rows
        ):
            name = study.file_name("comparison", answer)
            charts = [replace(it, name=name) for it in outcomes.comparison(answer) if charts]
            floats: list[Chart | Table] = [*self._figures(study, charts), self._add(paired, study)]
            yield Section(f"Comparison of the {name_of(answer)}", [], floats)

    def _reliability(self, study: _Study) -> Section:
        results, fits = study.results, study.fits
        read = [it.variable for claim in study.part.claims for it in claim.watched]
        variables = [
            it
            for it in (*(it.variable for it in results.outcomes), *read)
            if it in results.variables
        ]
        sentences = [
            reliability.failure_count(fits, len(results.labels("estimator"))),
            *reliability.causes(fits),
            *reliability.numerical_errors(results, variables),
            *reliability.unmet_precision(results),
        ]
        table = reliability.failure_table(results, fits)
        return Section(study.heading, sentences, [self._add(table, study)] if table else [])

    def _detail(self, study: _Study) -> Section:
        """A suite's page keeps to the slopes of its claims, and to the tables."""
        results, first = study.results, study.answers[0]
        titles = {claim.id: short_name(claim.text) for claim in study.part.claims}
        kinds = [claim_charts.forest(study.findings, titles)]
        if not study.heading and not study.goal:
            kinds += [
                claim_charts.exponents(study.findings, titles),
                distances.ks_against_l1(results),
            ]
            if not first.about.axes:
                kinds.append(replications.distribution(first))
            if first.about.positive:
                kinds.append(rates.local_slopes(first))
            if first.about.role == "score":
                kinds += [
                    rates.decomposition(results),
                    thresholds.utility(results, study.part.utility_curves),
                ]
        floats: list[Chart | Table] = [
            it for charts in kinds for it in self._figures(study, charts)
        ]
        for name, variable in results.variables.items():
            if variable.role in ("score", "measure") and (table := spread_table(results, name)):
                floats.append(self._add(table, study))
        return Section(study.heading, [], floats)

    def _figures(self, study: _Study, charts: Iterable[Chart]) -> Iterator[Chart]:
        """The charts in parts that fit a page, but for the one that opens the report."""
        # Many estimators are all in the lists and the tables, so a few of their panels are enough.
        most = (
            opening.MOST_PANELS if len(study.results.labels("estimator")) > STYLES else MAX_PANELS
        )
        for chart in islice((chart for chart in charts if chart.panels), _MOST_CHARTS):
            first = self.opening.figure
            if first and (first.name, first.y_label) == (
                self._name(chart.name, study),
                chart.y_label,
            ):
                continue
            parts = pages(first_panels(chart, most))
            for at, page in enumerate(parts, 1):
                note = f" Part {at} of {len(parts)}." if len(parts) > 1 else ""
                yield self._add(replace(page, caption=page.caption + note), study)

    def _add(self, item: Float, study: _Study | None = None) -> Float:
        """A figure or a table, under a name of its own."""
        named: dict[str, Float] = self.figures if isinstance(item, Chart) else self.tables
        taken = [*named, "methods", "article"]  # These two are files of the tables' folder.
        name, caption = unused_label(self._name(item.name, study), taken), item.caption
        if study and study.heading:
            caption += f" From the study “{shown('study', study.part.name)}”."
        named[name] = replace(item, name=name, caption=caption)
        return named[name]

    def _name(self, name: str, study: _Study | None) -> str:
        """In lower case, since some file systems would not tell the cases apart."""
        return (f"{file_name(study.part.name)}-{name}" if study and study.heading else name).lower()

    def _in(self, study: _Study, alert: Sentence) -> Sentence:
        if not study.heading:
            return alert
        return alert._replace(
            lead=f"In the study “{shown('study', study.part.name)}”: {alert.lead}"
        )

    def _texts(self) -> Iterator[str]:
        for claim, _ in self.claims:
            yield from (claim.text.statement, claim.text.remark)
            yield from (assumption.text for assumption in claim.claim.assumptions)
        yield from (self.subject.description, *(it.caption for it in self.floats()))
        yield from (f"{it.x_label} {it.y_label}" for it in self.figures.values())
        yield from (name for table in self.tables.values() for name in table.header)
