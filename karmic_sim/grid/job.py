"""All the cells that share a sample, and the loop that runs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from karmic_sim.base.items import default_label
from karmic_sim.base.memory import require_memory
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.population import population_of
from karmic_sim.distributions.law import LawBase
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.grid.log import Log, recording
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.replication import Replication
from karmic_sim.results.records import WIDTH, Records
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, NoScoresError, Score, Target
from karmic_sim.simulation.learners import Learner


@dataclass(frozen=True)
class Cell:
    key: str
    description: str
    learner: int
    target: Target
    rule: RuleBase | None = None
    measure: MeasureBase | None = None

    def compute(self, fitted: Fitted) -> tuple[float, ...]:
        if self.measure is None:
            assert self.rule is not None
            return fitted.score(self.target, self.rule)
        try:
            numbers = self.measure.compute(fitted, self.target, self.rule)
        except NoScoresError:
            numbers = ()
        return (*numbers, *[math.nan] * (WIDTH - len(numbers)))


@dataclass
class SampleJob:
    """The cells of one law and one n. `engine.messages.Job` describes its methods."""

    law: LawBase
    n: int
    root_seed: int
    points: int
    learners: list[Learner] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(cell.key for cell in self.cells)

    @cached_property
    def steps(self) -> tuple[tuple[int, ...], ...]:
        everything = range(len(self.cells))
        by_learner = (
            tuple(at for at in everything if self.cells[at].learner == learner)
            for learner in range(len(self.learners))
        )
        return (tuple(everything), *by_learner, *((at,) for at in everything))

    def describe(self, cell: int) -> str:
        return self.cells[cell].description

    def leeway(self, cell: int, values: Sequence[float]) -> float:
        """Ten recorded errors, or a tenth of an integral that has none."""
        if (measure := self.cells[cell].measure) is None:
            return 10 * Score(*values).excess_error
        if measure.variable.error:
            return 10 * values[1]
        return abs(values[0]) / 10 if measure.variable.is_integral else 0.0

    def load_libraries(self) -> None:
        self._require_room()
        for learner in self.learners:
            learner.load_libraries()
        population = population_of(self.law)
        if not (
            population.forms.integrates_lines
            and all(learner.is_linear for learner in self.learners)
        ):
            population.prepare(self.points)

    def replay(self, position: int, seed: int, labels: dict[str, Any]) -> Replication:
        self._require_room()
        cell = self.cells[position]
        learner = self.learners[cell.learner]
        draw = Draw(self.law, self.root_seed, self.n, seed)
        fitted = cache(partial(keeping_separated()(learner.fit), draw, self.points))
        n_train = draw.scaled(learner.n_train)
        return Replication(draw, fitted, n_train, cell.target, cell.rule, labels)

    def run(
        self,
        seeds: Sequence[int],
        cells: Sequence[int],
        watch: Callable[[int, int], None] = lambda seed, step: None,
    ) -> Records:
        _keep_freed_memory()
        by_learner: dict[int, list[tuple[int, int]]] = {}
        for row, at in enumerate(cells):
            by_learner.setdefault(self.cells[at].learner, []).append((row, int(at)))
        with recording(len(cells), len(seeds)) as log:
            for column, seed in enumerate(seeds):
                log.column = column
                self._replicate(int(seed), by_learner, log, watch)
        return log.records

    def _require_room(self) -> None:
        rows, columns = max(self.n, self.points), len(self.law.columns)
        what = f"n is too large: one replication of {rows:,} rows and {columns:,} features needs"
        require_memory(8 * rows * (2 * columns + 4), what)

    def _replicate(
        self,
        seed: int,
        by_learner: dict[int, list[tuple[int, int]]],
        log: Log,
        watch: Callable[[int, int], None],
    ) -> None:
        watch(seed, 0)
        draw = log.attempt(slice(None), Draw, self.law, self.root_seed, self.n, seed)
        if draw is None:
            return
        values, first_cell_step = log.records.values, 1 + len(self.learners)
        for position, members in by_learner.items():
            learner = self.learners[position]
            watch(seed, 1 + position)
            rows = [row for row, _ in members]
            fitted = log.attempt(rows, learner.fit, draw, self.points)
            if fitted is None:
                continue
            for row, at in members:
                cell = self.cells[at]
                watch(seed, first_cell_step + at)
                about = f"measure {default_label(cell.measure)}: " if cell.measure else ""
                found = log.attempt(row, cell.compute, fitted, about=about)
                if found is not None:
                    values[row, log.column] = found


def _keep_freed_memory() -> None:
    """Stop glibc from returning each replication's arrays to the system and faulting them in again.

    Freeing one large block, which is never touched, raises its thresholds to that size (see
    mallopt(3)).
    """
    np.empty(31 * 2**20, dtype=np.uint8)
