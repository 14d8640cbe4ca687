"""Solutions in words and as a table."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from karmic_sim.base.text import ABSENT, number, percent
from karmic_sim.reporting.markup import to_plain
from karmic_sim.results.goal import Goal
from karmic_sim.results.names import (
    cell_name,
    dimension_name,
    label,
    outcome_name,
    shown,
    telling,
    varying,
)
from karmic_sim.results.records import Status
from karmic_sim.results.rounds import BEST
from karmic_sim.results.solution import Solution, solutions
from karmic_sim.results.view import Results


def solution_table(results: Results, goal: Goal) -> pd.DataFrame:
    """A row for each setting, in the order of `solutions`."""
    rows = []
    for it in solutions(results, goal):
        value, low, high = (it.value, *it.limits) if it.has_number else (math.nan,) * 3
        row = it.labels | {"value": value, "low": low, "high": high}
        if goal.along == "n":
            row["events"] = value * _prevalence(it)
        row["replications"] = int(it.planned.sum())
        rows.append(row | {"reason": to_plain(" ".join(_remarks(it)))})
    return pd.DataFrame(rows)


def sentences(results: Results, goal: Goal) -> Iterator[str]:
    """Each setting's answer with its limits, or why it has none."""
    found, about = list(solutions(results, goal)), results.about(goal.outcome)
    what, target = outcome_name(goal.outcome, about), target_text(goal)
    dims = varying([telling(results, it.labels) for it in found])
    for it in found:
        said = list(_remarks(it))
        value, low, high = digits(it)
        limits = f"(95% limits {low} to {high})"
        if it.has_number and goal.along == "n":
            answer = f"The {what} reaches {target} at {value} rows {limits}"
            if not math.isnan(events := it.value * _prevalence(it)):
                answer += f", with about {events:,.0f} events"
            said.insert(0, f"{answer}.")
        elif it.has_number:
            along = dimension_name(goal.along)
            said.insert(0, f"The {what} is {target} at {along} = {value} {limits}.")
        if setting := cell_name(telling(results, it.labels), dims):
            said[0] = f"With {setting}, t{said[0][1:]}"
        yield " ".join(said)


def digits(solution: Solution) -> list[str]:
    """The answer and its limits, with enough digits to tell them apart."""
    if not solution.has_number:
        return [ABSENT] * 3
    value, (low, high) = solution.value, solution.limits
    if solution.goal.along == "n":
        return [f"{it:,}" for it in (math.ceil(value), math.floor(low), math.ceil(high))]
    count = int(np.clip(math.log10(abs(value) / max(high - low, 1e-300) or 1) + 2.5, 2, 8))
    return [number(it, count) for it in (value, low, high)]


def target_text(goal: Goal) -> str:
    return number(goal.target, 6) if goal.outcome.within is None else percent(goal.target, 6)


def _prevalence(solution: Solution) -> float:
    """That of the samples, if it is known to be the law's at every size."""
    return _fact(solution, "positive_rate") if _fact(solution, "fixed_problem") == 1 else math.nan


def _fact(solution: Solution, name: str) -> float:
    results = solution.results
    return float(results.read_at(solution.cells, name)[-1, 0]) if name in results.data else math.nan


def _remarks(it: Solution) -> Iterator[str]:
    """Why there is no number, or what to know of it."""
    results, goal, along = it.results, it.goal, dimension_name(it.goal.along)
    what = outcome_name(goal.outcome, results.about(goal.outcome))
    target, span = target_text(goal), f"{label(goal.listed[0])} to {label(goal.listed[-1])}"
    variable = shown("variable", goal.outcome.variable)
    if (it.cells.replications.status == Status.NOT_RUN).any():
        yield "The search has not ended: run the study again."
    elif it.is_cut_short and not it.has_number:
        yield f"The design excludes values of {along} that the search needs."
    elif it.state == "missing":
        lost = 1 - np.isfinite(it.cells.replications.values).sum(axis=-1) / it.planned
        yield (
            f"The {variable} has no finite value in too many replications to tell: in "
            f"{percent(lost.max(), 2)} at {along} = {label(it.tried[lost.argmax()].item())}."
        )
    elif it.state == "turns":
        yield (
            f"The {what} is not monotone for {along} from {span}, so it may be {target} at several "
            "values or at none. Search where it only rises, or only falls."
        )
    elif it.state == "beyond":
        side = "above" if it.points.value[0] > 0 else "below"
        yield f"The {what} stays {side} {target} for {along} from {span}."
        yield from _advice(it)
    elif it.state == "undecided":
        yield f"There are too few replications to tell where the {what} is {target}. Raise seeds."
    elif it.state == "rough":
        precision = percent(goal.precision)
        yield f"There are too few replications for a precision of {precision}. Raise seeds."
    if it.has_number and not it.tried[0] <= it.value <= it.tried[-1]:
        yield "That lies just outside the values tried."
    if it.has_number and it.has_a_turn:
        yield f"The {what} is not monotone, though it was seen to cross {target} only once."
    if it.has_number and it.missing_share:
        yield f"Near the answer, {percent(it.missing_share, 2)} of the replications have no value."


def _advice(it: Solution) -> Iterator[str]:
    goal, along, end = it.goal, dimension_name(it.goal.along), it.nearer_end
    results, at = it.results, it.tried[end].item()
    cells = results.cells(goal.outcome)
    row = cells.index.get_loc(it.cells.index[end])
    found = cells[np.array([row])].replications.estimates
    yield f"It is {number(found.value.item(), 4)} at {along} = {label(at)}."
    variable = results.variables[goal.outcome.variable]
    best = _fact(it, f"{variable.name}__true" if variable.axes else BEST)
    sign = {"higher": 1, "lower": -1}.get(variable.better or "", math.nan)
    needed = goal.target if goal.outcome.within is None else goal.outcome.within[sign < 0]
    is_bounded = (
        goal.along == "n" and _fact(it, "fixed_problem") == 1 and goal.outcome.truth is None
    )
    if is_bounded and needed is not None and sign * needed >= sign * best:
        words = shown("variable", variable.name)
        yield f"No larger n can reach it, since the true model's own {words} is {number(best, 4)}."
    elif it.is_flat:
        yield f"It does not clearly change with {along}."
    else:
        yield f"Widen the search to {'smaller' if end == 0 else 'larger'} {along}."


def method(results: Results, goal: Goal) -> str:
    """How the answer was found, for the methods."""
    along, total = (
        dimension_name(goal.along),
        sum(it.planned.sum() for it in solutions(results, goal)),
    )
    what = outcome_name(goal.outcome, results.about(goal.outcome))
    scale = f"the log of {along}" if goal.listed[0] > 0 else along
    text = (
        f"We sought the {along} from {label(goal.listed[0])} to {label(goal.listed[-1])} at which "
        f"the {what} is {target_text(goal)}. Replications were added in rounds, on both sides of "
        f"the estimate so far, until its 95% limits were within {percent(goal.precision)} of it or "
        f"a value had {goal.most_seeds:,} replications. That took {total:,} in all, from root seed "
        f"{results.data.attrs['root_seed']}. The estimate is where a line, fitted by locally "
        f"weighted least squares against {scale}, meets the target. Its limits are Fieller's, and "
        "allow for a bend in the curve."
    )
    if goal.as_a_mean(results.about(goal.outcome))[0] != goal.outcome:
        text += " The line is fitted to the share of replications above the target."
    return text
