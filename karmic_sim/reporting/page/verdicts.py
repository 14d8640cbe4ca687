"""Each claim's verdicts, over all the studies of a report, in sentences and as a table."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import pandas as pd

from karmic_sim.claims.base import Consequence, Text
from karmic_sim.claims.findings import Decision, Finding, Verdict
from karmic_sim.claims.registry import CLAIMS
from karmic_sim.names import file_name
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.page.standing import PASSES, TONES, Standing, consequence, standing_of
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import (
    ABSENT,
    Labels,
    Sentence,
    cell_name,
    counted,
    left_out,
    listed,
    number,
    varying,
    where,
    with_limits,
)

PAPER = "Yan, Koyejo, Zhong and Ravikumar (ICML 2018)"
CAVEAT = (
    f"The assumptions are reconstructed from the proofs in the supplement of {PAPER}; the main "
    "paper may state more. A violation outside them is no error of the paper's."
)
_MOST_SPELLED_OUT = 6

Check = tuple[Labels, Finding]


@dataclass(frozen=True)
class Docket:
    """One claim with all its findings. Its words are `markup`."""

    id: str
    text: Text
    assumptions: tuple[str, ...]
    checks: list[Check]
    rows: pd.DataFrame
    """Its part of the verdict table, in the same order."""
    sources: dict[str, str]
    is_quick: bool

    @property
    def lemmas(self) -> list["Docket"]:
        """One for each lemma that the claim gathers."""
        parts = [
            replace(
                self,
                text=replace(self.text, source=source, remark=""),
                checks=[check for check in self.checks if check[1].case == case],
            )
            for case, source in self.sources.items()
        ]
        return parts or [self]

    @property
    def anchor(self) -> str:
        return f"claim-{file_name(self.id)}"

    @property
    def name(self) -> str:
        return self.text.title if self.text.plain else f"{self.text.title} ({self.text.source})"

    def among(self, *verdicts: str, inside: bool | None = None) -> list[Check]:
        return [
            (labels, found)
            for labels, found in self.checks
            if (not verdicts or found.decision.verdict in verdicts)
            and inside in (None, not found.unmet)
        ]

    @cached_property
    def standing(self) -> Standing:
        return standing_of([found for _, found in self.checks], self.text.flaw, quick=self.is_quick)

    @property
    def consequence(self) -> str:
        broken = [found for _, found in self.among("violated", inside=True)]
        return consequence(broken, self.text.flaw)

    def tally(self, inside: bool) -> str:
        return tally(found for _, found in self.among(inside=inside)) or ABSENT

    def sentences(self) -> Iterator[Sentence]:
        """Where it fails, where it holds, and where that is not known."""
        if broken := self.among("violated", inside=True):
            lead = "Violated" + " inside its assumptions" * bool(self.assumptions)
            yield Sentence(lead, self._failure(broken), tone="violated")
        tone = self.standing.tone
        within = self.standing.words.capitalize() if tone in ("upheld", "limited") else "Holds"
        for inside, lead in ((True, within), (False, "Holds even outside its assumptions")):
            if upheld := self.among(*PASSES, inside=inside):
                kinds = f": {tally((found for _, found in upheld), spoken=True)}"
                graded = bool(self.among("tight", "loose", inside=inside))
                text = f"{self.place(upheld)}{kinds * graded}."
                yield Sentence(lead, text, tone=tone if tone in ("upheld", "limited") else "")
        if self.standing.caution:
            yield Sentence("Thin evidence.", self.standing.caution, tone="inconclusive")
        if self.among("violated", inside=False):
            yield Sentence("Fails outside its assumptions", self.outside(), tone="outside")
        if undecided := self.among("inconclusive"):
            reasons = Counter(found.decision.reason for _, found in undecided)
            reason = literal(reasons.most_common(1)[0][0])
            reason = reason if len(reasons) == 1 else f"For example, {_continued(reason)}"
            text = f"{self.place(undecided)}. {reason}"
            yield Sentence("Inconclusive", text, tone="inconclusive")
        if not self.checks:
            yield Sentence("Untested:", "these results have no cell to which it applies.")

    def headline(self) -> Sentence:
        inside, upheld = self.among(inside=True), self.among(*PASSES, inside=True)
        within = " inside its assumptions" * bool(self.assumptions)
        if broken := self.among("violated", inside=True):
            text = f"It fails{within} {self._failure(broken)}"
            text += f" It holds {self.place(upheld)}." if upheld else ""
        elif not inside:
            text = "No cell of these results is known to meet its assumptions."
        else:
            start = (
                f"Its assumptions are met {self.place(inside)}. Of these"
                if within and len(inside) < len(self.checks)
                else "Of its checks"
            )
            text = f"{start}, {tally((found for _, found in inside), spoken=True)}."
        if self.standing.caution:
            text += f" {self.standing.caution}"
        if self.standing.tone == "inconclusive":
            undecided = self.among("inconclusive", inside=True)[0][1].decision
            text += f" {literal(undecided.reason)}{_seeds_to_settle(undecided)}"
        if self.text.flaw and not broken:
            text += " It is false in general."
        if self.consequence:
            text += f" Consequence: {self.consequence}."
        if self.text.remark and (self.text.flaw or self.standing.tone in ("violated", "upheld")):
            text += f" From the theory: {_continued(self.text.remark)}"
        source = "" if self.text.plain else f" ({self.text.source})"
        lead = f"{self.standing.words.capitalize()}: “{self.text.title}”{source}."
        return Sentence(lead, text, self.anchor, self.standing.tone)

    def reasons(self) -> Iterator[Sentence]:
        dims = varying(labels for labels, _ in self.checks)
        for labels, found in self.checks[:MAX_ROWS]:
            lead = f"{cell_name(labels, dims)}: {found.decision.verdict}.".removeprefix(": ")
            yield Sentence(lead, literal(found.reason) + _seeds_to_settle(found.decision))

    def place(self, chosen: list[Check]) -> str:
        """Such as "in 3 of 9 checks (α = 0.5)"."""
        if len(chosen) == len(self.checks):
            few = {1: "in its one check", 2: "in both checks"}
            return few.get(len(chosen), f"in all {len(chosen):,} checks")
        taken = {id(found) for _, found in chosen}
        others = [labels for labels, found in self.checks if id(found) not in taken]
        cells = [labels for labels, _ in chosen]
        place = where(cells, others)
        if 4 * len(others) < len(cells) and (rest := where(others, cells, exactly=True)):
            place = f"all but {rest}"
        return f"in {len(chosen):,} of {len(self.checks):,} checks" + f" ({place})" * bool(place)

    def outside(self) -> str:
        broken = self.among("violated", inside=False)
        lacks = dict.fromkeys(lack for _, found in broken for lack in found.unmet)
        return f"{self.place(broken)}, where {listed(map(literal, lacks), 'or')}."

    def _failure(self, broken: list[Check]) -> str:
        found = broken[0][1]
        it, detail = found.decision, literal(found.decision.reason)
        if found.quantity.startswith("slope") and found.case == "simulated":
            estimate, limits = with_limits(it.estimate, it.low, it.high)
            detail = f"The {found.quantity} is {estimate} {limits}, against {number(it.predicted)}."
        if len(broken) > 1:
            first = cell_name(broken[0][0], varying(labels for labels, _ in self.checks))
            detail = f"For example ({first}): {_continued(detail)}"
        return f"{self.place(broken)}. {detail}"

    def table(self) -> Table:
        findings = [found for _, found in self.checks]
        decisions = [found.decision for found in findings]
        estimates = [with_limits(it.estimate, it.low, it.high) for it in decisions]
        columns: dict[str, list[str]] = {
            "predicted": [number(it.predicted) for it in decisions],
            "band": [_band(it) for it in decisions],
            "estimate": [estimate for estimate, _ in estimates],
            "limits": [limits for _, limits in estimates],
            "left out": [f"{it.n_failed:,}" for it in decisions],
            "verdict": [it.verdict for it in decisions],
            "assumptions": ["not met" if found.unmet else "met" for found in findings],
        }
        quantities = listed(dict.fromkeys(found.quantity for found in findings), "or")
        caption = (
            f"{self.name}. The estimate is the {quantities}, with 95% Monte Carlo limits, or with "
            "its numerical error where nothing is drawn. The band is what agrees with the claim."
        )
        if not any(it.n_failed for it in decisions):
            del columns["left out"]
            caption += left_out(0)
        cells = [labels for labels, _ in self.checks]
        name = f"verdicts-{file_name(self.id)}"
        return labelled_table(name, caption, cells, columns, self.rows, words=2)


def tally(findings: Iterable[Finding], *, spoken: bool = False) -> str:
    """Such as "2 tight, 3 hold", or when spoken, "2 are tight and 3 hold"."""
    counts = Counter(found.decision.verdict for found in findings)
    parts = []
    for name in get_args(Verdict):
        if count := counts[name]:
            one, many = (f"is {name}", f"are {name}") if spoken else (name, name)
            one, many = ("holds", "hold") if name == "holds" else (one, many)
            parts.append(f"{count:,} {one if count == 1 else many}")
    return listed(parts) if spoken else ", ".join(parts)


def _band(decision: Decision) -> str:
    low, high = decision.band
    if math.isnan(high):
        return ABSENT
    return f"≤ {number(high)}" if math.isinf(low) else f"[{number(low)}, {number(high)}]"


def _seeds_to_settle(decision: Decision) -> str:
    needed = decision.seeds_needed
    return f" About {needed:,.0f} seeds would settle it." if needed > 0 else ""


def _continued(sentence: str) -> str:
    """The sentence as it follows a colon."""
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]


def dockets(subject: Subject) -> list[Docket]:
    """In the paper's order, and then users' own."""
    claims = {claim.id: claim for part in subject.parts for claim in part.claims}
    checks = [
        ({"study": part.name} if subject.is_suite else {}, found)
        for part in subject.parts
        for found in part.findings
    ]
    made, is_quick = [], "--quick" in subject.command.split()
    for name in dict.fromkeys([*(name for name in CLAIMS if name in claims), *claims]):
        text = claims[name].text
        if text.plain:
            words = map(literal, (text.title, text.statement, text.source, text.remark))
            text = Text(*words, plain=True)  # type: ignore[misc, arg-type]
        own = [(at | {"case": f.case} | f.cell, f) for at, f in checks if f.claim == name]
        rows = subject.verdicts[subject.verdicts["claim"] == name]
        assumptions = tuple(assumption.text for assumption in claims[name].assumptions)
        made.append(Docket(name, text, assumptions, own, rows, claims[name].sources, is_quick))
    return made


def headlines(claims: list[Docket]) -> Iterator[Sentence]:
    """What was found, with violations inside the assumptions first, and of those the gravest."""
    gravity = {words: rank for rank, words in enumerate(get_args(Consequence))}
    lemmas = [lemma for claim in claims for lemma in claim.lemmas]
    lemmas.sort(key=lambda lemma: gravity.get(lemma.consequence, -1))
    for tone in TONES:
        group = [lemma for lemma in lemmas if lemma.standing.tone == tone]
        is_gathered = tone not in ("violated", "limited") and len(lemmas) > _MOST_SPELLED_OUT
        if is_gathered and len(group) > 1:
            lead = f"{tone.title()} inside their assumptions: {counted(len(group), 'claim')}."
            cautions = dict.fromkeys(lemma.standing.caution for lemma in group)
            names = "; ".join(lemma.name for lemma in group) + "."
            yield Sentence(lead, " ".join(filter(None, [names, *cautions])), tone=tone)
        else:
            yield from (lemma.headline() for lemma in group)
    for claim in lemmas:
        if claim.among("violated", inside=False):
            lead = f"Outside the assumptions of {claim.text.source}"
            text = f"the conclusion fails {claim.outside()} The claim does not cover that."
            yield Sentence(lead, text, claim.anchor, "outside")


def overview(claims: list[Docket]) -> Table:
    names = ["claim", "source", "verdict", "consequence"]
    lemmas = [lemma for claim in claims for lemma in claim.lemmas]
    rows = [
        [
            literal(lemma.id),
            lemma.text.source,
            lemma.standing.words,
            lemma.consequence or ABSENT,
            lemma.tally(True),
            lemma.tally(False),
        ]
        for lemma in lemmas
    ]
    data = pd.DataFrame(rows, columns=[*names, "inside", "outside"])
    data["claim"] = [lemma.id for lemma in lemmas]
    caption = "A verdict on each claim, decided by the checks that meet its assumptions."
    header = [*names, "inside the assumptions", "outside them"]
    return Table("claims", caption, header, rows, data, range(0))
