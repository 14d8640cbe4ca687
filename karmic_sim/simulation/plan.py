"""From a design to its jobs, and to the layout that says where their values belong."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import psutil
import xarray as xr

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.simulation import facts
from karmic_sim.simulation.cells import WIDTH
from karmic_sim.simulation.design import RULE_VARIABLES, Design, training_size
from karmic_sim.simulation.fingerprint import fingerprint
from karmic_sim.simulation.items import as_text, default_label, describe, is_built_in, parameters
from karmic_sim.simulation.job import Arm, Cell, SampleJob
from karmic_sim.simulation.measures import reads_threshold
from karmic_sim.simulation.replication import Replication
from karmic_sim.simulation.settings import Setting, blamed, find_settings
from karmic_sim.simulation.streams import globals_kept
from karmic_sim.simulation.vary import rounded, variants
from karmic_sim.validation import whole_number

REVISION = 1
"""Raised when the streams, the split or the integration change the numbers of every cell."""

MAX_CELLS = 1_000_000
_COORDINATE_NAMES = {
    "n": "sample size",
    "alpha": "margin exponent asked of a family",
    "seed": "replication",
}


class Plan:
    """Making one checks all that can be checked without simulating."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.coordinates = design.coordinates
        _require_room_for_results(design)
        with globals_kept():
            self.settings = find_settings(design)
        _require_room_for_a_sample(
            design, max(len(s.truth.columns) for s in self.settings.at.values())
        )

        self._jobs: dict[tuple[str, int], SampleJob] = {}
        self._arms: dict[tuple[str, int, str, int], int] = {}
        self._found: dict[str, int] = {}
        self._places: list[tuple[SampleJob, int]] = []
        dims = tuple(self.coordinates)
        without_rule = tuple(dim for dim in dims if dim != "threshold_rule")
        self._index = {"excess": self._empty(dims, -1)} | {
            label: self._empty(dims if reads_threshold(item) else without_rule, -1)
            for label, item in design.measures.items()
        }
        fit_dims = tuple(dim for dim in without_rule if dim not in ("n", "split"))
        self._facts = {name: self._empty(self.settings.dims, math.nan) for name in facts.LAW_FACTS}
        self._facts |= {name: self._empty(fit_dims, math.nan) for name in facts.ESTIMATOR_FACTS}
        self._add_all_cells()

    @property
    def jobs(self) -> list[SampleJob]:
        return list(self._jobs.values())

    def replay(self, seed: int, labels: dict[str, Any]) -> Replication:
        """The replication at a label on each dimension that has several."""
        for dim in labels.keys() - self.coordinates.keys():
            raise unknown("dimension", dim, self.coordinates)
        position = {dim: _position(dim, axis, labels) for dim, axis in self.coordinates.items()}
        job, cell = self._places[int(self._index["excess"].isel(position))]
        return job.replay(cell, whole_number("seed", seed, least=0))

    @cached_property
    def layout(self) -> xr.Dataset:
        """See `simulation.layout`."""
        design = self.design
        keys = [key for job in self.jobs for key in job.keys]
        order = np.empty(len(keys), dtype=np.int32)
        order[[self._found[key] for key in keys]] = np.arange(len(keys))

        def index(name: str, **attrs: Any) -> xr.Variable:
            return xr.Variable(self._index[name].dims, order[self._index[name].values], attrs)

        variables: dict[str, Any] = {"cell_key": ("cell", np.array(keys, dtype=object))}
        for column, (name, long_name) in enumerate(RULE_VARIABLES.items()):
            variables[name] = index("excess", column=column, long_name=long_name)
        for label, item in design.measures.items():
            long_name = str(getattr(item, "long_name", label))
            variables[label] = index(label, column=0, role="measure", long_name=long_name)
            variables[label].attrs["reads_threshold"] = int(reads_threshold(item))
        rules = design.threshold_rules.values()
        sizes = np.array([[training_size(n, split) for split in design.splits] for n in design.n])
        known = self._facts | {
            "rule_kind": _texts(
                "threshold_rule", [r.kind if is_built_in(r) else "custom" for r in rules]
            ),
            "rule_name": _texts("threshold_rule", [default_label(rule) for rule in rules]),
            "n_train": xr.Variable(("n", "split"), sizes)
            if design.varied("split")
            else xr.Variable("n", sizes[:, 0]),
        }
        for name, variable in known.items():
            variables[name] = (
                variable.dims,
                variable.values.copy(),
                {"long_name": facts.LONG_NAMES[name]},
            )

        labelled = {
            "distribution": design.distributions,
            "estimator": design.estimators,
            "threshold_rule": design.threshold_rules,
            "metric": design.metrics,
        }
        for dim, items in labelled.items():
            variables[f"{dim}_fingerprint"] = _texts(
                dim, [fingerprint(item) for item in items.values()]
            )
        described = {
            dim: {label: _description(item) for label, item in items.items()}
            for dim, items in labelled.items()
        }
        attrs: dict[str, Any] = {"root_seed": design.root_seed, "items": json.dumps(described)}
        attrs["integration_points"] = design.integration_points
        if not design.varied("split"):
            attrs["split"] = design.split
        coordinates = {
            dim: (
                dim,
                np.array(labels, dtype=object if isinstance(labels[0], str) else None),
                {"long_name": _COORDINATE_NAMES.get(dim, dim.replace("_", " "))},
            )
            for dim, labels in (self.coordinates | {"seed": np.arange(design.seeds)}).items()
        }
        return xr.Dataset(variables, coordinates, attrs)

    def _empty(self, dims: tuple[str, ...], fill: float) -> xr.Variable:
        return xr.Variable(dims, np.full([len(self.coordinates[dim]) for dim in dims], fill))

    def _add_all_cells(self) -> None:
        design = self.design
        varied = design.varied("estimator")
        estimators = []
        for row, (label, item) in enumerate(design.estimators.items()):
            with blamed(f"estimators: {label!r}"):
                for position, variant in variants(item, varied):
                    where = dict(zip((v.name for v in varied), position, strict=True))
                    estimators.append((label, where | {"estimator": row}, variant))
        measures = [(label, item, fingerprint(item)) for label, item in design.measures.items()]

        for position, setting in self.settings.at.items():
            at_law = dict(zip(self.settings.dims, position, strict=True))
            for name, value in setting.facts.items():
                _put(self._facts[name], at_law, value)
            rules = []
            for label, rule in design.threshold_rules.items():
                with blamed(f"threshold_rules: {label!r}"):
                    rules.append((_bound(rule, setting), fingerprint(rule)))
            for label, at_estimator, estimator in estimators:
                at = at_law | at_estimator
                with blamed(f"estimators: {label!r}"):
                    if callable(getattr(estimator, "check", None)):
                        estimator.check(setting.truth.columns)
                    for name, value in facts.estimator_facts(
                        estimator, setting.law, setting.truth
                    ).items():
                        _put(self._facts[name], at, value)
                    bound = _bound(estimator, setting)
                for job, arm, stem, here in self._arms_of(setting, bound, at):
                    for column, (rule, rule_key) in enumerate(rules):
                        there = here | {"threshold_rule": column}
                        self._add_cell(
                            "excess", there, (*stem, rule_key), job, arm, setting, rule, None
                        )
                    for name, item, key in measures:
                        each = "threshold_rule" in self._index[name].dims
                        for column, (rule, rule_key) in enumerate(rules if each else [(None, "")]):
                            there = here | {"threshold_rule": column} if each else here
                            self._add_cell(
                                name, there, (*stem, rule_key, key), job, arm, setting, rule, item
                            )

    def _arms_of(
        self, setting: Setting, estimator: Any, at: dict[str, int]
    ) -> Iterator[tuple[SampleJob, int, tuple[Any, ...], dict[str, int]]]:
        """For each n and split: the job, the estimator's arm in it, and the stem of cells' keys."""
        design, key = self.design, fingerprint(estimator)
        for (row, n), (column, split) in product(enumerate(design.n), enumerate(design.splits)):
            common = (setting.law_key, n, design.root_seed, design.integration_points)
            job = self._jobs.setdefault((setting.law_key, n), SampleJob(setting.law, *common))
            n_train = training_size(n, split)
            arm = self._arms.setdefault((setting.law_key, n, key, n_train), len(job.arms))
            if arm == len(job.arms):
                job.arms.append(Arm(estimator, n_train))
            here = at | {"n": row} | ({"split": column} if design.varied("split") else {})
            yield job, arm, (REVISION, *common, n_train, key, setting.metric_key), here

    def _add_cell(
        self,
        variable: str,
        at: dict[str, int],
        identity: tuple[Any, ...],
        job: SampleJob,
        arm: int,
        setting: Setting,
        rule: Any,
        measure: Any,
    ) -> None:
        key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        if key not in self._found:
            where = [
                f"{dim}={labels[at[dim]]}" for dim, labels in self.coordinates.items() if dim in at
            ]
            description = ", ".join(where + ([f"measure={variable}"] if measure else []))
            self._found[key] = len(self._places)
            self._places.append((job, len(job.cells)))
            job.cells.append(Cell(key, description, arm, setting.target, rule, measure))
        _put(self._index[variable], at, self._found[key])


