"""The tables of an outcome: its estimates, its paired differences, and its spread over seeds."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.base.text import ABSENT, capitalized, in_brackets, percent
from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, holm
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import (
    aim_of,
    baseline_of,
    contender_names,
    is_about_bias,
    labels_of,
    name_of,
    settings_of,
)
from karmic_sim.reporting.numbers import format_for, numbers, with_errors
from karmic_sim.reporting.solutions import digits, solution_table, target_text
from karmic_sim.reporting.tables import Table, labelled_table
from karmic_sim.results.goal import Goal
from karmic_sim.results.names import dimension_name, levels, outcome_name, shown, telling, varying
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.performance import performance_table
from karmic_sim.results.replications import MOST_MISSING, p_value
from karmic_sim.results.solution import solutions
from karmic_sim.results.summaries import flat, summary_table
from karmic_sim.results.view import Labels, Results

_MOST_COLUMNS = 6
"""With more contenders than this, a table gives each a row."""


def left_out_column(counts: Collection[int]) -> dict[str, list[str]]:
    """Only where some row has left replications out."""
    return {"left out": [f"{count:,}" for count in counts]} if any(counts) else {}


def estimates_table(name: str, answers: Sequence[Answer], level: float, most: int = 0) -> Table:
    """The outcomes' estimates. With `most`, settings are fixed until the table has so few rows.

    The answers must be all about a bias, or none of them. `level` is that of their tests.
    """
    cells: list[Labels] = []
    frames, columns, leads = [], [], []
    for answer in answers:
        own = labels_of(answer)
        words = (
            shown("variable", answer.outcome.variable) if is_about_bias(answer) else name_of(answer)
        )
        cells += [{"outcome": words} | cell for cell in own] if len(answers) > 1 else own
        frame, texts = _entries(answer)
        frames.append(flat(frame).assign(outcome=answer.outcome.variable))
        columns.append(pd.DataFrame(texts))
        is_ranked = answer.has_rivals and bool(aim_of(answer)) and not answer.results.goal
        leads += (np.isin(range(len(own)), answer.not_behind(level)) & is_ranked).tolist()
    if len(rules := levels(cells).get("threshold_rule", [])) == 1 and not any(
        answer.has_rivals for answer in answers
    ):
        cells = [cell | {"threshold_rule": rules[0]} for cell in cells]  # Only some read it.
    texts, rows = pd.concat(columns).fillna(ABSENT), list(range(len(cells)))
    names = [it for answer in answers for it in contender_names(labels_of(answer))]
    is_wide = len(texts.columns) == 1 and 1 < len({*names}) <= _MOST_COLUMNS
    heads = settings_of(cells) if is_wide else cells
    for dim in ("n", *varying(settings_of(cells))):
        if most and len({repr(heads[row]) for row in rows}) > most and dim != "outcome":
            found = levels(cells[row] for row in rows).get(dim, [None])
            kept = max(found) if dim == "n" else found[0]
            rows = [row for row in rows if cells[row].get(dim, kept) == kept]

    places = {key: at for at, key in enumerate(dict.fromkeys(repr(heads[row]) for row in rows))}
    heading = dict.fromkeys(names[row] for row in rows) if is_wide else texts.columns
    entries, bold = {head: [ABSENT] * len(places) for head in heading}, set()
    for row in rows:
        place, own_heads = places[repr(heads[row])], [names[row]] if is_wide else list(heading)
        for head, text in zip(own_heads, texts.iloc[row], strict=True):
            entries[head][place] = text
        if leads[row]:
            bold.add((place, list(heading).index(own_heads[0])))
    firsts = list({repr(heads[row]): heads[row] for row in rows}.values())
    data = pd.concat(frames, ignore_index=True).iloc[rows]
    table = labelled_table(name, _caption(answers, bool(bold), data), firsts, entries, data)
    offset = len(table.header) - len(entries)
    return replace(table, bold={(row, offset + column) for row, column in bold})


def _entries(answer: Answer) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """An outcome's numbers, and their text by column."""
    frame, shown_with = answer.frame, {"estimate (s.e.)": ("estimate", "se")}
    if is_about_bias(answer):
        frame = performance_table(answer.results, answer.cells)
        heads = {"bias (s.e.)": "bias", "RMSE": "rmse", "coverage": "coverage"}
        shown_with = {head: (name, f"{name}_se") for head, name in heads.items() if name in frame}
    texts = {}
    for head, (value, error) in shown_with.items():
        own = with_errors(
            frame[value].where(answer.is_stated), frame[error].where(answer.is_stated)
        )
        texts[head] = list(map(_marked, own, answer.missing))
    return frame, texts


