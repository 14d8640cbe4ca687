"""From a design to its jobs, with the cell that each point of the grid reads."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.grid import facts, limits
from karmic_sim.grid.design import Design, training_size
from karmic_sim.grid.settings import Setting, blamed, find_settings
from karmic_sim.grid.vary import variants
from karmic_sim.hooks import isolated, offered_by_package
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.items import as_text
from karmic_sim.simulation.job import Arm, Cell, SampleJob
from karmic_sim.simulation.measures import reads_threshold
from karmic_sim.simulation.replication import Replication
from karmic_sim.streams import globals_kept
from karmic_sim.validation import whole_number

REVISION = 1
"""Raised when the streams, the split or the integration change the numbers of every cell."""

Position = dict[str, int]


class Plan:
    """Making one checks all that can be checked without simulating."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.coordinates = design.coordinates
        limits.require_room_for_results(design)
        with globals_kept():
            self.settings = find_settings(design)
        widest = max(len(setting.truth.columns) for setting in self.settings.at.values())
        limits.require_room_for_a_sample(design, widest)

        dims = tuple(self.coordinates)
        without_rule = tuple(dim for dim in dims if dim != "threshold_rule")
        of_a_fit = tuple(dim for dim in without_rule if dim not in ("n", "split"))
        self.facts = {name: self._full(self.settings.dims, math.nan) for name in facts.LAW_FACTS}
        self.facts |= {name: self._full(of_a_fit, math.nan) for name in facts.ESTIMATOR_FACTS}
        self.keys = {"excess": self._full(dims, None)} | {
            label: self._full(dims if reads_threshold(item) else without_rule, None)
            for label, item in design.measures.items()
        }
        """For the excess and each measure, the key of the cell at each point."""

        self._jobs: dict[tuple[str, int], SampleJob] = {}
        self._arms: dict[tuple[str, int, str, int], int] = {}
        self._places: dict[str, tuple[SampleJob, int]] = {}
        estimators = list(self._estimators())
        for indices, setting in self.settings.at.items():
            at_law = dict(zip(self.settings.dims, indices, strict=True))
            _put_all(self.facts, at_law, setting.facts)
            outputs = list(self._outputs(setting))
            for label, at_estimator, estimator in estimators:
                with blamed(f"estimators: {label!r}"):
                    if check := offered_by_package(estimator, "check"):
                        check(setting.truth.columns)
                    known = facts.estimator_facts(estimator, setting.law, setting.truth)
                    bound = _bound(estimator, setting)
                _put_all(self.facts, at_law | at_estimator, known)
                self._add_cells(setting, bound, at_law | at_estimator, outputs)

    @property
    def jobs(self) -> list[SampleJob]:
        return list(self._jobs.values())

    def replay(self, seed: int, labels: dict[str, Any]) -> Replication:
        """The replication at a label on each dimension that has several."""
        for dim in labels.keys() - self.coordinates.keys():
            raise unknown("dimension", dim, self.coordinates)
        position = tuple(_position(dim, axis, labels) for dim, axis in self.coordinates.items())
        job, cell = self._places[self.keys["excess"].values[position]]
        return job.replay(cell, whole_number("seed", seed, least=0))

    def _full(self, dims: tuple[str, ...], fill: float | None) -> xr.Variable:
        return xr.Variable(dims, np.full([len(self.coordinates[dim]) for dim in dims], fill))

    def _estimators(self) -> Iterator[tuple[str, Position, Any]]:
        varied = self.design.varied("estimator")
        for row, (label, item) in enumerate(self.design.estimators.items()):
            with blamed(f"estimators: {label!r}"):
                found = list(variants(item, varied))
            for indices, variant in found:
                at = {
                    dimension.name: index for dimension, index in zip(varied, indices, strict=True)
                }
                yield label, at | {"estimator": row}, variant

    def _outputs(self, setting: Setting) -> Iterator[tuple[str, Position, list[str], Cell]]:
        """What each fit gives: the variable, the rule's place, keys, and a blank cell."""
        blank = Cell("", "", 0, setting.target)
        rules = []
        for column, (label, rule) in enumerate(self.design.threshold_rules.items()):
            with blamed(f"threshold_rules: {label!r}"):
                cell = replace(blank, rule=_bound(rule, setting))
                rules.append(({"threshold_rule": column}, [fingerprint(rule)], cell))
        for at, keys, cell in rules:
            yield "excess", at, keys, cell
        for label, item in self.design.measures.items():
            for at, keys, cell in rules if reads_threshold(item) else [({}, [""], blank)]:
                yield label, at, [*keys, fingerprint(item)], replace(cell, measure=item)

    def _add_cells(
        self,
        setting: Setting,
        estimator: Any,
        at: Position,
        outputs: list[tuple[str, Position, list[str], Cell]],
    ) -> None:
        design, estimator_key = self.design, fingerprint(estimator)
        for (row, n), (column, split) in product(enumerate(design.n), enumerate(design.splits)):
            sample = (setting.law_key, n, design.root_seed, design.integration_points)
            job = self._jobs.setdefault((setting.law_key, n), SampleJob(setting.law, *sample))
            n_train = training_size(n, split)
            arm = self._arms.setdefault((setting.law_key, n, estimator_key, n_train), len(job.arms))
            if arm == len(job.arms):
                job.arms.append(Arm(estimator, n_train))
            stem = [REVISION, *sample, n_train, estimator_key, setting.metric_key]
            at_size = at | {"n": row} | ({"split": column} if design.varied("split") else {})
            for variable, at_rule, keys, blank in outputs:
                key = hashlib.sha256(json.dumps(stem + keys).encode()).hexdigest()[:32]
                _put_all(self.keys, at_size | at_rule, {variable: key})
                if key not in self._places:
                    self._places[key] = job, len(job.cells)
                    description = self._describe(at_size | at_rule, variable)
                    job.cells.append(replace(blank, key=key, description=description, arm=arm))

    def _describe(self, at: Position, variable: str) -> str:
        where = [f"{dim}={axis[at[dim]]}" for dim, axis in self.coordinates.items() if dim in at]
        return ", ".join(where if variable == "excess" else [*where, f"measure={variable}"])


def _put_all(variables: dict[str, xr.Variable], at: Position, values: dict[str, Any]) -> None:
    for name, value in values.items():
        variables[name].values[tuple(at[str(dim)] for dim in variables[name].dims)] = value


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


def _bound(item: Any, setting: Setting) -> Any:
    if not hasattr(item, "bind"):
        return item
    # On a copy, so that one which changes itself is not changed again by the next law.
    own = isolated(item)
    bound = own.bind(setting.truth)
    return own if bound is None else bound