def _position(dim: str, axis: list[Any], labels: dict[str, Any]) -> int:
    texts = [as_text(label) for label in axis]
    if dim not in labels:
        if len(axis) > 1:
            raise SpecificationError(f"say which {dim}: {', '.join(texts)}.")
        return 0
    text = as_text(labels[dim])
    if not isinstance(axis[0], str):
        with suppress(ValueError):
            text = as_text(float(text))
    if text not in texts:
        raise unknown(dim, labels[dim], texts)
    return texts.index(text)


def _put(variable: xr.Variable, at: dict[str, int], value: float) -> None:
    variable.values[tuple(at[str(dim)] for dim in variable.dims)] = value


def _texts(dim: str, texts: list[str]) -> xr.Variable:
    return xr.Variable(dim, np.array(texts, dtype=object))


def _bound(item: Any, setting: Setting) -> Any:
    if not hasattr(item, "bind"):
        return item
    bound = item.bind(setting.truth)
    if bound is None:
        raise SpecificationError(
            "bind(truth) must return the object to use, and leave self as it is."
        )
    return bound


def _description(item: Any) -> dict[str, Any]:
    plain = {name: rounded(value) for name, value in parameters(item).items()}
    return {
        "description": describe(item),
        "parameters": {k: v for k, v in plain.items() if isinstance(v, str | int | float)},
    }


def _require_room_for_results(design: Design) -> None:
    points = math.prod(len(labels) for labels in design.coordinates.values())
    cells = points + points * len(design.measures) // len(design.threshold_rules)
    # The outcomes, and the Dataset made from them, are in memory together.
    needed = 2 * cells * design.seeds * (8 * WIDTH + 5)
    if cells > MAX_CELLS or needed > psutil.virtual_memory().total:
        raise SpecificationError(
            f"the grid is too large: {cells:,} cells of {design.seeds:,} seeds need "
            f"{needed / 1e9:,.1f} GB of memory. This machine has "
            f"{psutil.virtual_memory().total / 1e9:,.1f} GB, and a study may have {MAX_CELLS:,} "
            "cells. Use fewer seeds, or split the study."
        )


def _require_room_for_a_sample(design: Design, columns: int) -> None:
    needed = 8 * max(design.n[-1], design.integration_points) * (2 * columns + 4)
    if needed > psutil.virtual_memory().total:
        raise SpecificationError(
            f"n={design.n[-1]:,} is too large: with {columns:,} features one replication needs "
            f"{needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{psutil.virtual_memory().total / 1e9:,.1f} GB."
        )