def _marked(text: str, missing: float) -> str:
    if missing > MOST_MISSING:
        return f"{percent(missing, 2)} missing"
    return f"†\u00a0{text}" if missing else text


def _caption(answers: Sequence[Answer], has_bold: bool, data: pd.DataFrame) -> str:
    what = "Each outcome" if len(answers) > 1 else f"The {name_of(answers[0])}"
    if is_about_bias(answers[0]):
        what = f"{'The bias of each estimate' if len(answers) > 1 else what} and its RMSE"
    elif len(answers) == 1:
        what += in_brackets(aim_of(answers[0]))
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
    is_clear = holm(
        np.where(is_stated & (lead.used >= MIN_SEEDS), p_value(statistic, lead.used), np.nan)
    )
    good, bad = ("better", "worse") if aim_of(answer) else ("lower", "higher")
    verdicts = np.where(is_clear, np.where(statistic > 0, good, bad), "").tolist()
    differences = with_errors(frame["estimate"].where(is_stated), frame["se"].where(is_stated))
    columns = {"difference (s.e.)": list(map(_marked, differences, missing))}
    if answer.about.positive:
        columns["ratio"] = numbers(frame["ratio"].where(is_stated))
    columns |= left_out_column(frame["n_failed"]) | {"clearly": verdicts}
    caption = (
        f"The {name_of(answer)} less that of {baseline}, on the seeds at which both have a value. "
        f"The last column is from a paired test at {FAMILY_LEVEL:.0%} with Holm's correction over "
        f"the table, on at least {MIN_SEEDS} seeds."
    )
    if isinstance(answer.about.target, float):
        caption += f" Better means nearer, since {aim_of(answer)}."
    data = flat(frame.rename(columns={"estimate": "difference"}).assign(clearly=verdicts))
    table = labelled_table(name, caption, labels_of(answer, rivals), columns, data, words=1)
    return replace(
        table, tones={(row, len(table.header) - 1): it for row, it in enumerate(verdicts)}
    )


def solutions_table(results: Results, goal: Goal) -> Table:
    found, data = list(solutions(results, goal)), solution_table(results, goal)
    values, lows, highs = zip(*map(digits, found), strict=True)
    columns = {dimension_name(goal.along): values, "lower limit": lows, "upper limit": highs}
    for name in [name for name in ("events", "replications") if name in data]:
        columns[name] = tuple(ABSENT if np.isnan(it) else f"{it:,.0f}" for it in data[name])
    caption = (
        f"Where the {outcome_name(goal.outcome, results.about(goal.outcome))} is "
        f"{target_text(goal)}, with 95% Monte Carlo limits."
    )
    cells = [telling(results, it.labels) for it in found]
    return labelled_table("solution", caption, cells, columns, data)


def spread_table(results: Results, variable: str) -> Table | None:
    """A variable's mean and quantiles, whatever its own summary. None if it applies nowhere."""
    outcome = Outcome(variable)
    summary, cells = summary_table(results, outcome, None), results.cells(outcome).labels()
    applies = (summary["n_used"] + summary["n_failed"] > 0).to_numpy()
    if not applies.any():
        return None
    summary = summary[applies]
    text = format_for(summary[["q05", "median", "q95"]].to_numpy().ravel())
    columns = {"mean (s.e.)": with_errors(summary["mean"], summary["se"])}
    for head, column in {"5%": "q05", "median": "median", "95%": "q95"}.items():
        columns[head] = list(map(text, summary[column]))
    caption = (
        f"{capitalized(shown('variable', variable))}: the mean with its Monte Carlo "
        "standard error, "
        "and quantiles, of the replications that have a value."
    )
    if "gain" in summary:
        columns["gain"] = numbers(summary["gain"], 1)
        caption += " The gain is the factor by which control variates cut the mean's variance."
    if results.data.attrs.keys() & {"precision", "solve"}:
        columns["seeds"] = [f"{count:,}" for count in summary["n_used"]]
    columns |= left_out_column(summary["n_failed"])
    labels: list[Labels] = [telling(results, cells[row]) for row in np.flatnonzero(applies)]
    return labelled_table(f"mean-{file_name(variable)}", caption, labels, columns, flat(summary))
