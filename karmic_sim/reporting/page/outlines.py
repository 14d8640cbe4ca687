"""What a report says and shows of one study, before its figures and tables get their files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from karmic_sim.base.names import file_name
from karmic_sim.base.text import capitalized, literal
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.statements import MOST_NAMED, Answer, error_rankings
from karmic_sim.reporting.charts import claims, distances, outcomes, rates, replications, thresholds
from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.charts.solutions import solution
from karmic_sim.reporting.estimates import estimates_table, paired_table, spread_table
from karmic_sim.reporting.page.conclusions import ErrorWording, Wording
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.page.opening import MOST_ROWS, outcome_figure
from karmic_sim.reporting.page.sections import Section, Sentence
from karmic_sim.reporting.solutions import Solved
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.tables import Table
from karmic_sim.results.names import N_LABEL, shown

_MOST_FORESTS = 6
_MOST_SENTENCES = 12


class Outline:
    """A study of a listed grid. `level` is the p-value that makes a difference clear."""

    solved: Solved | None = None

    def __init__(self, part: Part, findings: list[Finding], in_suite: bool) -> None:
        self.part, self.results, self.fits = part, part.results, Fits(part.results)
        self.findings, self.name = findings, shown("study", part.name)
        self.answers = [Answer(part.results, outcome) for outcome in part.results.outcomes]
        self.error_rankings = error_rankings(self.answers)
        self.heading = (literal(part.title) or capitalized(self.name)) if in_suite else ""

    def conclusion(self, level: float) -> Iterator[str]:
        """The main statements on the first outcome, and the first on each of the others."""
        ranked = {answer: it for it in self.error_rankings for answer in it.answers}
        for answer in self.answers[:1] if self.heading else self.answers:
            ranking = ranked.get(answer)
            if ranking and answer is not ranking.answers[0] and answer.is_stated.all():
                continue  # Its ranking stands for it.
            leads = answer is self.answers[0] and not self.heading
            most = max(MOST_NAMED + 1 - len(self.answers), 1) if leads else 1
            # A curve's figure says where it has no values, which is usual at its ends.
            said = Wording(answer).sentences(level, most, with_missing=not answer.about.axes)
            variable = shown("variable", answer.outcome.variable)
            yield from said or [f"No result has a value of the {variable}."]
            if ranking and answer is ranking.answers[0]:
                yield from ErrorWording(ranking).sentences(level, MOST_NAMED)

    def opening(self, level: float) -> tuple[Chart | None, Table]:
        """The figure and the table of the first screen."""
        first = self.answers[0]
        kind = first.is_about_bias, first.about.axes
        alike = [it for it in self.answers if (it.is_about_bias, it.about.axes) == kind]
        drawn = [(it, self._charts[it]) for it in self.answers if self._charts[it].panels]
        return outcome_figure(drawn), estimates_table("summary", alike, level, MOST_ROWS)

    def sections(self, level: float) -> Iterator[Section]:
        """One for each outcome, and one for its comparison if there are several contenders."""
        # In a suite, a study's claims have drawn what it is about.
        draws = not (self.heading and self.findings)
        for answer in (it for it in self.answers if len(it.frame)):
            said = Wording(answer).sentences(level, _MOST_SENTENCES)
            charts = [self._charts[answer], *self._zippers(answer)] if draws else []
            table = estimates_table(file_name(answer.outcome.variable), [answer], level)
            yield self._section(answer, said, [*charts, table])
            if answer.has_rivals:
                yield from self._comparison(answer, draws and answer is self.answers[0])

    def _comparison(self, answer: Answer, draws: bool) -> Iterator[Section]:
        if (paired := paired_table(self._file_name("paired", answer), answer)).rows:
            charts = outcomes.comparison(answer) if draws else ()
            floats = [replace(chart, name="comparison") for chart in charts]
            yield Section(f"Comparison of the {answer.name}", [], [*floats, paired])

    def detail(self) -> Iterator[Chart | Table]:
        """A suite's page keeps to the slopes of its claims, and to the tables."""
        yield from islice(claims.forest(self.findings, self.part.claim_names), _MOST_FORESTS)
        if not self.heading:
            yield from self._more_charts(self.answers[0])
        for name, variable in self.results.variables.items():
            if variable.role in ("score", "measure"):
                yield spread_table(self.results, name)

    def _more_charts(self, first: Answer) -> Iterator[Chart]:
        yield from claims.exponents(self.findings, self.part.claim_names)
        yield from distances.ks_against_l1(self.results)
        if not first.about.axes:
            yield from replications.distribution(first)
        if first.about.positive:
            yield from rates.local_slopes(first)
        if first.about.role == "score":
            yield from rates.decomposition(self.results)
            yield from thresholds.utility(self.results, self.part.utility_curves)

    @cached_property
    def _charts(self) -> dict[Answer, Chart]:
        """Each outcome's main chart. A positive one along n gets its slopes."""
        charts = {answer: next(outcomes.against(answer)) for answer in self.answers}
        for it, chart in charts.items():
            if it.about.positive and chart.x_label == N_LABEL and it.is_stated.all():
                charts[it] = replace(next(rates.rates(it)), name=self._file_name("rates", it))
        return charts

    def _zippers(self, answer: Answer) -> list[Chart]:
        name = self._file_name("zipper", answer)
        return [replace(chart, name=name) for chart in replications.zipper(answer)]

    def _section(self, answer: Answer, said: list[str], floats: list[Chart | Table]) -> Section:
        heading = self.headed(capitalized(answer.name))
        return Section(heading, [Sentence("", sentence) for sentence in said], floats)

    def _file_name(self, kind: str, answer: Answer) -> str:
        """The files of the first outcome have no suffix."""
        return kind if answer is self.answers[0] else f"{kind}-{file_name(answer.outcome.variable)}"

    def headed(self, text: str) -> str:
        return f"{self.heading}: {text}" if self.heading else text


class SearchOutline(Outline):
    """A study that solves. Each setting has values of its own, so none are compared."""

    solved: Solved

    def __init__(self, part: Part, solved: Solved, in_suite: bool) -> None:
        super().__init__(part, [], in_suite)
        self.solved, self._said = solved, list(solved.sentences())
        self._chart, self._table = solution(solved), solved.table()

    def conclusion(self, level: float) -> Iterator[str]:
        yield from self._said[:MOST_NAMED]
        if self._said[MOST_NAMED:]:
            yield f"The table has all {len(self._said)} settings."

    def opening(self, level: float) -> tuple[Chart | None, Table]:
        drawn = [(self.answers[0], self._chart)] if self._chart.panels else []
        return outcome_figure(drawn), self._table

    def sections(self, level: float) -> Iterator[Section]:
        for answer in (it for it in self.answers if len(it.frame)):
            table = estimates_table(file_name(answer.outcome.variable), [answer], None)
            floats: list[Chart | Table] = [*self._zippers(answer), table]
            if answer is self.answers[0]:
                yield self._section(answer, self._said, [self._chart, self._table, *floats])
            else:
                charts = outcomes.against(answer, self.solved.search.along)
                yield self._section(answer, [], [*charts, *floats])

    def _more_charts(self, first: Answer) -> Iterator[Chart]:
        return iter(())


def outline_of(part: Part, findings: list[Finding], in_suite: bool) -> Outline:
    if search := part.results.search:
        return SearchOutline(part, Solved(part.results, search), in_suite)
    return Outline(part, findings, in_suite)
