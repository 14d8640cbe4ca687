"""What a search found, in words and as a table."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from karmic_sim.base.text import ABSENT, number, percent
from karmic_sim.reporting.markup import to_plain
from karmic_sim.reporting.tables import Column, Table, count_column, labelled_table
from karmic_sim.results import names
from karmic_sim.results.names import label
from karmic_sim.results.records import Status
from karmic_sim.results.rounds import BEST
from karmic_sim.results.search import Search
from karmic_sim.results.solution import Solution, solutions
from karmic_sim.results.view import Results


class Solved:
    """The solution in each setting, and the words for what was sought."""

    def __init__(self, results: Results, search: Search) -> None:
        self.results, self.search = results, search
        self.solutions = list(solutions(results, search))
        self.cells = [names.telling(results, it.labels) for it in self.solutions]
        self.what = names.outcome_name(search.outcome, results.about(search.outcome))
        self.variable = names.shown("variable", search.outcome.variable)
        self.target = (number if search.outcome.within is None else percent)(search.target, 6)
        self.along = names.dimension_name(search.along)
        self.range = f"{self.along} from {label(search.listed[0])} to {label(search.listed[-1])}"

    def frame(self) -> pd.DataFrame:
        """A row for each setting."""
        rows = []
        for it in self.solutions:
            value, low, high = (it.value, *it.limits) if it.has_number else (math.nan,) * 3
            row = it.labels | {"value": value, "low": low, "high": high}
            if self.search.along == "n":
                row["events"] = value * _prevalence(it)
            row["replications"] = int(it.planned.sum())
            rows.append(row | {"reason": to_plain(" ".join(self._remarks(it)))})
        return pd.DataFrame(rows)

    def table(self) -> Table:
        data, texts = self.frame(), zip(*map(_digits, self.solutions), strict=True)
        columns = list(map(Column, (self.along, "lower limit", "upper limit"), texts))
        columns += [count_column(it, data[it]) for it in ("events", "replications") if it in data]
        caption = f"Where the {self.what} is {self.target}, with 95% Monte Carlo limits."
        return labelled_table("solution", caption, self.cells, columns, data)

    def sentences(self) -> Iterator[str]:
        """Each setting's answer with its limits, or why it has none."""
        dims = names.varying(self.cells)
        for it, cell in zip(self.solutions, self.cells, strict=True):
            said = " ".join([*([self._answer(it)] if it.has_number else []), *self._remarks(it)])
            setting = names.cell_name(cell, dims)
            yield f"With {setting}, t{said[1:]}" if setting else said

    def method(self) -> str:
        """How the answers were found."""
        search, total = self.search, sum(it.planned.sum() for it in self.solutions)
        scale = f"the log of {self.along}" if search.listed[0] > 0 else self.along
        text = (
            f"We sought the {self.range} at which the {self.what} is {self.target}. Replications "
            "were added in rounds, on both sides of the estimate so far, until its 95% limits were "
            f"within {percent(search.precision)} of it or a value had {search.most_seeds:,} "
            f"replications. That took {total:,} in all, from root seed "
            f"{self.results.data.attrs['root_seed']}. The estimate is where a line, fitted by "
            f"locally weighted least squares against {scale}, meets the target. Its limits are "
            "Fieller's, and allow for a bend in the curve."
        )
        if search.as_a_mean(self.results.about(search.outcome))[0] != search.outcome:
            text += " The line is fitted to the share of replications above the target."
        return text

    def _answer(self, it: Solution) -> str:
        value, low, high = _digits(it)
        limits = f"(95% limits {low} to {high})"
        if self.search.along != "n":
            return f"The {self.what} is {self.target} at {self.along} = {value} {limits}."
        events = it.value * _prevalence(it)
        more = "" if math.isnan(events) else f", with about {events:,.0f} events"
        return f"The {self.what} reaches {self.target} at {value} rows {limits}{more}."

    def _remarks(self, it: Solution) -> Iterator[str]:
        """Why there is no number, or what to know of it."""
        what, target, too_few = self.what, self.target, "There are too few replications"
        if (it.cells.replications.status == Status.NOT_RUN).any():
            yield "The search has not ended: run the study again."
        elif it.is_cut_short and not it.has_number:
            yield f"The design excludes values of {self.along} that the search needs."
        elif it.state == "missing":
            lost = 1 - np.isfinite(it.cells.replications.values).sum(axis=-1) / it.planned
            yield (
                f"The {self.variable} has no finite value in too many replications to tell: in "
                f"{percent(lost.max(), 2)} at {self._at(it, lost.argmax())}."
            )
        elif it.state == "turns":
            yield (
                f"The {what} is not monotone for {self.range}, so it may be {target} at several "
                "values or at none. Search where it only rises, or only falls."
            )
        elif it.state == "beyond":
            side = "above" if it.means.value[0] > 0 else "below"
            nearest = self.results.estimates(it.search.outcome).loc[it.cells.index[it.nearer_end]]
            yield f"The {what} stays {side} {target} for {self.range}."
            yield f"It is {number(nearest['estimate'], 4)} at {self._at(it, it.nearer_end)}."
            yield self._advice(it)
        elif it.state == "undecided":
            yield f"{too_few} to tell where the {what} is {target}. Raise seeds."
        elif it.state == "rough":
            yield f"{too_few} for a precision of {percent(it.search.precision)}. Raise seeds."
        if not it.has_number:
            return
        if not it.tried[0] <= it.value <= it.tried[-1]:
            yield "That lies just outside the values tried."
        if it.has_a_turn:
            yield f"The {what} is not monotone, though it was seen to cross {target} only once."
        if share := it.missing_share:
            yield f"Near the answer, {percent(share, 2)} of the replications have no value."

    def _at(self, it: Solution, place: int | np.integer) -> str:
        return f"{self.along} = {label(it.tried[place].item())}"

    def _advice(self, it: Solution) -> str:
        search, variable = self.search, self.results.variables[self.search.outcome.variable]
        best = _fact(it, f"{variable.name}__true" if variable.axes else BEST)
        sign = {"higher": 1, "lower": -1}.get(variable.better or "", math.nan)
        needed = search.target if search.outcome.within is None else search.outcome.within[sign < 0]
        is_fixed = search.along == "n" and _fact(it, "fixed_problem") == 1
        is_bounded = is_fixed and search.outcome.truth is None
        if is_bounded and needed is not None and sign * needed >= sign * best:
            own = f"the true model's own {self.variable} is {number(best, 4)}"
            return f"No larger n can reach it, since {own}."
        if it.is_flat:
            return f"It does not clearly change with {self.along}."
        return f"Widen the search to {'smaller' if it.nearer_end == 0 else 'larger'} {self.along}."


def _digits(solution: Solution) -> list[str]:
    """The answer and its limits, with enough digits to tell them apart."""
    if not solution.has_number:
        return [ABSENT] * 3
    value, (low, high) = solution.value, solution.limits
    if solution.search.along == "n":
        return [f"{it:,}" for it in (math.ceil(value), math.floor(low), math.ceil(high))]
    count = int(np.clip(math.log10(abs(value) / max(high - low, 1e-300) or 1) + 2.5, 2, 8))
    return [number(it, count) for it in (value, low, high)]


def _prevalence(solution: Solution) -> float:
    """The share of positives in the samples, if it is known to be the law's at every size."""
    return _fact(solution, "positive_rate") if _fact(solution, "fixed_problem") == 1 else math.nan


def _fact(solution: Solution, name: str) -> float:
    results = solution.results
    return float(results.read_at(solution.cells, name)[-1, 0]) if name in results.data else math.nan
