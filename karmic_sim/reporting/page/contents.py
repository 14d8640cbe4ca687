"""A report's contents: the opening, claims, results, design, failures, and more detail."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

from karmic_sim.base.names import file_name, unused_label
from karmic_sim.base.text import capitalized, counted, literal
from karmic_sim.claims.registry import judged
from karmic_sim.claims.statements import shared_level
from karmic_sim.reporting.charts.claims import evidence
from karmic_sim.reporting.charts.model import MAX_PANELS, STYLES, Chart, first_panels
from karmic_sim.reporting.drawing.panels import pages
from karmic_sim.reporting.page import conclusions, opening
from karmic_sim.reporting.page.claims import JudgedClaim, claims_table, in_order, tally, told
from karmic_sim.reporting.page.methods import ademp
from karmic_sim.reporting.page.notation import definitions, texts_of
from karmic_sim.reporting.page.outlines import Outline, outline_of
from karmic_sim.reporting.page.reliability import reliability
from karmic_sim.reporting.page.sections import Section, Sentence
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import Table
from karmic_sim.results.names import shown, using_names

Float = TypeVar("Float", bound=Chart | Table)


class Contents:
    """The sections of a report, and its figures and tables by the names of their files."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.figures: dict[str, Chart] = {}
        self.tables: dict[str, Table] = {}
        self.floats: list[Chart | Table] = []
        """The figures and tables together. All three are in the order of the page."""
        with self.naming():
            self._gather()

    def naming(self) -> AbstractContextManager[None]:
        """The names of these studies' labels, for whatever is put into words within it."""
        return using_names((part.results, part.names) for part in self.subject.parts)

    @property
    def counts(self) -> str:
        """Sentences that count the fits and the checks."""
        text = counted(sum(study.fits.total for study in self.studies), "fit")
        if self.subject.is_suite:
            text += f" in {counted(len(self.studies), 'study', 'studies')}"
        if separated := sum(study.fits.separated for study in self.studies):
            text += f", of which {separated:,} had separated classes (kept)"
        if findings := [found for study in self.studies for found in study.findings]:
            text += f". {counted(len(findings), 'check')}: {tally(findings)}"
        if broken := [not it.unmet for it in findings if it.decision.verdict == "violated"]:
            text += f". Violations inside the assumptions: {sum(broken) or 'none'}"
        return f"{text}."

    def _gather(self) -> None:
        parts, is_suite = self.subject.parts, self.subject.is_suite
        names = [part.name for part in parts] if is_suite else []
        findings, self.verdicts = judged([(part.claims, part.results) for part in parts], names)
        self.studies = studies = [
            outline_of(part, told(part.results, own), is_suite)
            for part, own in zip(parts, findings, strict=True)
        ]
        level = shared_level(
            [it for study in studies for it in study.answers + study.error_rankings]
        )
        claims = in_order(list(self._judged_claims()))
        self.lemmas = [lemma for claim in claims for lemma in claim.lemmas]
        failures = {it: reliability(it.heading, it.part, it.fits) for it in studies}

        self.opening = self._opening(level, list(self._alerts(failures)))
        self._opened = [(type(it), it.name, it.caption) for it in self.floats]
        self.overview = None
        if len(self.lemmas) > opening.MOST_ROWS:
            self.overview = self._add(claims_table(self.lemmas, "claims"))
        self.claims = [(claim, self._claim(claim)) for claim in claims]
        self.results = [self._placed(own, it) for it in studies for own in it.sections(level)]
        self.design = [Section(it.heading, ademp(it)) for it in studies]
        self.reliability = [self._placed(section, it) for it, section in failures.items()]
        self.detail = [self._placed(Section(it.heading, [], [*it.detail()]), it) for it in studies]

        texts = [self.subject.description, *texts_of(self.floats)]
        texts += [f"{it.text.statement} {it.text.remark} {it.assumptions}" for it in claims]
        self.notation = [it for it in definitions(texts) if it not in self.opening.terms]

    def _judged_claims(self) -> Iterator[JudgedClaim]:
        claims = {claim.id: claim for part in self.subject.parts for claim in part.claims}
        is_quick = "--quick" in self.subject.command.split()
        every = [
            replace(found, cell={"study": study.part.name} | found.cell) if study.heading else found
            for study in self.studies
            for found in study.findings
        ]
        for name, claim in claims.items():
            checks = [found for found in every if found.claim == name]
            rows = self.verdicts[self.verdicts["claim"] == name]
            yield JudgedClaim(claim, claim.text, checks, rows, is_quick)

    def _alerts(self, failures: dict[Outline, Section]) -> Iterator[Sentence]:
        for study, section in failures.items():
            within = f"In the study “{study.name}”: " if study.heading else ""
            if mismatch := literal(study.part.mismatch):
                lead = f"{within}These results do not match the study:"
                yield Sentence(lead, f"{mismatch}.", "design", "violated")
            for it in section.sentences:
                if it.tone == "inconclusive":
                    yield it._replace(lead=within + it.lead, anchor="reliability")
        grave = [*self.lemmas[:1], *(it for it in self.lemmas if it.overall.kind == "violated")]
        for caution in filter(None, dict.fromkeys(it.overall.caution for it in grave)):
            yield Sentence("Thin evidence.", caution, "claims", "inconclusive")

    def _opening(self, level: float, alerts: list[Sentence]) -> opening.Opening:
        """Claims come first. Beside them, only searches and constraints say what they found."""
        if lemmas := self.lemmas:
            said, owner = conclusions.on_claims(lemmas), None
            figure, table = opening.claim_figure(lemmas[0]), opening.claim_table(lemmas)
        else:
            said, owner = [], self.studies[0]
            figure, table = owner.opening(level)
        for study in self.studies:
            if not lemmas or study.solved or study.answers[0].about.allowed:
                said += map(study.headed, study.conclusion(level))
        said += conclusions.on_rows(study.results for study in self.studies)
        return opening.Opening(
            literal(self.subject.title) or capitalized(shown("study", self.subject.name)),
            " ".join(said),
            alerts,
            self._add(_of(owner, figure)) if figure else None,
            self._add(_of(owner, table)) if table.rows else None,
        )

    def _claim(self, claim: JudgedClaim) -> Section:
        floats: list[Chart | Table] = []
        for study in self.studies:
            own = [found for found in study.findings if found.claim == claim.claim.id]
            floats += self._added(evidence(claim.claim.id, claim.caption, own), study)
        if claim.checks:
            floats.append(self._add(claim.table()))
        return Section(claim.heading, list(claim.sentences()), floats)

    def _placed(self, section: Section, study: Outline) -> Section:
        return section._replace(floats=list(self._added(section.floats, study)))

    def _added(self, floats: Iterable[Chart | Table], study: Outline) -> Iterator[Chart | Table]:
        """The floats in parts that fit a page, but for the empty and those of the opening."""
        # Many estimators are all in the lists and the tables, so a few of their panels are enough.
        has_many = len(study.results.labels("estimator")) > STYLES
        for item in (_of(study, it) for it in floats):
            if (type(item), item.name, item.caption) in self._opened:
                continue
            if isinstance(item, Chart):
                most = opening.MOST_PANELS if has_many else MAX_PANELS
                yield from map(self._add, pages(first_panels(item, most)))
            elif item.rows:
                yield self._add(item)

    def _add(self, item: Float) -> Float:
        """A figure or a table, under a name of its own."""
        named: dict[str, Any] = self.figures if isinstance(item, Chart) else self.tables
        taken = [*named, "methods", "article"]  # These two are files of the tables' folder.
        item = replace(item, name=unused_label(item.name.lower(), taken))
        named[item.name] = item
        self.floats.append(item)
        return item


def _of(study: Outline | None, item: Float) -> Float:
    """In a suite, a float's name and caption say which study it is from.

    The name is in lower case, since some file systems would not tell the cases apart.
    """
    if not (study and study.heading):
        return replace(item, name=item.name.lower())
    name = f"{file_name(study.part.name)}-{item.name}".lower()
    return replace(item, name=name, caption=f"{item.caption} From the study “{study.name}”.")
