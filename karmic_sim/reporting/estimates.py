"""The tables of an outcome: its estimates, its paired differences, and its spread over seeds."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.base.text import ABSENT, capitalized, in_brackets, percent
from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, holm
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.labels import baseline_of, contender_names, grouped, without
from karmic_sim.reporting.numbers import format_for, numbers, with_errors
from karmic_sim.reporting.tables import Column, Table, count_column, labelled_table, left_out_column
from karmic_sim.results.names import levels, shown, telling, varying
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.replications import MOST_MISSING, p_value
from karmic_sim.results.summaries import flat, summary_table
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Labels, Results

_ESTIMATE = "estimate (s.e.)"
_MOST_COLUMNS = 6
"""With more contenders than this, a table gives each a row."""

_Entries = dict[str, tuple[str, str]]
"""A row's text and tone under each head."""


def estimates_table(
    name: str, answers: Sequence[Answer], level: float | None, most: int = 0
) -> Table:
    """The outcomes' estimates. With `most`, settings are fixed until the table has so few rows.

    The answers must be all about a bias, or none of them. `level` is that of the tests which mark
    the best, or None if they are not to be ranked.
    """
    cells: list[Labels] = []
    for it in answers:
        words = shown("variable", it.outcome.variable) if it.is_about_bias else it.name
        cells += [{"outcome": words} | cell for cell in it.labels] if answers[1:] else it.labels
    rules = levels(cells).get("threshold_rule", [])
    if len(rules) == 1 and not any(it.has_rivals for it in answers):
        cells = [cell | {"threshold_rule": rules[0]} for cell in cells]  # Only some read it.
    if answers[1:] and answers[0].is_about_bias:
        level = None  # Each outcome has its own best, which would read as the best of the column.
    entries = [row for it in answers for row in _entries(it, level)]
    names = [name for it in answers for name in contender_names(it.labels)]
    across: tuple[str, ...] = ()
    if not answers[0].is_about_bias and 1 < len({*names}) <= _MOST_COLUMNS:
        across = CONTENDER
        entries = [{name: row[_ESTIMATE]} for name, row in zip(names, entries, strict=True)]

    kept = _few_rows(cells, across, most) if most else list(range(len(cells)))
    rows = grouped(((cells[at], entries[at]) for at in kept), *across)
    merged = [{head: it for own in parts for head, it in own.items()} for _, parts in rows]
    columns = []
    for head in dict.fromkeys(head for at in kept for head in entries[at]):
        texts, tones = zip(*(row.get(head, (ABSENT, "")) for row in merged), strict=True)
        columns.append(Column(head, texts, tones=tones))
    frames = (flat(it.performance).assign(outcome=it.outcome.variable) for it in answers)
    data = pd.concat(frames, ignore_index=True).iloc[kept]
    caption = _caption(answers, any("best" in column.tones for column in columns), data)
    if level and any(len(it.barred(level)) and it.has_rivals for it in answers):
        caption += " One that clearly misses its constraint too often is ranked only by its excess."
    return labelled_table(name, caption, [cell for cell, _ in rows], columns, data)


def _few_rows(cells: list[Labels], across: tuple[str, ...], most: int) -> list[int]:
    """The places of the cells at the largest n, and then at the first label of other settings."""
    kept = list(range(len(cells)))
    for dim in ("n", *varying([without(cell, "outcome", *CONTENDER) for cell in cells])):
        if len(grouped(((cells[at], at) for at in kept), *across)) > most:
            found = levels(cells[at] for at in kept).get(dim, [None])
            fixed = max(found) if dim == "n" else found[0]
            kept = [at for at in kept if cells[at].get(dim, fixed) == fixed]
    return kept


def _entries(answer: Answer, level: float | None) -> Iterator[_Entries]:
    frame, heads = answer.performance, {_ESTIMATE: ("estimate", "se")}
    if answer.is_about_bias:
        names = {"bias (s.e.)": "bias", "RMSE": "rmse", "coverage": "coverage"}
        heads = {head: (name, f"{name}_se") for head, name in names.items() if name in frame}
    texts = [_marked(frame[value], frame[error], answer.missing) for value, error in heads.values()]
    ahead = set(answer.not_behind(level)) if level and answer.has_rivals and answer.aim else set()
    for row, own in enumerate(zip(*texts, strict=True)):
        tones = ["best" if row in ahead else "", "", ""]
        yield dict(zip(heads, zip(own, tones, strict=False), strict=True))


