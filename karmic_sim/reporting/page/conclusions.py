"""What was found, in words. Each sentence is one verdict or one tested statement, with its size."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from karmic_sim.base.text import capitalized, in_brackets, listed, number, percent
from karmic_sim.claims.overall import PASSES
from karmic_sim.claims.statements import MOST_NAMED, Answer, ErrorRanking, Statement
from karmic_sim.reporting.labels import contender_names, grouped, without
from karmic_sim.reporting.numbers import format_for, share_of, span
from karmic_sim.reporting.page.claims import JudgedClaim
from karmic_sim.reporting.page.fits import CAUSES
from karmic_sim.results.names import cell_name, dimension_name, label, shown, varying, where
from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.view import Labels, Results

_roughly = partial(number, digits=2)
_percent = partial(percent, digits=2)


def on_claims(lemmas: Sequence[JudgedClaim]) -> list[str]:
    """The first claim, then the gravest of the others, and then a count of the rest."""
    first, *rest = lemmas
    named = [it for it in rest if it.overall.kind == "violated" or it.text.is_own or len(rest) == 1]
    sentences = [_on_a_claim(first, in_full=True)]
    sentences += [_on_a_claim(it, in_full=len(named) < 3) for it in named[:MOST_NAMED]]
    others = [it for it in rest if not any(it is one for one in named[:MOST_NAMED])]
    if len(others) > 2:
        counts = Counter(it.overall.words for it in others).most_common()
        verdicts = listed(
            f"“{words}” for {count}" if counts[1:] else f"“{words}”" for words, count in counts
        )
        return [*sentences, f"For the other {len(others)} statements, the verdict is {verdicts}."]
    return sentences + [_on_a_claim(it, in_full=False) for it in others]


def _on_a_claim(lemma: JudgedClaim, in_full: bool) -> str:
    subject = f"{lemma.called}, that {lemma.text.gist}," if in_full else lemma.called
    inside, broken = lemma.among(inside=True), lemma.among("violated", inside=True)
    if not inside:
        return f"{subject} is untested: no setting here is known to meet its assumptions."
    shown_checks = broken or inside
    checks = share_of(len(broken or lemma.among(*PASSES, inside=True)), len(inside), "check")
    if lemma.claim.assumptions:
        checks += " inside its assumptions"
    estimates = [it.decision.estimate for it in shown_checks]
    size, (quantity, *others) = "", dict.fromkeys(it.quantity for it in shown_checks)
    if not others and np.isfinite(estimates).any():
        size = f", where the {quantity} is {span(estimates, format_for(estimates))}"
    if broken and all(found.case == "counterexample" for found in broken):
        return f"{subject} fails on a counterexample: {lemma.fault}."
    if broken:
        consequence = f": {lemma.fault}" if lemma.text.flaw else size
        return f"{subject} fails in {checks}{consequence}."
    stands = {
        "limited": f"{lemma.overall.words}, but is false in general",
        "provisional": "is provisionally upheld",
    }.get(lemma.overall.kind, f"is {lemma.overall.words}")
    return f"{subject} {stands}: it passes {checks}{size if in_full else ''}."


class Wording:
    """Puts the statements of one outcome into sentences."""

    def __init__(self, answer: Answer) -> None:
        self._answer, self._what = answer, answer.name
        self._variable = shown("variable", answer.outcome.variable)
        self._values = answer.frame["estimate"].to_numpy()
        self._names = np.array(contender_names(answer.labels))
        self._in_distance = "" if answer.target is None else " in distance from the target"

    def sentences(self, level: float, most: int, with_missing: bool = True) -> list[str]:
        """The first few statements, and those without which they would mislead.

        Those are the first clear finding, each clear miss of a constraint, and who is unranked.
        """
        every = self._answer.statements(level)
        clear = [at for at, it in enumerate(every) if it.is_clear]
        needed = clear if self._answer.about.allowed else clear[:1]
        unranked = ("barred", "missing") if with_missing else ("barred",)
        needed += [at for at, it in enumerate(every) if it.kind in unranked]
        found = [it for at, it in enumerate(every) if at < most or at in needed]
        return list(map(self.sentence, found))

    def sentence(self, statement: Statement) -> str:
        words: dict[str, Callable[[Statement], str]] = {
            "best": self._best,
            "tie": self._tie,
            "behind": self._behind,
            **dict.fromkeys(("above", "below", "near"), self._aim),
            **dict.fromkeys(("rises", "falls"), self._trend),
            "level": self._level,
            "missing": self._missing,
            "few": self._few,
            "allowed": self._allowed,
            "barred": self._barred,
        }
        return capitalized(words[statement.kind](statement)) + "."

    def _best(self, it: Statement) -> str:
        second, *more = dict.fromkeys(self._names[it.others])
        second = "the next" if more else second
        lead = f"{self._names[it.rows[0]]} has {self._superlative}{self._place(it.rows)}"
        if len(it.rows) == 1:
            ours, theirs = _told_apart(self._values[it.rows[0]], self._values[it.others[0]])
            return f"{lead}: it is {ours}, against {theirs} for {second}"
        if ratios := self._ratios(it.others, it.rows):
            return f"{lead}: that of {second} is {ratios} times as large"
        return f"{lead}: it leads {second} by {span(it.sizes, _roughly)}{self._in_distance}"

    def _tie(self, it: Statement) -> str:
        names, settings = dict.fromkeys(self._names[it.rows]), {*self._answer.settings[it.rows]}
        who = listed(names) if len(names) <= MOST_NAMED else f"{len(names)} contenders"
        if len(it.rows) < len(names) * len(settings):
            who = f"two or more of {who}"
        gap = f"differ by at most {_roughly(np.fmax.reduce(it.sizes))}{self._in_distance}"
        gap = gap if it.sizes.any() else "are equal"
        return f"{who} tie for {self._superlative}{self._place(it.rows)}: they {gap}"

    def _behind(self, it: Statement) -> str:
        lead = f"{self._names[it.rows[0]]} is clearly behind in the {self._what}"
        if ratios := self._ratios(it.rows, it.others):
            return f"{lead}{self._place(it.rows)}, with {ratios} times the leader's"
        return f"{lead}{self._place(it.rows)}, by {span(it.sizes, _roughly)}{self._in_distance}"

    def _aim(self, it: Statement) -> str:
        answer, who, place = self._answer, self._with(it), self._place(it.rows)
        off = {"above": "is too high", "below": "is too low"}
        if not answer.is_about_bias:
            verdict = off.get(it.kind, "is not clearly off its target")
            sizes = f"it is {self._span(it.rows)}, and should be {number(answer.target or 0, 6)}"
            return f"{who}the {self._what} {verdict}{place}: {sizes}"
        if answer.outcome.truth in answer.about.axes:  # A curve that should be its own axis.
            curve, gaps = f"{who}the {self._variable}", np.abs(self._values[it.rows])
            if it.kind in off:
                return f"{curve} lies {it.kind} the diagonal{place}, by {span(gaps, _roughly)}"
            most = _roughly(gaps.max())
            return f"{curve} is not clearly off the diagonal{place}: the gap is at most {most}"
        table, verdict = answer.performance.iloc[it.rows], off.get(it.kind, "has no clear bias")
        said = [f"its bias is {self._span(it.rows)}"]
        said.append(f"its RMSE is {span(table['rmse'], _roughly)}")
        if "coverage" in table:
            said.append(f"its intervals cover in {span(table['coverage'], percent)}")
        return f"{who}the {self._variable} {verdict}{place}: {listed(said)}"

    def _allowed(self, it: Statement) -> str:
        who, missed = self._with(it), span(self._values[it.rows], _percent)
        too_often = self._place(it.others)
        if len({*self._answer.allowed}) > 1:
            who = f"{self._place(it.rows).strip()}, {who}".lstrip(", ")
            too_often = "" if len(it.others) == len(it.rows) else too_often
        verdict = f": that is clearly too often{too_often}" if len(it.others) else ""
        return (
            f"{who}the constraint is missed in {missed} of the replications, where "
            f"{percent(it.sizes[0], 6)} is allowed{verdict}"
        )

    def _barred(self, it: Statement) -> str:
        names = listed(dict.fromkeys(self._names[it.rows]), "or")
        return (
            f"the {self._what} of {names} is left unranked{self._place(it.rows)}, since the "
            "constraint is clearly missed too often"
        )

    def _trend(self, it: Statement) -> str:
        (first,), (last,), cells = it.rows, it.others, self._answer.labels
        series = cell_name(without(cells[first], "n"), varying([*self._settings.values()]))
        start, end = _told_apart(self._values[first], self._values[last])
        change = (
            f"the {self._what} {it.kind} from {start} to {end} as the sample grows from "
            f"{cells[first]['n']:,} to {cells[last]['n']:,} rows"
        )
        return f"with {series}, {change}" if series else change

    def _level(self, it: Statement) -> str:
        values, size = self._span(it.rows), self._answer.labels[it.rows[0]]["n"]
        if " to " in values:
            causes = "the setting or the contender" if self._answer.has_rivals else "the setting"
            values += f", depending on {causes}"
        return f"with {size:,} rows the {self._what} is {values}"

    def _missing(self, it: Statement) -> str:
        own = self._answer.cells.replications[it.rows]
        status = own.status[own.planned & ~own.has_value]
        lost = status[is_lost(status)]
        causes = Counter(f"the fit or the measure {CAUSES[Status(code)]}" for code in lost)
        causes["it is undefined there"] = len(status) - len(lost)
        [(cause, count)] = causes.most_common(1)
        because = "since" if count == len(status) else "mostly since"
        names, what = dict.fromkeys(self._names[it.rows]), self._variable
        if self._answer.has_rivals and len(names) <= MOST_NAMED:
            what += f" of {listed(names, 'or')}"
        return (
            f"the {what} has no value in {span(it.sizes, _percent)} of the replications"
            f"{self._place(it.rows)}, {because} {cause}, so it is not stated or ranked there"
        )

    def _few(self, it: Statement) -> str:
        return f"there are too few replications to compare the {self._what}{self._place(it.rows)}"

    @property
    def _superlative(self) -> str:
        if self._answer.is_about_bias:
            return f"the least {self._what}"
        if self._answer.target is not None:
            return f"the {self._what} nearest to {number(self._answer.target, 6)}"
        best = "highest" if self._answer.about.better == "higher" else "lowest"
        return f"the {best} {self._what}"

    def _with(self, it: Statement) -> str:
        return f"with {self._names[it.rows[0]]}, " if self._answer.has_rivals else ""

    def _ratios(self, rows: np.ndarray, others: np.ndarray) -> str:
        """These estimates over the others; empty unless they are compared by ratios."""
        about, tops, bottoms = self._answer.about, self._values[rows], self._values[others]
        if not (about.positive and about.target is None and (np.minimum(tops, bottoms) > 0).all()):
            return ""
        return span(tops / bottoms, lambda ratio: _told_apart(ratio, 1.0, least=2)[0])

    def _span(self, rows: np.ndarray) -> str:
        """The estimates, with the two to four digits that their Monte Carlo error supports."""
        with np.errstate(all="ignore"):
            ratios = np.abs(self._values[rows]) / self._answer.frame["se"].to_numpy()[rows]
        digits = np.log10(np.clip(np.fmax.reduce(ratios, initial=1), 1, 1e3)) + 1
        return span(self._values[rows], partial(number, digits=max(math.ceil(digits), 2)))

    def _place(self, rows: np.ndarray) -> str:
        """Such as " in 2 of 6 settings (α = 1)"; nothing if the study has one setting."""
        every, own = [*self._settings.values()], {*self._answer.settings[rows]}
        chosen = [cell for setting, cell in self._settings.items() if setting in own]
        if len(every) == 1:
            return ""
        which = in_brackets(where(chosen, every))
        for axis in self._answer.about.axes:
            if chosen != every:
                return f" at {share_of(len(chosen), len(every), 'point')}{which}"
            count = len(grouped(((cell, None) for cell in every), axis))
            points = f" at every {dimension_name(axis)} from {span(it[axis] for it in every)}"
            return f"{points}, in {share_of(count, count, 'setting')}" if count > 1 else points
        return f" in {share_of(len(chosen), len(every), 'setting')}{which}"

    @cached_property
    def _settings(self) -> dict[int, Labels]:
        """The labels of each setting that has a usable contender."""
        answer, rows = self._answer, np.flatnonzero(self._answer.is_usable)
        apart = answer.rivals_differ_in
        return {answer.settings[row]: without(answer.labels[row], *apart) for row in rows}


class ErrorWording(Wording):
    """Its rivals are several estimates of one truth, so a contender is part of the setting."""

    def __init__(self, answer: ErrorRanking) -> None:
        super().__init__(answer)
        names = [f"the {shown('variable', it.outcome.variable)}" for it in answer.answers]
        self._names = np.array(names)[answer.cells.positions["outcome"]]
        self._what, self._values = "RMSE", np.sqrt(self._values)


def _told_apart(one: float, other: float, least: int = 3) -> tuple[str, str]:
    """Both numbers, with enough digits to show how they differ."""
    with np.errstate(all="ignore"):
        closeness = np.log10(np.float64(max(abs(one), abs(other))) / abs(one - other))
    digits = int(np.clip(np.nan_to_num(closeness) + 2, least, 10))
    return number(one, digits), number(other, digits)


def on_rows(studies: Iterable[Results]) -> list[str]:
    """A sentence on how many rows the models had, wherever that is not n."""
    tables = []
    for results in studies:
        cells = results.cells("excess")
        labels = cells.index.to_frame(index=False)[["estimator", "n"]]
        rows = np.fmax.reduce(results.read_at(cells, "n_train"), axis=-1)
        tables.append(labels.assign(rows=rows))
    every = pd.concat(tables)
    fewer = every[every["rows"] < every["n"]]
    if fewer.empty:
        return []
    names, who = fewer["estimator"].unique(), "Some models are"
    if len(fewer) == len(every):
        who = "Each model is"
    elif every["estimator"].isin(names).sum() == len(fewer) and len(names) <= MOST_NAMED:
        who = f"With {listed(label(name, 'estimator') for name in names)} the model is"
    most = fewer["n"].max()
    some = span(fewer.loc[fewer["n"] == most, "rows"], "{:,.0f}".format)
    example = ", for example" if fewer["n"].nunique() > 1 else ""
    return [f"{who} fitted to only a part of the sample: {some} of {most:,} rows{example}."]
