"""What was found, in two or three sentences without symbols, and the table that goes with them."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from karmic_sim.claims.decisions import MIN_SEEDS
from karmic_sim.claims.paper.rates import Rate
from karmic_sim.reporting.charts.claims import slopes_in_n
from karmic_sim.reporting.columns import numbers
from karmic_sim.reporting.contests import Contest
from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.markup import to_plain
from karmic_sim.reporting.outcome import Outcome, outcomes_of
from karmic_sim.reporting.page.gists import COSTS
from karmic_sim.reporting.page.standing import PASSES, TONES
from karmic_sim.reporting.page.verdicts import Docket
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.tables import Table
from karmic_sim.reporting.wording import (
    ABSENT,
    capitalized,
    cell_name,
    counted,
    label,
    listed,
    number,
    varying,
)
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.selection import in_design
from karmic_sim.results.summaries import summarize

MOST_ROWS = 8
_MOST_NAMED = 3
_CLEAR_ERRORS = 3
"""The standard errors by which a mean must miss its target to be called too high or too low."""


def on_claims(lemmas: Sequence[Docket]) -> list[str]:
    """The first lemma in full, then the errors by their cost, then the rest."""
    lead, *rest = lemmas
    broken = [lemma for lemma in rest if lemma.standing.tone == "violated"]
    sentences = [_in_full(lead)]
    if len(rest) == 1:
        return [*sentences, _in_full(rest[0])]
    if (
        broken
        and {it.consequence for it in broken} == {lead.consequence}
        and lead.standing.tone == "violated"
    ):
        verb = "fails" if len(broken) == 1 else "fail"
        sentences.append(
            f"{capitalized(_named(broken, 'more '))} {verb} too, with the same consequence."
        )
    elif broken:
        more = "more " * (lead.standing.tone == "violated")
        costs = [
            f"in {_named(group)} {cost}"
            for consequence, cost in COSTS.items()
            if (group := [lemma for lemma in broken if lemma.consequence == consequence])
        ]
        fail = counted(len(broken), f"{more}statement fails", f"{more}statements fail")
        sentences.append(f"{'But ' * (not more)}{fail}: {'; '.join(costs)}.")
    groups: dict[str, list[Docket]] = {}
    for lemma in rest:
        if lemma.standing.tone != "violated":
            groups.setdefault(lemma.standing.words, []).append(lemma)
    if groups:
        clauses = (f"{_named(group, 'other ')} {_stands(group)}" for group in groups.values())
        sentences.append(capitalized("; ".join(clauses)) + ".")
    return sentences


def _in_full(lemma: Docket) -> str:
    subject = f"{capitalized(lemma.called)}, that {lemma.gist},"
    inside, broken = lemma.among(inside=True), lemma.among("violated", inside=True)
    within = " that meet its assumptions" * bool(lemma.assumptions)
    if broken:
        is_exact = all(found.case == "counterexample" for _, found in broken)
        how = "on a counterexample" if is_exact else f"in {_share(len(broken), len(inside))}"
        return f"{subject} fails {how}{within * (not is_exact)}: {COSTS[lemma.consequence]}."
    if not inside:
        return f"{subject} is untested: no setting here is known to meet its assumptions."
    passed = _share(len(lemma.among(*PASSES, inside=True)), len(inside))
    within = within.replace("meet", "meets") if len(inside) == 1 else within
    return f"{subject} {_stands([lemma])}: it passes {passed}{within}{_speed(lemma)}."


def _speed(lemma: Docket) -> str:
    """What the slopes of the mean excess come to."""
    passed = slopes_in_n([found for _, found in lemma.among(*PASSES, inside=True)])
    slopes = [
        it.decision.estimate for it in passed if it.evidence and it.evidence.y_label == Rate.y_label
    ]
    if not slopes or max(slopes) >= 0:
        return ""
    ends = dict.fromkeys(number(10**-slope, 2) for slope in (max(slopes), min(slopes)))
    return f", where ten times the data divide the shortfall by {' to '.join(ends)}"


def _share(count: int, total: int) -> str:
    if total == 1:
        return "the one check" if count else "no check"
    some = {0: "none of", total: "all"}.get(count, f"{count:,} of")
    return f"{some} {total:,} checks"


def _stands(group: Sequence[Docket]) -> str:
    tone, words, _ = group[0].standing
    verb = "is" if len(group) == 1 else "are"
    if tone == "limited":
        holds = words if len(group) == 1 else words.replace("holds", "hold")
        return f"{holds} but {verb} false in general"
    return f"{verb} {'provisionally upheld' if tone == 'provisional' else words}"


def _named(group: Sequence[Docket], other: str = "") -> str:
    """Such as "Lemmas C.6 and C.3", or "12 statements"."""
    names = list(dict.fromkeys(lemma.called for lemma in group))
    if len(group) > _MOST_NAMED or len(names) < len(group):
        new = sum(lemma.is_new for lemma in group)
        share = f", {new} of them not in the paper," * (0 < new < len(group))
        return f"{len(group)} {other}statements{share}"
    if len(group) == 1 and group[0].is_new:
        return f"{names[0]}, that {group[0].gist},"
    if len(names) > 1 and all(name.startswith("Lemma ") for name in names):
        return "Lemmas " + listed(name.removeprefix("Lemma ") for name in names)
    return listed(names)


def claims_table(lemmas: Sequence[Docket], name: str, most: int | None = None) -> Table:
    """A row a lemma. Past `most` of them, those without an error share a row for each verdict."""
    alone = list(lemmas)
    if most and len(lemmas) > most:
        errors = (lemma for lemma in lemmas[1:] if lemma.standing.tone in ("violated", "limited"))
        alone = [lemmas[0], *errors][:most]
    groups = [[lemma] for lemma in alone]
    for tone in TONES:
        rest = [it for it in lemmas if it.standing.tone == tone and not any(it is x for x in alone)]
        groups += [rest] if rest else []

    rows = []
    for group in groups:
        first, is_one = group[0], len(group) == 1
        rows.append(
            [
                capitalized(first.short_source).replace(" ", "\u00a0", not first.text.plain)
                if is_one
                else f"{len(group)} others",
                capitalized(first.gist) if is_one else "Listed under “Claims”",
                first.standing.words,
                listed(dict.fromkeys(lemma.consequence for lemma in group)) or ABSENT,
            ]
        )
    data = pd.DataFrame(
        [
            [
                it.id,
                to_plain(it.text.source),
                it.standing.words,
                it.consequence or ABSENT,
                it.tally(True),
                it.tally(False),
            ]
            for it in lemmas
        ],
        columns=["claim", "source", "verdict", "consequence", "inside", "outside"],
    )
    return Table(
        name,
        "Verdicts, from the checks that meet each statement's assumptions.",
        ["statement", "what it says", "verdict", "what is wrong"],
        rows,
        data,
        range(0),
        tones={(at, 2): group[0].standing.tone for at, group in enumerate(groups)},
        links=[group[0].anchor if len(group) == 1 else "claims" for group in groups],
        prose=1,
    )


def on_contests(contests: Sequence[Contest]) -> list[str]:
    """The contests are those of one study, that of the most methods first."""
    several = rivalries(contests)
    if len(several) > 1:
        return _on_outcomes(several)
    others = (
        sentence
        for contest in contests[1:2]
        if contest.rivals
        for sentence in _on_rivals(contest)[:1]
    )
    return [*_on_rivals(contests[0]), *others]


def rivalries(contests: Sequence[Contest]) -> list[Contest]:
    """The first contest of each outcome."""
    firsts: dict[str, Contest] = {}
    for contest in contests:
        firsts.setdefault(contest.outcome.name, contest)
    return list(firsts.values())


def _on_rivals(contest: Contest) -> list[str]:
    scores, base, outcome = contest.scores(), contest.baseline_name, contest.outcome
    good, bad = contest.words
    measure = good + f" in {outcome.words}" * (not outcome.is_excess)

    sentences: list[str] = []

    def record(at: int, first: str, second: str) -> str:
        row = scores.iloc[at]
        counts = {good: int(row["wins"]), bad: int(row["losses"])}
        text = f"in {counts[first]:,} of {counted(int(row['settings']), 'setting')}"
        text += f" and {second} in {counts[second] or 'none'}"
        text += " (of the samples on which neither failed)" * bool(row["n_failed"])
        if outcome.is_excess and row["ratio"] > 0:
            text += f", with typically {number(row['ratio'], 2)} times the shortfall"
            text += " from the best possible classifier" * (not sentences)
        return text

    best, worst = (label(scores.index[at], contest.dim) for at in (0, -1))
    if not (scores["wins"] + scores["losses"]).any():
        if (scores["untested"] == scores["settings"]).all():
            return [f"There are too few replications to compare the methods with {base}."]
        return [f"No method differs clearly from {base} in {outcome.words}, in any setting."]
    if scores["wins"].iloc[0]:
        lead = f"Of {len(scores) + 1} methods, {best} does best: it" if len(scores) > 1 else best
        sentences.append(f"{lead} is clearly {measure} than {base} {record(0, good, bad)}.")
    elif len(scores) > 1 and not scores["wins"].any():
        sentences.append(f"None of {len(scores)} other methods is clearly {measure} than {base}.")
    if scores["losses"].iloc[-1] and (len(scores) > 1 or not sentences):
        lead = f"{worst} does worst: it" if len(scores) > 1 else worst
        what = f" in {outcome.words}" * (not outcome.is_excess and not sentences)
        sentences.append(f"{lead} is clearly {bad}{what} than {base} {record(-1, bad, good)}.")
    return list(map(capitalized, sentences)) or [f"No method is {good} than {base} throughout."]


def _on_outcomes(contests: Sequence[Contest]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for contest in contests:
        wins, losses, total = contest.scores()[["wins", "losses", "settings"]].sum()
        good, bad = contest.words
        if wins and losses:
            verdict = f"sometimes {good} and sometimes {bad}"
        elif wins or losses:
            share = (wins + losses) / total
            often = "always " if share == 1 else "mostly " if share > 0.5 else "sometimes "
            verdict = f"{often}{good if wins else bad}"
        else:
            verdict = "not clearly different"
        groups.setdefault(verdict, []).append(contest.outcome.words)
    first = contests[0]
    rivals = [label(rival, first.dim) for rival in first.rivals or first.oracles]
    who = listed(rivals) if len(rivals) <= _MOST_NAMED else f"the {len(rivals)} other methods"
    verb = "are" if rivals[1:] else "is"
    clauses = "; ".join(
        f"{verdict} in {listed(groups[verdict])}" for verdict in sorted(groups, key=_strength)
    )
    gaps = (
        f"{number(it.pairs['difference'].abs().max(), 2)} in {it.outcome.words}"
        for it in contests[:MOST_ROWS]
    )
    return [
        f"{capitalized(who)} {verb} compared with {first.baseline_name}.",
        f"{'They' if rivals[1:] else 'It'} {verb} {clauses}.",
        f"Over all settings and sizes, the differences reach {listed(gaps)}.",
    ]


def _strength(verdict: str) -> tuple[bool, bool]:
    return not verdict.startswith("always"), not verdict.startswith("mostly")


def contests_table(contests: Sequence[Contest]) -> Table:
    """How often the baseline is beaten: by each rival, or with several outcomes, on each."""
    several, first = rivalries(contests), contests[0]
    caption = f"Comparisons with {first.baseline_name}, counted by their result. "
    caption += "A difference is clear if a paired test finds it after Holm's correction."
    if len(several) > 1:
        kind, names = "outcome", [_directed(each) for each in several]
        scores = pd.DataFrame([each.scores().sum() for each in several])
        scores = scores[["wins", "losses", "settings"]].astype(int)
        sizes = {"largest difference": [it.pairs["difference"].abs().max() for it in several]}
        good, bad = "better", "worse"
    else:
        kind, scores, (good, bad) = "method", first.scores(), first.words
        if len(scores) > MOST_ROWS:
            caption += f" These are the best and the worst of {len(scores)} methods."
            scores = scores.iloc[[*range(MOST_ROWS // 2), *range(-MOST_ROWS // 2, 0)]]
        names = [label(rival, first.dim) for rival in scores.index]
        size = "ratio" if first.outcome.is_excess else "difference"
        sizes = {f"median {size}" + " of the excess" * first.outcome.is_excess: list(scores[size])}
    counts = {
        good: scores["wins"].tolist(),
        bad: scores["losses"].tolist(),
        "not clear": (scores["settings"] - scores["wins"] - scores["losses"]).tolist(),
    }
    columns: list[Iterable[str]] = [map("{:,}".format, column) for column in counts.values()]
    rows = [list(row) for row in zip(names, *columns, *map(numbers, sizes.values()), strict=True)]
    tones = {
        (row, column): tone
        for column, tone in ((1, "better"), (2, "worse"))
        for row in range(len(rows))
        if rows[row][column] != "0"
    }
    data = pd.DataFrame({kind: list(map(to_plain, names))} | counts | sizes)
    return Table("summary", caption, list(data), rows, data, range(1, 5), tones=tones)


def _directed(contest: Contest) -> str:
    return contest.outcome.words + " (better means lower)" * (not contest.outcome.aim)


def on_rows(parts: Sequence[Part]) -> list[str]:
    """A sentence on how many rows the models had, wherever that is not n."""
    rows = pd.concat(
        part.results["n_train"]
        .where(in_design(part.results).any("seed"))
        .to_series()
        .dropna()
        .reset_index()
        for part in parts
    )
    fewer = rows[rows["n_train"] < rows["n"]]
    if fewer.empty:
        return []
    who = "Each model is"
    if len(fewer) < len(rows):
        names = fewer["estimator"].unique()
        is_always = rows["estimator"].isin(names).sum() == len(fewer)
        who = "Some models are"
        if is_always and len(names) <= _MOST_NAMED:
            who = f"With {listed(label(name, 'estimator') for name in names)} the model is"
    most = fewer["n"].max()
    counts = np.unique(fewer.loc[fewer["n"] == most, "n_train"])
    some = listed((f"{count:,.0f}" for count in counts), "or")
    if len(counts) > _MOST_NAMED:
        some = f"{counts[0]:,.0f} to {counts[-1]:,.0f}"
    example = ", for example" if fewer["n"].nunique() > 1 else ""
    return [f"{who} fitted to only a part of the sample: {some} of {most:,} rows{example}."]


def on_means(part: Part) -> list[str]:
    """For a study with nothing to compare: how its first outcomes move with n, or their range."""
    first, *others = outcomes_of(part.results)
    return [_on_mean(part, first, True), *(_on_mean(part, each, False) for each in others[:1])]


def _on_mean(part: Part, outcome: Outcome, is_first: bool) -> str:
    results = as_contenders(part.results, outcome.name)
    summary = summarize(results, outcome.name).dropna(subset="mean").sort_values("n", kind="stable")
    what = "shortfall from the best possible classifier" if outcome.is_excess else outcome.words
    target = f"; it should be {outcome.target}" * bool(outcome.target)
    if summary.empty:
        return f"No result has a value of the {outcome.words}."
    cells = labels_of(summary)
    dims = [dim for dim in varying(cells) if dim != "n"]
    names = np.array([cell_name(cell, dims) for cell in cells])
    series = {str(name): rows for name, rows in summary.groupby(names, sort=False)}
    least, most = cells[0]["n"], cells[-1]["n"]
    complete = all({least, most} <= set(rows["n"]) for rows in series.values())
    if least < most and complete and len(series) <= _MOST_NAMED and "alpha" not in dims:
        moves = ", and ".join(_move(name, rows, outcome) for name, rows in series.items())
        growth = f", as the sample grows from {least:,} to {most:,} rows" * is_first
        return f"The mean {what} {moves}{growth}{target}."
    means = summary.loc[summary["n"] == most, "mean"]
    ends = dict.fromkeys([number(means.min()), number(means.max())])
    verb = "is" if len(ends) == 1 else "ranges over the settings from"
    return f"With {most:,} rows the mean {what} {verb} {' to '.join(ends)}{target}."


def _move(name: str, rows: pd.DataFrame, outcome: Outcome) -> str:
    """What one series of means does as n grows, and where that is clear, to its target."""
    means, place = rows["mean"].to_numpy(), f" with {name}" * bool(name)
    ends = f"from {number(means[0])} to {number(means[-1])}"
    if isinstance(target := outcome.goal.target, float) and rows["n_used"].min() >= MIN_SEEDS:
        gaps = means - target
        sides = np.sign(gaps) * (np.abs(gaps) > _CLEAR_ERRORS * rows["se"].to_numpy())
        if sides[0] and abs(gaps[-1]) < abs(gaps[0]) / 2:
            return f"nears its target{place} ({ends})"
        if sides[0] and (sides == sides[0]).all():
            return f"stays too {'high' if sides[0] > 0 else 'low'}{place} ({ends})"
    return f"goes {ends}{place}"
