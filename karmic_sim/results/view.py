"""A private view of the public Dataset. Every summary, chart, table and sentence reads it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.results.means import BY_TURNS
from karmic_sim.results.older import filled_in
from karmic_sim.results.outcome import Outcome, as_outcome, from_json
from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.replications import Replications, p_value
from karmic_sim.results.search import Search
from karmic_sim.results.selection import position, with_all_dimensions
from karmic_sim.results.variables import (
    CONTROL,
    DIMENSIONS,
    FACTS,
    NO_METRIC,
    OWN,
    RULE_VARIABLES,
    STATUS,
    Variable,
    part_names,
)

Labels = dict[str, Any]
"""A label on each of some dimensions."""


@dataclass(frozen=True)
class Cells:
    """The cells of the design in which an outcome is recorded. Each is a row of its estimates."""

    outcome: Outcome
    index: pd.MultiIndex
    positions: dict[str, np.ndarray]
    """By dimension, the place of each cell's label."""
    replications: Replications

    def __getitem__(self, rows: np.ndarray) -> Cells:
        positions = {dim: at[rows] for dim, at in self.positions.items()}
        return Cells(self.outcome, self.index[rows], positions, self.replications[rows])

    def labels(self) -> list[Labels]:
        return self.index.to_frame(index=False).to_dict("records")

    def groups(self, *apart_from: str) -> np.ndarray:
        """A number for each cell, which those share that differ only on these dimensions."""
        kept = [at for dim, at in self.positions.items() if dim not in apart_from]
        return np.unique(np.transpose(kept), axis=0, return_inverse=True)[1].ravel()

    def matches(self, at: Mapping[str, int]) -> np.ndarray:
        """For each cell, the row of the one that has these positions instead, or else −1."""
        groups = self.groups(*at)
        is_there = np.all([self.positions[dim] == place for dim, place in at.items()], axis=0)
        rows = np.full(groups.max(initial=0) + 1, -1)
        rows[groups[is_there]] = np.flatnonzero(is_there)
        return rows[groups]

    def frame(self) -> pd.DataFrame:
        found = self.replications.estimates
        columns = {"estimate": found.value, "se": found.error, "low": found.low, "high": found.high}
        failed = self.replications.planned.sum(axis=-1) - found.used
        return pd.DataFrame(columns | {"n_used": found.used, "n_failed": failed}, self.index)


