"""Each claim's verdicts, over all the studies of a report, in sentences and as tables."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.base.text import ABSENT, capitalized, in_brackets, listed, literal
from karmic_sim.claims.base import Claim, Text
from karmic_sim.claims.findings import Decision, Finding, Verdict
from karmic_sim.claims.overall import KINDS, PASSES, Overall, overall_verdict
from karmic_sim.reporting.markup import to_plain
from karmic_sim.reporting.numbers import format_for, share_of, with_typeset_numbers
from karmic_sim.reporting.page.sections import Sentence
from karmic_sim.reporting.tables import MAX_ROWS, Column, Table, labelled_table, left_out_column
from karmic_sim.results.names import cell_name, telling, varying, where
from karmic_sim.results.view import Labels, Results

_MOST_PLACES = 7
PAPER = "Yan, Koyejo, Zhong and Ravikumar (ICML 2018)"
CAVEAT = (
    f"The assumptions are reconstructed from the proofs in the supplement of {PAPER}; the main "
    "paper may state more. A violation outside them is no error of the paper's."
)


@dataclass(frozen=True)
class JudgedClaim:
    """One claim with all its checks. Its words are markup."""

    claim: Claim
    text: Text
    checks: list[Finding]
    rows: pd.DataFrame
    """Its part of the table of verdicts, in the same order."""
    is_quick: bool

    @property
    def lemmas(self) -> list["JudgedClaim"]:
        """One for each lemma that the claim gathers."""
        parts = [
            replace(
                self,
                text=replace(self.text, source=source, gist=gist, remark=""),
                checks=[found for found in self.checks if found.case == case],
            )
            for case, (source, gist) in self.claim.lemmas.items()
        ]
        return parts or [self]

    @property
    def anchor(self) -> str:
        return f"claim-{file_name(self.claim.id)}"

    @property
    def heading(self) -> str:
        return self.text.title + in_brackets("" if self.text.is_own else self.text.short_name)

    @property
    def called(self) -> str:
        """As the subject of a sentence."""
        if self.text.is_own:
            return f"The claim “{self.text.title}”"
        return f"The new result “{self.text.source}”" if self.text.is_new else self.text.source

    @property
    def caption(self) -> str:
        return f"{self.called} says that {self.text.gist}."

    @property
    def assumptions(self) -> str:
        return "; ".join(f"{it.subject} is {it.quality}" for it in self.claim.assumptions)

    @cached_property
    def overall(self) -> Overall:
        return overall_verdict(self.checks, self.text.flaw, quick=self.is_quick)

    @property
    def fault(self) -> str:
        """What is wrong with it and what follows, as a clause; empty if nothing is known to be."""
        if self.text.flaw:
            return self.text.flaw.what
        return "it is false where it is violated" if self.overall.kind == "violated" else ""

    def among(self, *verdicts: str, inside: bool | None = None) -> list[Finding]:
        return [
            found
            for found in self.checks
            if (not verdicts or found.decision.verdict in verdicts)
            and inside in (None, not found.unmet)
        ]

    def sentences(self) -> Iterator[Sentence]:
        """Where it fails, where it holds, and where that is not known."""
        if broken := self.among("violated", inside=True):
            lead = "Violated inside its assumptions" if self.claim.assumptions else "Violated"
            yield Sentence(lead, self._with_a_reason(broken), tone="violated")
        tone = self.overall.kind if self.overall.kind in ("upheld", "limited") else ""
        within = capitalized(self.overall.words) if tone else "Holds"
        for inside, lead in ((True, within), (False, "Holds even outside its assumptions")):
            if passed := self.among(*PASSES, inside=inside):
                grades = f": {tally(passed)}" if self.among("tight", "loose", inside=inside) else ""
                yield Sentence(lead, f"{self._place(passed)}{grades}.", tone=tone)
        if self.overall.caution:
            yield Sentence("Thin evidence.", self.overall.caution, tone="inconclusive")
        if broken := self.among("violated", inside=False):
            lacks = dict.fromkeys(literal(lack) for found in broken for lack in found.unmet)
            text = f"{self._place(broken)}, where {listed(lacks, 'or')}."
            yield Sentence("Fails outside its assumptions", text, tone="outside")
        if undecided := self.among("inconclusive"):
            yield Sentence("Inconclusive", self._with_a_reason(undecided), tone="inconclusive")
        if not self.checks:
            yield Sentence("Untested:", "these results have no cell to which it applies.")

    def reasons(self) -> Iterator[Sentence]:
        for found in self.checks[:MAX_ROWS]:
            lead = f"{self._name(found)}: {found.decision.verdict}.".removeprefix(": ")
            yield Sentence(lead, _with_seeds(found.reason, found.decision))

    def table(self) -> Table:
        decisions = [found.decision for found in self.checks]
        # Gaps that only rounding leaves are set in powers of ten, and all else in decimals.
        places = max(map(_places, decisions), default=3)
        text, plain = format_for((it.estimate for it in decisions), places), format_for([], places)
        columns = [
            Column("predicted", [plain(it.predicted) for it in decisions]),
            Column("estimate", [text(it.estimate) for it in decisions]),
            Column("limits", [_span(text, it.low, it.high) for it in decisions]),
            Column("accepted band", [_span(plain, *it.band) for it in decisions]),
            *left_out_column([it.n_failed for it in decisions]),
            Column("assumptions", ["not met" if it.unmet else "met" for it in self.checks], "text"),
        ]
        quantities = listed(dict.fromkeys(found.quantity for found in self.checks), "or")
        caption = (
            f"{self.heading}. The estimate is the {quantities}, with 95% Monte Carlo limits, or "
            "with its numerical error where nothing is simulated. The accepted band is what agrees "
            "with the claim."
        )
        name, cells = f"verdicts-{file_name(self.claim.id)}", list(map(_labels, self.checks))
        table = labelled_table(name, caption, cells, columns, self.rows)
        tones = ["" if it.unmet else it.decision.verdict for it in self.checks]
        # The verdict comes first, where a narrow screen shows it.
        verdicts = Column("verdict", [it.verdict for it in decisions], "text", tones)
        return replace(table, columns=[verdicts, *table.columns])

    @cached_property
    def _differing(self) -> list[str]:
        return varying(list(map(_labels, self.checks)))

    def _name(self, found: Finding) -> str:
        return cell_name(_labels(found), self._differing)

    def _place(self, chosen: list[Finding]) -> str:
        """Such as "in 3 of 9 checks (α = 0.5)"."""
        place = where(list(map(_labels, chosen)), list(map(_labels, self.checks)))
        return f"in {share_of(len(chosen), len(self.checks), 'check')}{in_brackets(place)}"

    def _with_a_reason(self, chosen: list[Finding]) -> str:
        first, *others = chosen
        reason = _with_seeds(first.decision.reason, first.decision)
        if any(found.decision.reason != first.decision.reason for found in others):
            reason = f"For example{in_brackets(self._name(first))}: {reason}"
        return f"{self._place(chosen)}. {reason}"


def told(results: Results, findings: list[Finding]) -> list[Finding]:
    """The findings with only the labels that say something."""
    return [replace(found, cell=telling(results, found.cell)) for found in findings]


def in_order(claims: Sequence[JudgedClaim]) -> list[JudgedClaim]:
    """The first that was declared, and then the others by their verdicts, the gravest first."""

    def gravity(claim: JudgedClaim) -> tuple[int, bool]:
        return min(KINDS.index(it.overall.kind) for it in claim.lemmas), bool(claim.text.flaw)

    return [*claims[:1], *sorted(claims[1:], key=gravity)]


def tally(findings: Iterable[Finding]) -> str:
    """Such as "2 tight, 3 hold"."""
    counts = Counter(found.decision.verdict for found in findings)
    names = {name: name for name in get_args(Verdict)}
    names["holds"] = "holds" if counts["holds"] == 1 else "hold"
    return ", ".join(f"{counts[name]:,} {word}" for name, word in names.items() if counts[name])


def claims_table(lemmas: Sequence[JudgedClaim], name: str) -> Table:
    names, links = [it.text.short_name for it in lemmas], [it.anchor for it in lemmas]
    kinds, verdicts, _ = zip(*(it.overall for it in lemmas), strict=True)
    columns = [
        Column("statement", names, "text", links=links),
        Column("verdict", verdicts, "text", tones=kinds),
        Column("what it says", [capitalized(it.text.gist) for it in lemmas], "prose"),
    ]
    if any(it.text.flaw for it in lemmas):
        faults = [capitalized(it.fault) or ABSENT for it in lemmas]
        columns.append(Column("what is wrong", faults, "prose"))
    data = pd.DataFrame(
        {
            "claim": it.claim.id,
            "source": to_plain(it.text.source),
            "verdict": it.overall.words,
            "consequence": it.fault or ABSENT,
            "inside": tally(it.among(inside=True)) or ABSENT,
            "outside": tally(it.among(inside=False)) or ABSENT,
        }
        for it in lemmas
    )
    caption = "Verdicts, from the checks that meet each statement's assumptions."
    return Table(name, caption, columns, data)


def _labels(found: Finding) -> Labels:
    return {"case": found.case} | found.cell


def _places(decision: Decision) -> int:
    """Three, or as many more as tell a simulation's limits from each other and from the band."""
    if not decision.seeds:
        return 3
    marks = {it for it in (0, decision.low, decision.high, *decision.band) if math.isfinite(it)}
    for places in range(3, _MOST_PLACES):
        if len({round(it, places) for it in marks}) == len(marks):
            return places
    return _MOST_PLACES


def _span(text: Callable[[float], str], low: float, high: float) -> str:
    if not low < high or text(low) == text(high):
        return ABSENT
    if math.isinf(low) or math.isinf(high):
        return f"≤ {text(high)}" if math.isinf(low) else f"≥ {text(low)}"
    return f"[{text(low)}, {text(high)}]"


def _with_seeds(reason: str, decision: Decision) -> str:
    if decision.seeds_needed > 0:
        reason += f" About {decision.seeds_needed:,.0f} seeds would settle it."
    return with_typeset_numbers(reason)
