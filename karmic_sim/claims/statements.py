"""What can be said of each outcome, as tested statements. `reporting` only puts them in words.

All the tests of one conclusion share one Bonferroni correction. It counts every pair of contenders,
since the leader is chosen from the data. So at most 5% of conclusions hold a false statement.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from karmic_sim.base.sharing import shared
from karmic_sim.base.text import number
from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS
from karmic_sim.results.names import outcome_name, telling
from karmic_sim.results.outcome import MISSES, Outcome
from karmic_sim.results.performance import performance_table
from karmic_sim.results.replications import MOST_MISSING, Replications, p_value
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Cells, Labels, Results

MOST_NAMED = 4
"""Of contenders, or of series in n, that each get a statement of their own."""

Kind = Literal[
    "best",
    "tie",
    "behind",
    "above",
    "below",
    "near",
    "rises",
    "falls",
    "level",
    "missing",
    "few",
    "allowed",
    "barred",
]


@dataclass(frozen=True)
class Statement:
    """Something that is said of some rows of an outcome's estimates.

    best
        In each of these rows, one contender is clearly ahead of every other in that setting.
        `others` are the runners-up, and `sizes` the leads over them.
    tie
        In each of their settings, these rows lead, or are not clearly behind the leader.
    behind
        One contender is clearly behind the leaders, the `others`, wherever it is ranked.
    above, below, near
        These rows are clearly above or below the target, or not clearly off it.
    rises, falls
        From the row at the smallest size to the other, at the largest, there is a clear change.
    level
        These rows have these estimates. Nothing is claimed of their differences.
    allowed
        These rows may each miss a constraint in the share `sizes[0]` of their replications. The
        `others` among them clearly miss it more often.
    barred
        These rows clearly miss their constraint too often, and are not ranked.
    missing, few
        These rows lack too many values, or have too few seeds, to be tested.
    """

    kind: Kind
    rows: np.ndarray
    others: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def is_clear(self) -> bool:
        """Whether it reports a difference that a test found."""
        if self.kind == "allowed":
            return bool(len(self.others))
        return self.kind in ("best", "behind", "above", "below", "rises", "falls")


class Answer:
    """An outcome in the cells to which it applies, and the tests that its statements rest on."""

    rivals_differ_in: tuple[str, ...] = CONTENDER

    def __init__(self, results: Results, outcome: Outcome) -> None:
        self.results, self.outcome, self.about = results, outcome, results.about(outcome)
        cells = results.cells(outcome)
        cells = cells[np.flatnonzero(cells.replications.planned.any(axis=-1))]
        self.cells, self.repeated = _without_repeats(cells)
        self._arrange()

    def _arrange(self) -> None:
        """Sort the cells into settings and contenders, and find those that can be tested."""
        self.frame = self.cells.frame()
        used, failed = self.frame["n_used"].to_numpy(), self.frame["n_failed"].to_numpy()
        self.missing = failed / np.maximum(used + failed, 1)
        self.is_stated = self.missing <= MOST_MISSING
        self.settings = self.cells.groups(*self.rivals_differ_in)
        self.contenders = self.cells.groups(*self.cells.positions.keys() - {*self.rivals_differ_in})
        is_oracle = np.array(self.results.rule_kinds) == "oracle"
        rules = self.cells.positions.get("threshold_rule")
        self.is_usable = np.ones(len(used), bool)
        """False for an oracle beside other rules. No one could use it, so it is not ranked."""
        if rules is not None and not is_oracle[rules].all():
            self.is_usable = ~is_oracle[rules]
        self._tested = np.flatnonzero(self.is_usable & self.is_stated & (used >= MIN_SEEDS))

    @cached_property
    def labels(self) -> list[Labels]:
        """The labels that say something of each cell."""
        return self.labels_of(self.cells)

    def labels_of(self, cells: Cells) -> list[Labels]:
        frame = cells.index.to_frame(index=False).drop(columns=self.repeated)
        return [telling(self.results, cell) for cell in frame.to_dict("records")]

    @property
    def name(self) -> str:
        """Such as "mean AUC"."""
        return outcome_name(self.outcome, self.about)

    @property
    def target(self) -> float | None:
        return self.about.target if isinstance(self.about.target, float) else None

    @property
    def aim(self) -> str:
        """Such as "higher is better"; empty if that is not known."""
        if self.target is not None:
            return f"the target is {number(self.target, 6)}"
        return f"{self.about.better} is better" if self.about.better else ""

    @property
    def is_about_bias(self) -> bool:
        return self.outcome.truth is not None and self.about.summary == "mean"

    @cached_property
    def performance(self) -> pd.DataFrame:
        """For a bias the table of `performance`, and otherwise the estimates."""
        return performance_table(self.results, self.cells) if self.is_about_bias else self.frame

    @property
    def has_rivals(self) -> bool:
        return len(np.unique(self.contenders[self.is_usable])) > 1

    @property
    def test_count(self) -> int:
        if self.about.allowed:
            return len(self._tested)
        rivals = np.bincount(self.settings[self._tested])
        return int((rivals * (rivals - 1) // 2).sum()) + len(self._aimed) + len(self._series)

    def statements(self, level: float) -> list[Statement]:
        """The most telling first. A difference is clear if its p-value is at most `level`."""
        if self.about.allowed:
            found, trends = sorted(self._on_the_misses(level), key=lambda it: not it.is_clear), []
        else:
            found = [*self._on_the_target(level), *self._on_the_ranks(level)]
            trends = list(self._on_trends(level))
        stated = np.flatnonzero(self.is_usable & self.is_stated)
        if not found and len(stated) and not (len(trends) == len(self._series) == 1):
            sizes = self.cells.index.get_level_values("n")[stated]
            found.append(Statement("level", stated[sizes == sizes.max()]))
        if len(barred := self.barred(level)) and self.has_rivals:
            trends.append(Statement("barred", barred))
        if len(few := np.setdiff1d(stated, self._tested)) and self.has_rivals:
            trends.append(Statement("few", few))
        if len(missing := np.flatnonzero(self.is_usable & ~self.is_stated)):
            trends.append(Statement("missing", missing, sizes=self.missing[missing]))
        return found + trends

    @cached_property
    def allowed(self) -> np.ndarray:
        """For each row, the share of misses that is allowed. It is empty for other outcomes."""
        fact = self.about.allowed
        return self.results.read_at(self.cells, fact)[:, 0] if fact else np.empty(0)

    def _on_the_misses(self, level: float) -> Iterator[Statement]:
        for share, contender in sorted(
            {(self.allowed[at], self.contenders[at]) for at in self._tested}
        ):
            is_own = (self.allowed == share) & (self.contenders == contender)
            rows = self._tested[is_own[self._tested]]
            side, p_values = self.cells.replications[rows].against_value(share)
            yield Statement("allowed", rows, rows[(side > 0) & (p_values <= level)], share[None])

    @shared
    def barred(self, level: float) -> np.ndarray:
        """The rows that clearly miss their constraint too often, and so are not ranked.

        The excess already charges for a miss, and a bias does not gain from one.
        """
        gains = self.about.per_rule and self.about.better == "higher" and self.outcome.truth is None
        if not gains or self.about.allowed or MISSES.variable not in self.results.variables:
            return np.empty(0, int)
        misses = Answer(self.results, MISSES)
        rows = [row for it in misses.statements(level) for row in it.others]
        own = pd.MultiIndex.from_frame(self.cells.index.to_frame()[misses.cells.index.names])
        return np.flatnonzero(own.isin(misses.cells.index[rows]))

    def not_behind(self, level: float) -> np.ndarray:
        """The ranked rows that lead their setting, or are not clearly behind its leader."""
        rows, leaders, _, p_values = self._leads(level)
        return np.union1d(leaders, rows[~(p_values <= level)])

    @shared
    def _leads(self, level: float) -> tuple[np.ndarray, ...]:
        """Each row that has a leader in its setting, that leader, its lead, and the p-value."""
        rows = np.setdiff1d(self._tested, self.barred(level))
        values = self.frame["estimate"].to_numpy()[rows]
        if self.target is not None:
            values = np.abs(values - self.target)
        losses = -values if self.about.better == "higher" else values
        rows = rows[np.lexsort([losses, self.settings[rows]])]
        _, firsts, counts = np.unique(self.settings[rows], return_index=True, return_counts=True)
        leaders = np.repeat(rows[firsts], counts)
        rows, leaders = rows[rows != leaders], leaders[rows != leaders]
        replications = self.cells.replications
        lead, statistic = replications[leaders].lead_over(replications[rows])
        return rows, leaders, lead.value, np.where(statistic > 0, p_value(statistic, lead.used), 1)

    def _on_the_ranks(self, level: float) -> list[Statement]:
        rows, leaders, leads, p_values = self._leads(level)
        is_clear = p_values <= level
        tied = np.unique(leaders[~is_clear])
        is_next = np.diff(leaders, prepend=-1) != 0
        found = []
        for contender in np.unique(self.contenders[leaders]):
            own = is_next & (self.contenders[leaders] == contender) & ~np.isin(leaders, tied)
            found.append(Statement("best", leaders[own], rows[own], leads[own]))
        found.append(Statement("tie", np.union1d(tied, rows[~is_clear]), sizes=leads[~is_clear]))
        found.sort(key=lambda it: -len(np.unique(self.settings[it.rows])))
        if len(np.unique(self.contenders[self._tested])) > 2:
            in_front = self.contenders[self.not_behind(level)]
            for contender in np.setdiff1d(self.contenders[rows], in_front):
                own = self.contenders[rows] == contender
                found.append(Statement("behind", rows[own], leaders[own], leads[own]))
        return [statement for statement in found if len(statement.rows)]

    @property
    def _aimed(self) -> np.ndarray:
        """The rows that are held against the target: a lone contender's, or a few estimators'."""
        count = len(np.unique(self.contenders[self.is_usable]))
        most = 1 if self.outcome.truth is None else MOST_NAMED
        return self._tested if self.target is not None and count <= most else self._tested[:0]

    def _on_the_target(self, level: float) -> list[Statement]:
        if self.target is None or not len(rows := self._aimed):
            return []
        side, p_values = self.cells.replications[rows].against_value(self.target)
        side = np.where(p_values <= level, side, 0)
        kinds: dict[Kind, int] = {"above": 1, "below": -1, "near": 0}
        found = [
            Statement(kind, rows[(self.contenders[rows] == contender) & (side == sign)])
            for kind, sign in kinds.items()
            for contender in np.unique(self.contenders[rows])
        ]
        return sorted((it for it in found if len(it.rows)), key=lambda it: -len(it.rows))

    @cached_property
    def _series(self) -> list[tuple[int, int]]:
        """For a lone contender with a few series in n, the rows at the ends of each."""
        rows, groups = self._tested, self.cells.groups("n")[self._tested]
        if self.has_rivals or len(np.unique(groups)) > MOST_NAMED:
            return []
        sizes = self.cells.index.get_level_values("n").to_numpy()
        series = (rows[groups == group] for group in np.unique(groups))
        return [
            (own[sizes[own].argmin()], own[sizes[own].argmax()]) for own in series if len(own) > 1
        ]

    def _on_trends(self, level: float) -> Iterator[Statement]:
        found = self.cells.replications.estimates
        for first, last in self._series:
            # Each size has its own samples. The errors are added, so that neither's skew matters.
            with np.errstate(all="ignore"):
                change = found.value[last] - found.value[first]
                statistic = change / (found.error[first] + found.error[last])
            if p_value(statistic, min(found.used[first], found.used[last])) <= level:
                yield Statement(
                    "rises" if change > 0 else "falls", np.array([first]), np.array([last])
                )


class ErrorRanking(Answer):
    """Outcomes that estimate one truth, ranked in each cell by their paired squared errors."""

    rivals_differ_in = ("outcome",)

    def __init__(self, answers: Sequence[Answer]) -> None:
        self.answers, first = answers, answers[0]
        self.results, self.outcome, self.repeated = first.results, first.outcome, first.repeated
        self.about = replace(first.about, better="lower", target=None, positive=True)
        every = [answer.cells.replications for answer in answers]
        errors = np.concatenate([it.values for it in every])
        squares = Replications(
            self.about,
            errors**2,
            np.concatenate([it.planned for it in every]),
            np.concatenate([it.status for it in every]),
            tuple(map(np.concatenate, zip(*(it.controls for it in every), strict=True))),
            2 * errors * np.concatenate(np.broadcast_arrays(*(it.parts for it in every)), axis=1),
        )
        which, rows = np.indices((len(answers), len(first.frame))).reshape(2, -1)
        cells = first.cells[rows]
        self.cells = Cells(self.outcome, cells.index, cells.positions | {"outcome": which}, squares)
        self._arrange()

    def statements(self, level: float) -> list[Statement]:
        """The sizes are differences of root mean squared errors."""
        rmse = np.sqrt(self.frame["estimate"].to_numpy())
        least = np.full(len(rmse), np.inf)
        np.minimum.at(least, self.settings[self._tested], rmse[self._tested])
        behind = rmse - least[self.settings]
        return [
            replace(it, sizes=behind[it.others if it.kind == "best" else it.rows])
            for it in self._on_the_ranks(level)
        ]


def error_rankings(answers: Sequence[Answer]) -> list[ErrorRanking]:
    """One for each variable that several of these outcomes estimate, in the same cells."""
    groups: dict[tuple[object, ...], list[Answer]] = {}
    for answer in answers:
        if isinstance(truth := answer.outcome.truth, str) and answer.is_about_bias:
            groups.setdefault((truth, *answer.cells.index), []).append(answer)
    return [
        ErrorRanking(group) for group in groups.values() if len(group) > 1 and len(group[0].frame)
    ]


def shared_level(answers: Sequence[Answer]) -> float:
    """The p-value that each test must meet, for all these answers to be right together."""
    return FAMILY_LEVEL / max(sum(answer.test_count for answer in answers), 1)


def _without_repeats(cells: Cells) -> tuple[Cells, list[str]]:
    """A measure that reads no metric has the same values for each, which count as one setting."""
    metrics = cells.positions["metric"]
    if not len(metrics) or (metrics == metrics[0]).all():
        return cells, []
    firsts, values = cells.matches({"metric": metrics[0]}), cells.replications.values
    if (firsts < 0).any() or not np.array_equal(values, values[firsts], equal_nan=True):
        return cells, []
    return cells[np.flatnonzero(metrics == metrics[0])], ["metric"]