class Results:
    """One study's results, with all their dimensions, and all that older stores lack."""

    def __init__(self, data: Any) -> None:
        self.data = filled_in(with_all_dimensions(data))
        varied = [str(dim) for dim in self.data["excess"].dims if dim not in DIMENSIONS]
        self.dims = [dim for dim in DIMENSIONS if dim not in ("n", "seed")] + varied + ["n"]
        """The dimensions of the grid, in the order of every table."""
        self.varied = varied
        self.variables = {
            str(name): Variable.from_attrs(str(name), item.attrs)
            for name, item in self.data.variables.items()
            if "seed" in item.dims
            and name not in ("seed", "status", "message", *FACTS)
            and ("__" not in str(name) or str(name).startswith(CONTROL))
        }
        self._arrays: dict[Outcome, tuple[list[str], np.ndarray, Replications]] = {}
        self._cells: dict[Outcome, Cells] = {}

    def labels(self, dim: str) -> list[Any]:
        return self.data.variables[dim].values.tolist()

    @property
    def has_metric(self) -> bool:
        return self.labels("metric") != [NO_METRIC]

    @cached_property
    def items(self) -> dict[str, dict[str, Any]]:
        """By dimension and label, what the study says of each item."""
        return json.loads(self.data.attrs.get("items", "{}"))

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """What the study is about."""
        declared = from_json(self.data.attrs.get("outcomes", "[]"))
        known = [
            it for it in declared if all(name in self.data for name in (it.variable, *it.others))
        ]
        return [
            it.with_truth_of(self.variables[it.variable]) for it in known or [Outcome("excess")]
        ]

    @cached_property
    def search(self) -> Search | None:
        """What the study solved for, if it did."""
        return Search.recorded(self.data.attrs)

    @cached_property
    def rule_kinds(self) -> list[str]:
        return self.rule_fact("rule_kind")

    def rule_fact(self, name: str) -> list[str]:
        """A fact of each rule. xarray's `where` copies it along other dimensions, with gaps."""
        rules = self.data.sizes["threshold_rule"]
        fact = self.data.variables[name]
        copies = fact.set_dims({"threshold_rule": rules, **fact.sizes}).values.reshape(rules, -1)
        return [next((it for it in row if isinstance(it, str) and it), "") for row in copies]

    def about(self, outcome: Outcome | str) -> Variable:
        outcome = as_outcome(outcome)
        if not isinstance(outcome.variable, str) or outcome.variable not in self.variables:
            shown = (name for name, it in self.variables.items() if it.role != "control")
            raise unknown("variable", outcome.variable, shown)
        return outcome.about(self.variables[outcome.variable])

    def estimates(
        self, outcome: Outcome | str | Cells, *, against: Labels | None = None
    ) -> pd.DataFrame:
        """The outcome's summary in each cell, with its error and 95% limits, indexed by the labels.

        With `against`, each cell is set against the one that has those labels instead, on the
        seeds that both have. The estimate is then the difference, and the ratio is given too.
        """
        cells = outcome if isinstance(outcome, Cells) else self.cells(outcome)
        if against is None:
            return cells.frame()
        rivals, bases = self.pairs(cells, against)
        ours, theirs = rivals.replications, bases.replications
        gap, ratio = ours.plus(-1, theirs), ours.over(theirs)
        columns = {
            "estimate": gap.value,
            "se": gap.error,
            "low": gap.low,
            "high": gap.high,
            "p_value": p_value(gap._replace(skew=0.0).statistic(), gap.used),
            "ratio": ratio.value,
            "ratio_low": ratio.low,
            "ratio_high": ratio.high,
            "n_used": gap.used,
            "n_failed": (ours.planned & theirs.planned).sum(axis=-1) - gap.used,
        }
        return pd.DataFrame(columns, rivals.index)

    def pairs(self, cells: Cells, against: Labels) -> tuple[Cells, Cells]:
        """The cells that lack these labels, and for each the one that has them instead."""
        matches = cells.matches(self.positions(cells, against))
        rows = np.flatnonzero((matches >= 0) & (matches != np.arange(len(matches))))
        return cells[rows], cells[matches[rows]]

    def positions(self, cells: Cells, labels: Labels) -> dict[str, int]:
        for dim in labels.keys() - cells.positions.keys():
            raise unknown(f"dimension of {cells.outcome.variable}:", dim, cells.positions)
        return {dim: position(self.labels(dim), dim, label) for dim, label in labels.items()}

    def cells(self, outcome: Outcome | str) -> Cells:
        if (outcome := as_outcome(outcome)) not in self._cells:
            dims, inside, replications = self.arrays(outcome)
            at = np.nonzero(inside)
            labels = [self.data[dim].values[places] for dim, places in zip(dims, at, strict=True)]
            index = pd.MultiIndex.from_arrays(labels, names=dims)
            positions = dict(zip(dims, at, strict=True))
            self._cells[outcome] = Cells(outcome, index, positions, replications[at])
        return self._cells[outcome]

    def replications_at(self, cells: Cells, name: str) -> Replications:
        """Another variable in the cells of an outcome."""
        dims, _, replications = self.arrays(name)
        return replications[tuple(cells.positions[dim] for dim in dims)]

    def read_at(self, cells: Cells, name: str) -> np.ndarray:
        """A variable or a fact, by those cells and the seeds."""
        return self.read(name, list(cells.positions))[tuple(cells.positions.values())]

    def arrays(self, outcome: Outcome | str) -> tuple[list[str], np.ndarray, Replications]:
        """An outcome's dimensions, which of their cells are in the design, and all its values."""
        if (outcome := as_outcome(outcome)) not in self._arrays:
            self._arrays[outcome] = self._gathered(outcome)
        return self._arrays[outcome]

    def read(self, name: str, dims: list[str]) -> np.ndarray:
        """A variable, a fact or a coordinate along these dimensions and the seeds."""
        sizes = {dim: self.data.sizes[dim] for dim in (*dims, "seed")}
        variable = self.data.variables[name]
        return np.broadcast_to(variable.set_dims(sizes).values, tuple(sizes.values()))

    def _gathered(self, outcome: Outcome) -> tuple[list[str], np.ndarray, Replications]:
        about = self.about(outcome)
        numbers = [str(name) for name, it in self.data.variables.items() if it.dtype.kind in "fiu"]
        for name in outcome.others:
            if name not in numbers:
                raise unknown("variable", name, numbers)
        spanned = {dim for name in (about.name, *outcome.others) for dim in self.data[name].dims}
        dims = [dim for dim in self.dims if dim in spanned] + list(about.axes)
        for dim in spanned - {*dims, "seed"}:
            raise SpecificationError(f"{outcome} reads a curve along {dim}, and is not one itself.")

        values = outcome.values(lambda name: self.read(name, dims).astype(float, copy=False))
        low, high = outcome.low, outcome.high
        if low and high and (self.read(low, dims) > self.read(high, dims)).any():
            raise SpecificationError(f"low={low!r} is above high={high!r} in some replications.")
        status = self._status(about.name, dims)
        inside = (status != Status.NOT_IN_DESIGN) & self._at_points(outcome, about)[..., None]
        planned = inside & self._applies(about, dims, values, status)
        controls = tuple(self.read(name, dims) for name in self.controls(about, dims))
        parts = self._moves(outcome, dims)
        return (
            dims,
            inside.any(axis=-1),
            Replications(about, values, planned, status, controls, parts),
        )

    def _status(self, name: str, dims: list[str]) -> np.ndarray:
        """How each replication ended. Of the rules that share a value, the best ending counts."""
        own = self.data.variables.get(STATUS + name)
        status = self.data.variables["status"].fillna(Status.NOT_RUN)
        status = status.min([dim for dim in status.dims if dim not in (*dims, "seed")])
        if own is not None:
            status = own.where(is_lost(own) & ~is_lost(status), status)
        return status.set_dims({dim: self.data.sizes[dim] for dim in (*dims, "seed")}).values

    def _at_points(self, outcome: Outcome, about: Variable) -> np.ndarray:
        """Which places on a curve's axis are wanted. Several curves may share the axis."""
        for axis, points in about.axes.items():
            wanted: Any = outcome.at or points
            for point in set(wanted) - set(points):
                raise unknown(f"{axis} of {about.name}:", point, map(str, points))
            return np.isin(self.data[axis].values, wanted)
        if outcome.at is not None:
            raise SpecificationError(f"at is for a curve, and {about.name!r} is one number.")
        return np.array(True)

    def _applies(
        self, about: Variable, dims: list[str], values: np.ndarray, status: np.ndarray
    ) -> np.ndarray:
        """False where no value is due: a method need not offer scores, or state a threshold."""
        if about.name in RULE_VARIABLES and not self.has_metric:
            return ~np.isnan(values)
        if fact := self.variables[about.name].allowed:
            return ~np.isnan(self.read(fact, dims))  # A metric without a constraint has no slack.
        rules = xr.Variable("threshold_rule", np.array(self.rule_kinds) == OWN)
        is_method = rules & (self.data.variables["status"] != Status.NOT_IN_DESIGN)
        is_method = is_method.any([dim for dim in is_method.dims if dim not in dims])
        has_nothing = np.isnan(values).all(axis=-1) & ~is_lost(status).any(axis=-1)
        sizes = {dim: self.data.sizes[dim] for dim in dims}
        return ~(is_method.set_dims(sizes).values & has_nothing)[..., None]

    def controls(self, about: Variable, dims: list[str]) -> list[str]:
        """The controls that can adjust a variable."""
        if about.role == "control" or not self.has_even_seeds:
            return []
        found = (name for name, it in self.variables.items() if it.role == "control")
        return [name for name in found if {*self.data[name].dims} <= {*dims, "seed"}]

    @cached_property
    def has_even_seeds(self) -> bool:
        """False after a selection by value, as by `dropna`. The controls' means are then not 0."""
        return len(np.unique(np.diff(np.unique(self.data["seed"].values)))) < 2

    def _moves(self, outcome: Outcome, dims: list[str]) -> np.ndarray:
        moved = self.parts(outcome.variable, dims) - self.parts(outcome.truth, dims)
        if outcome.within is None or not moved.any():
            return moved
        # A part errs more than the whole sample, and a share is linear only in small steps.
        scale = np.sqrt(len(moved))
        inside = outcome.contains(
            outcome.errors(lambda name: self.read(name, dims)) + moved / scale
        )
        return scale * (inside - inside.mean(axis=0))

    def parts(self, name: Any, dims: list[str]) -> np.ndarray:
        """How far a variable moves on each part of a reference sample.

        Without one there is one 0.
        """
        names = part_names(str(name))
        if names[0] in self.data:
            parts = np.array([self.read(part, dims) for part in names])
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(parts - parts.mean(axis=0), posinf=0, neginf=0)
        has_excess = part_names("excess")[0] in self.data and "threshold_rule" in dims
        if name == "bayes_utility" and has_excess:
            return self.parts("utility", dims) + self.parts("excess", dims)
        has_error = name in ("bayes_threshold", "bayes_utility") and f"{name}_error" in self.data
        if has_error and (error := np.nan_to_num(self.read(f"{name}_error", dims))).any():
            return np.multiply.outer(BY_TURNS, error)
        return np.zeros((1, *(self.data.sizes[dim] for dim in (*dims, "seed"))))
