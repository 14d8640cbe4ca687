"""What was found, in words. Each sentence is one verdict or one tested statement, with its size."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from karmic_sim.base.text import capitalized, counted, in_brackets, listed, number, percent
from karmic_sim.claims.overall import PASSES
from karmic_sim.claims.statements import MOST_NAMED, Accuracy, Answer, Statement
from karmic_sim.reporting.answers import (
    contender_names,
    is_about_bias,
    labels_of,
    name_of,
    settings_of,
)
from karmic_sim.reporting.numbers import format_for, span
from karmic_sim.reporting.page.claims import JudgedClaim
from karmic_sim.reporting.page.fits import CAUSES
from karmic_sim.results.names import cell_name, label, shown, varying, where
from karmic_sim.results.performance import performance_table
from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.view import Results

_roughly = partial(number, digits=2)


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
    checks = _share(len(broken or lemma.among(*PASSES, inside=True)), len(inside), "check")
    if lemma.claim.assumptions:
        checks += " inside its assumptions"
    estimates = [it.decision.estimate for it in shown_checks]
    size, (quantity, *others) = "", dict.fromkeys(it.quantity for it in shown_checks)
    if not others and np.isfinite(estimates).any():
        size = f", where the {quantity} is {span(estimates, format_for(estimates))}"
    if broken and all(found.case == "counterexample" for found in broken):
        return f"{subject} fails on a counterexample: {lemma.fault}."
    if broken:
        return f"{subject} fails in {checks}" + (
            f": {lemma.fault}." if lemma.text.flaw else f"{size}."
        )
    stands = {
        "limited": f"{lemma.overall.words}, but is false in general",
        "provisional": "is provisionally upheld",
    }.get(lemma.overall.kind, f"is {lemma.overall.words}")
    return f"{subject} {stands}: it passes {checks}{size if in_full else ''}."


def _share(count: int, total: int, noun: str) -> str:
    if total == 1:
        return f"the one {noun}" if count else f"no {noun}"
    if count == total:
        return f"both {noun}s" if total == 2 else f"all {total:,} {noun}s"
    return f"{f'{count:,}' if count else 'none'} of {total:,} {noun}s"


class Wording:
    """Puts the statements of one outcome into sentences."""

    def __init__(self, answer: Answer) -> None:
        self._answer, self._what = answer, name_of(answer)
        self._variable = shown("variable", answer.outcome.variable)
        self._cells, self._values = labels_of(answer), answer.frame["estimate"].to_numpy()
        self._names = np.array(contender_names(self._cells))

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
        }
        return capitalized(words[statement.kind](statement)) + "."

    def _best(self, it: Statement) -> str:
        runners_up = dict.fromkeys(self._names[it.others])
        second = next(iter(runners_up)) if len(runners_up) == 1 else "the next"
        lead = f"{self._names[it.rows[0]]} has {self._superlative}{self._place(it.rows)}"
        return f"{lead}: {self._gap(it.rows, it.others, it.sizes, second)}"

    def _tie(self, it: Statement) -> str:
        names, settings = list(dict.fromkeys(self._names[it.rows])), self._answer.settings[it.rows]
        who = listed(names) if len(names) <= MOST_NAMED else f"{len(names)} contenders"
        gap = f"differ by at most {_roughly(np.fmax.reduce(it.sizes))}{self._in_distance}"
        if not it.sizes.any():
            gap = "are equal"
        if len(it.rows) == len(names) * len({*settings}):
            return f"{who} tie for {self._superlative}{self._place(it.rows)}: they {gap}"
        return (
            f"there is a tie for {self._superlative}{self._place(it.rows)}: those that tie are "
            f"among {who}, and {gap}"
        )

    def _behind(self, it: Statement) -> str:
        lead = (
            f"{self._names[it.rows[0]]} is clearly behind in the {self._what}{self._place(it.rows)}"
        )
        if self._is_by_ratio(it.rows, it.others):
            ratios = self._values[it.rows] / self._values[it.others]
            return f"{lead}, with {_ratios(ratios)} times the leader's"
        return f"{lead}, by {span(it.sizes, _roughly)}{self._in_distance}"

    def _aim(self, it: Statement) -> str:
        who = f"with {self._names[it.rows[0]]}, " if self._answer.has_rivals else ""
        values, place = span(self._values[it.rows], self._exactly(it.rows)), self._place(it.rows)
        off = {"above": "is too high", "below": "is too low"}
        if not is_about_bias(self._answer):
            target = self._answer.about.target
            assert isinstance(target, float)
            verdict = off.get(it.kind, "is not clearly off its target")
            return (
                f"{who}the {self._what} {verdict}{place}: it is {values}, and should be "
                f"{number(target, 6)}"
            )
        table = self._performance.iloc[it.rows]
        sizes = [f"its bias is {values}", f"its RMSE is {span(table['rmse'], _roughly)}"]
        if "coverage" in table:
            sizes.append(f"its intervals cover in {span(table['coverage'], percent)}")
        return (
            f"{who}the {self._variable} {off.get(it.kind, 'has no clear bias')}{place}: "
            f"{listed(sizes)}"
        )

    def _allowed(self, it: Statement) -> str:
        who = f"with {self._names[it.rows[0]]}, " if self._answer.has_rivals else ""
        missed = span(self._values[it.rows], partial(percent, digits=2))
        if len({*self._answer.allowed}) > 1:
            who = f"{self._place(it.rows).strip()}, {who}".lstrip(", ")
        verdict = f": that is clearly too often{self._place(it.others)}" if len(it.others) else ""
        return (
            f"{who}the constraint is missed in {missed} of the replications, where "
            f"{percent(it.sizes[0], 6)} is allowed{verdict}"
        )

    def _trend(self, it: Statement) -> str:
        (first,), (last,) = it.rows, it.others
        series = cell_name(self._cells[first], [d for d in varying(self._usable) if d != "n"])
        start, end = _told_apart(self._values[first], self._values[last])
        least, most = (f"{self._cells[row]['n']:,}" for row in (first, last))
        change = (
            f"the {self._what} {it.kind} from {start} to {end} as the sample grows from {least} "
            f"to {most} rows"
        )
        return f"with {series}, {change}" if series else change

    def _level(self, it: Statement) -> str:
        values = span(self._values[it.rows], self._exactly(it.rows))
        over = ", depending on the setting or the contender" if " to " in values else ""
        if not self._answer.has_rivals:
            over = over.removesuffix(" or the contender")
        return f"with {self._cells[it.rows[0]]['n']:,} rows the {self._what} is {values}{over}"

    def _missing(self, it: Statement) -> str:
        own = self._answer.cells.replications[it.rows]
        status = own.status[own.planned & ~own.has_value]
        causes = Counter(
            f"the fit or the measure {CAUSES[Status(code)]}" for code in status[is_lost(status)]
        )
        causes["it is undefined there"] = int((~is_lost(status)).sum())
        cause = causes.most_common(1)[0][0]
        because = "since" if causes[cause] == len(status) else "mostly since"
        names = list(dict.fromkeys(self._names[it.rows]))
        who = (
            f" of {listed(names, 'or')}"
            if self._answer.has_rivals and len(names) <= MOST_NAMED
            else ""
        )
        return (
            f"the {self._variable}{who} has no value in "
            f"{span(it.sizes, partial(percent, digits=2))} "
            f"of the replications{self._place(it.rows)}, {because} {cause}, so it is not stated or "
            "ranked there"
        )

    def _few(self, it: Statement) -> str:
        return f"there are too few replications to compare the {self._what}{self._place(it.rows)}"

    @property
    def _superlative(self) -> str:
        about = self._answer.about
        if is_about_bias(self._answer):
            return f"the least {self._what}"
        if isinstance(about.target, float):
            return f"the {self._what} nearest to {number(about.target, 6)}"
        return f"the {'highest' if about.better == 'higher' else 'lowest'} {self._what}"

    @property
    def _in_distance(self) -> str:
        return (
            " in distance from the target" if isinstance(self._answer.about.target, float) else ""
        )

    def _gap(self, rows: np.ndarray, others: np.ndarray, sizes: np.ndarray, second: str) -> str:
        if len(rows) == 1:
            ours, theirs = _told_apart(self._values[rows[0]], self._values[others[0]])
            return f"it is {ours}, against {theirs} for {second}"
        if self._is_by_ratio(rows, others):
            return (
                f"that of {second} is {_ratios(self._values[others] / self._values[rows])} "
                "times as large"
            )
        return f"it leads {second} by {span(sizes, _roughly)}{self._in_distance}"

    def _is_by_ratio(self, rows: np.ndarray, others: np.ndarray) -> bool:
        about, values = self._answer.about, self._values[np.r_[rows, others]]
        return about.positive and about.target is None and bool((values > 0).all())

    def _exactly(self, rows: np.ndarray) -> Callable[[float], str]:
        """A format with the digits that the Monte Carlo error supports, from two to four."""
        with np.errstate(all="ignore"):
            ratios = np.abs(self._values[rows]) / self._answer.frame["se"].to_numpy()[rows]
        digits = np.log10(np.clip(np.fmax.reduce(ratios, initial=1), 1, 1e3)) + 1
        return partial(number, digits=max(math.ceil(digits), 2))

    def _place(self, rows: np.ndarray) -> str:
        """Such as " in 2 of 6 settings (α = 1)"; nothing if the study has one setting."""
        settings, usable = self._answer.settings, np.flatnonzero(self._answer.is_usable)
        every = dict(zip(settings[usable], self._settings, strict=True))
        chosen = [cell for setting, cell in every.items() if setting in settings[rows]]
        if len(every) == 1:
            return ""
        which = in_brackets(where(chosen, [*every.values()]))
        word, noun = ("at", "point") if self._answer.about.axes else ("in", "setting")
        return f" {word} {_share(len(chosen), len(every), noun)}{which}"

    @property
    def _settings(self) -> list[dict[str, object]]:
        return settings_of(self._usable)

    @cached_property
    def _usable(self) -> list[dict[str, object]]:
        return [self._cells[row] for row in np.flatnonzero(self._answer.is_usable)]

    @cached_property
    def _performance(self) -> pd.DataFrame:
        return performance_table(self._answer.results, self._answer.cells)


class AccuracyWording(Wording):
    """Its rivals are several estimates of one truth, so a contender is part of the setting."""

    def __init__(self, answer: Accuracy) -> None:
        super().__init__(answer)
        names = [f"the {shown('variable', it.outcome.variable)}" for it in answer.answers]
        self._names = np.array(names)[answer.cells.positions["outcome"]]
        self._what, self._values = "RMSE", np.sqrt(self._values)

    @property
    def _settings(self) -> list[dict[str, object]]:
        return self._usable


def _ratios(ratios: np.ndarray) -> str:
    return span(ratios, lambda ratio: _told_apart(ratio, 1.0, least=2)[0])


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
        tables.append(
            labels.assign(rows=np.fmax.reduce(results.read_at(cells, "n_train"), axis=-1))
        )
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
    return [
        f"{who} fitted to only a part of the sample: {some} of {counted(most, 'row')}{example}."
    ]