def _marked(values: pd.Series, errors: pd.Series, missing: np.ndarray) -> list[str]:
    """Values with their errors. A dagger marks those that lack replications."""
    is_stated = missing <= MOST_MISSING
    texts = with_errors(values.where(is_stated), errors.where(is_stated))
    for row in np.flatnonzero(missing > 0):
        lacking = f"{percent(missing[row], 2)} missing"
        texts[row] = f"†\u00a0{texts[row]}" if is_stated[row] else lacking
    return texts


def _caption(answers: Sequence[Answer], has_bold: bool, data: pd.DataFrame) -> str:
    first, *others = answers
    if first.is_about_bias:
        what = f"The {'bias of each estimate' if others else first.name} and its RMSE"
    else:
        what = "Each outcome" if others else f"The {first.name}{in_brackets(first.aim)}"
    caption = f"{what}, with Monte Carlo standard errors in brackets."
    if has_bold:
        caption += " Bold marks the best in its setting, and any that is not clearly behind it."
    if data["n_failed"].any():
        caption += (
            " † marks an estimate that leaves out replications without a value. None is given if "
            f"over {MOST_MISSING:.0%} are missing."
        )
    return caption


def paired_table(name: str, answer: Answer) -> Table:
    """Each other contender against the baseline, in each setting."""
    against, baseline = baseline_of(answer)
    rivals, bases = answer.results.pairs(answer.cells, against)
    frame = answer.results.estimates(answer.cells, against=against)
    lead, statistic = rivals.replications.lead_over(bases.replications)
    missing = (frame["n_failed"] / (frame["n_used"] + frame["n_failed"])).to_numpy()
    is_stated = missing <= MOST_MISSING
    is_tested = is_stated & (lead.used >= MIN_SEEDS)
    is_clear = holm(np.where(is_tested, p_value(statistic, lead.used), np.nan))
    good, bad = ("better", "worse") if answer.aim else ("lower", "higher")
    verdicts = np.where(is_clear, np.where(statistic > 0, good, bad), "").tolist()
    columns = [Column("difference (s.e.)", _marked(frame["estimate"], frame["se"], missing))]
    if answer.about.positive:
        columns.append(Column("ratio", numbers(frame["ratio"].where(is_stated))))
    columns += [
        *left_out_column(frame["n_failed"]),
        Column("paired test", verdicts, "text", verdicts),
    ]
    caption = (
        f"The {answer.name} less that of {baseline}, on the seeds at which both have a value. "
        f"The last column is from tests at {FAMILY_LEVEL:.0%} with Holm's correction over "
        f"the table, on at least {MIN_SEEDS} seeds."
    )
    if answer.target is not None:
        caption += f" Better means nearer, since {answer.aim}."
    data = flat(frame.rename(columns={"estimate": "difference"}).assign(paired_test=verdicts))
    return labelled_table(name, caption, answer.labels_of(rivals), columns, data)


def spread_table(results: Results, variable: str) -> Table:
    """A variable's mean and quantiles, whatever its own summary, wherever it applies."""
    summary = summary_table(results, Outcome(variable), None).query("n_used + n_failed > 0")
    text = format_for(summary[["q05", "median", "q95"]].to_numpy().ravel())
    columns = [Column("mean (s.e.)", with_errors(summary["mean"], summary["se"]))]
    for head, name in {"5%": "q05", "median": "median", "95%": "q95"}.items():
        columns.append(Column(head, list(map(text, summary[name]))))
    caption = (
        f"{capitalized(shown('variable', variable))}: the mean with its Monte Carlo standard "
        "error, and quantiles, of the replications that have a value."
    )
    if "gain" in summary:
        columns.append(Column("gain", numbers(summary["gain"], 1)))
        caption += " The gain is the factor by which control variates cut the mean's variance."
    if results.data.attrs.keys() & {"precision", "solve"}:
        columns.append(count_column("seeds", summary["n_used"]))
    columns += left_out_column(summary["n_failed"])
    cells = [telling(results, it) for it in summary.index.to_frame(index=False).to_dict("records")]
    return labelled_table(f"mean-{file_name(variable)}", caption, cells, columns, flat(summary))
