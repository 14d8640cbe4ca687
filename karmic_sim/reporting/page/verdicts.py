"""Each claim's verdicts, over all the studies of a report, in sentences and as a table."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.claims.base import Claim, Text
from karmic_sim.claims.custom import RateClaim
from karmic_sim.claims.findings import Decision, Finding, Verdict
from karmic_sim.claims.registry import CLAIMS
from karmic_sim.reporting.columns import format_for
from karmic_sim.reporting.display import shown
from karmic_sim.reporting.estimates import left_out_column
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.page.gists import COSTS, GISTS, GISTS_BY_SOURCE, MAIN_CLAIM
from karmic_sim.reporting.page.standing import PASSES, TONES, Standing, consequence, standing_of
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import (
    ABSENT,
    Labels,
    Sentence,
    capitalized,
    cell_name,
    listed,
    number,
    varying,
    where,
    with_limits,
    with_typeset_numbers,
)

PAPER = "Yan, Koyejo, Zhong and Ravikumar (ICML 2018)"
CAVEAT = (
    f"The assumptions are reconstructed from the proofs in the supplement of {PAPER}; the main "
    "paper may state more. A violation outside them is no error of the paper's."
)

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

    @property
    def short_source(self) -> str:
        return short_source(self.text)

    @property
    def is_new(self) -> bool:
        """Whether it is this package's own result, and not the paper's."""
        return self.text.source.startswith("New")

    @property
    def called(self) -> str:
        """As the subject of a sentence."""
        if self.text.plain:
            return f"the claim “{self.text.title}”"
        if self.is_new:
            return "the new " + ("bound" if "bound" in self.id else "result")
        return (
            f"the main theorem ({self.text.source})" if self.id == MAIN_CLAIM else self.short_source
        )

    @property
    def gist(self) -> str:
        """What it says, as a clause."""
        if self.text.plain:
            return _continued(self.text.statement)
        return GISTS_BY_SOURCE.get(self.text.source) or GISTS[self.id]

    @property
    def caption(self) -> str:
        return f"{capitalized(self.called)} says that {self.gist}."

    @property
    def rank(self) -> tuple[int, int, bool]:
        """Lower for what matters more. Only a false rate precedes the main theorem."""
        tone = self.standing.tone
        gravity = list(COSTS).index(self.consequence) if self.consequence else len(COSTS)
        if tone == "violated" and self.consequence in ("a false rate", "not known"):
            return 0, gravity, False
        if self.id == MAIN_CLAIM and tone != "untested":
            return 1, 0, False
        return 2 + TONES.index(tone), gravity, not self.text.plain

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
            reason = with_typeset_numbers(reasons.most_common(1)[0][0])
            reason = reason if len(reasons) == 1 else f"For example, {_continued(reason)}"
            text = f"{self.place(undecided)}. {reason}"
            text += _seeds_to_settle(undecided[0][1].decision) * (len(undecided) == 1)
            yield Sentence("Inconclusive", text, tone="inconclusive")
        if not self.checks:
            yield Sentence("Untested:", "these results have no cell to which it applies.")

    def reasons(self) -> Iterator[Sentence]:
        dims = varying(labels for labels, _ in self.checks)
        for labels, found in self.checks[:MAX_ROWS]:
            lead = f"{cell_name(labels, dims)}: {found.decision.verdict}.".removeprefix(": ")
            yield Sentence(
                lead, with_typeset_numbers(found.reason) + _seeds_to_settle(found.decision)
            )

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
        it, detail = found.decision, with_typeset_numbers(found.decision.reason)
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
        # Gaps that only rounding leaves are set in powers of ten, and all else in decimals.
        text = format_for((it.estimate for it in decisions), places=3)
        plain = format_for([], places=3)
        columns: dict[str, list[str]] = {
            "predicted": [plain(it.predicted) for it in decisions],
            "estimate": [text(it.estimate) for it in decisions],
            "limits": [_span(text, it.low, it.high) for it in decisions],
            "accepted band": [_span(plain, *it.band) for it in decisions],
            **left_out_column([it.n_failed for it in decisions]),
            "verdict": [it.verdict for it in decisions],
            "assumptions": ["not met" if found.unmet else "met" for found in findings],
        }
        quantities = listed(dict.fromkeys(found.quantity for found in findings), "or")
        caption = (
            f"{self.name}. The estimate is the {quantities}, with 95% Monte Carlo limits, or with "
            "its numerical error where nothing is simulated. The accepted band is what agrees "
            "with the claim."
        )
        cells = [labels for labels, _ in self.checks]
        name = f"verdicts-{file_name(self.id)}"
        table = labelled_table(name, caption, cells, columns, self.rows, words=2)
        tones = {
            (row, len(table.header) - 2): found.decision.verdict
            for row, found in enumerate(findings)
            if not found.unmet
        }
        return replace(table, tones=tones)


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


def _span(text: Callable[[float], str], low: float, high: float) -> str:
    if not low < high or text(low) == text(high):
        return ABSENT
    return f"≤ {text(high)}" if math.isinf(low) else f"[{text(low)}, {text(high)}]"


def _seeds_to_settle(decision: Decision) -> str:
    needed = decision.seeds_needed
    return f" About {needed:,.0f} seeds would settle it." if needed > 0 else ""


def _continued(sentence: str) -> str:
    """The sentence as it follows a colon."""
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]


def in_words(claim: Claim) -> Text:
    """Its text as `markup`, with no names from code."""
    text = claim.text
    if not isinstance(claim, RateClaim):
        return replace(text, source=text.source.replace("karmic_sim", "New"))
    statement = literal(text.statement).replace(
        f" of {literal(claim.variable)} is", f" {shown('variable', claim.variable)} is", 1
    )
    return replace(
        text, title=shown("claim", claim.id), statement=statement.replace(" n ", " $n$ ")
    )


def short_source(text: Text) -> str:
    """Such as "Lemma 5.2"."""
    if text.plain or text.source.startswith("New"):
        return text.title if text.plain else text.source.partition(";")[0]
    return text.source.partition(", and")[0] + ", tail" * ("tail of" in text.title)


def dockets(subject: Subject) -> list[Docket]:
    """The most important first, and otherwise in the paper's order."""
    claims = {claim.id: claim for part in subject.parts for claim in part.claims}
    checks = [
        ({"study": part.name} if subject.is_suite else {}, found)
        for part in subject.parts
        for found in part.findings
    ]
    made, is_quick = [], "--quick" in subject.command.split()
    for name in dict.fromkeys([*(name for name in CLAIMS if name in claims), *claims]):
        text = in_words(claims[name])
        own = [(at | {"case": f.case} | f.cell, f) for at, f in checks if f.claim == name]
        rows = subject.verdicts[subject.verdicts["claim"] == name]
        assumptions = tuple(assumption.text for assumption in claims[name].assumptions)
        made.append(Docket(name, text, assumptions, own, rows, claims[name].sources, is_quick))
    return sorted(made, key=lambda claim: min(lemma.rank for lemma in claim.lemmas))
