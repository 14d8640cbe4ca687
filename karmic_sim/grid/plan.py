"""From a design to its jobs, with the cell that each point of the grid reads."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from karmic_sim.errors import SpecificationError, blamed, unknown
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.grid import limits
from karmic_sim.grid.design import Design, training_size
from karmic_sim.grid.facts import estimator_facts
from karmic_sim.grid.settings import Setting, find_settings
from karmic_sim.grid.vary import variants
from karmic_sim.identity.editions import Source, checksum
from karmic_sim.identity.fingerprint import Identity, identify
from karmic_sim.items import as_text
from karmic_sim.results.variables import EstimatorFacts, LawFacts
from karmic_sim.simulation.job import Arm, Cell, SampleJob
from karmic_sim.simulation.measures import MeasureBase
from karmic_sim.simulation.replication import Replication
from karmic_sim.streams import globals_kept
from karmic_sim.thresholds.rules import RuleBase
from karmic_sim.validation import whole_number

REVISION = 1
"""Raised when the streams, the split or the integration change the numbers of every cell."""

Position = dict[str, int]


class _Output(NamedTuple):
    """One cell that every fit on a setting gives."""

    variable: str
    at: Position
    keys: list[str]
    sources: list[Source]
    rule: RuleBase | None = None
    measure: MeasureBase | None = None


class Plan:
    """Making one checks all that can be checked without simulating."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.coordinates = design.coordinates
        limits.require_room_for_results(design)
        self.identities = {
            dim: {label: identify(item) for label, item in items.items()}
            for dim, items in (design.items | {"measure": design.measures}).items()
        }
        with globals_kept():
            self.settings = find_settings(design)
        widest = max(len(setting.truth.columns) for setting in self.settings.at.values())
        limits.require_room_for_a_sample(design, widest)

        dims = tuple(self.coordinates)
        without_rule = tuple(dim for dim in dims if dim != "threshold_rule")
        of_a_fit = tuple(dim for dim in without_rule if dim not in ("n", "split"))
        self.facts = {f.name: self._full(self.settings.dims, math.nan) for f in fields(LawFacts)}
        self.facts |= {f.name: self._full(of_a_fit, math.nan) for f in fields(EstimatorFacts)}
        self.keys = {"excess": self._full(dims, None)} | {
            label: self._full(dims if item.reads_threshold else without_rule, None)
            for label, item in design.measures.items()
        }
        """For the excess and each measure, the key of the cell at each point."""
        self.sources: dict[str, list[Source]] = {}
        """By key, the user's own code in each cell that has any."""

        self._jobs: dict[tuple[str, int], SampleJob] = {}
        self._arms: dict[tuple[str, int, str, int], int] = {}
        self._places: dict[str, tuple[SampleJob, int]] = {}
        estimators = list(self._estimators())
        for indices, setting in self.settings.at.items():
            at_law = dict(zip(self.settings.dims, indices, strict=True))
            _put_all(self.facts, at_law, asdict(setting.facts))
            outputs = list(self._outputs(setting))
            for label, at_estimator, estimator in estimators:
                with blamed(f"estimators: {label!r}"):
                    estimator.check(setting.truth.columns)
                    known = estimator_facts(estimator, setting.population, setting.truth)
                    bound = estimator.bind(setting.truth)
                _put_all(self.facts, at_law | at_estimator, asdict(known))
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

    def _estimators(self) -> Iterator[tuple[str, Position, EstimatorBase]]:
        varied = self.design.varied("estimator")
        for row, (label, item) in enumerate(self.design.estimators.items()):
            with blamed(f"estimators: {label!r}"):
                found = list(variants(item, varied))
            for indices, variant in found:
                at = {
                    dimension.name: index for dimension, index in zip(varied, indices, strict=True)
                }
                yield label, at | {"estimator": row}, variant

    def _outputs(self, setting: Setting) -> Iterator[_Output]:
        by_rule = []
        for column, (label, rule) in enumerate(self.design.threshold_rules.items()):
            with blamed(f"threshold_rules: {label!r}"):
                bound = rule.bind(setting.truth)
            identity = self.identities["threshold_rule"][label]
            sources = self._sources("threshold_rule", label, identity)
            by_rule.append(
                _Output("excess", {"threshold_rule": column}, [identity.key], sources, bound)
            )
        yield from by_rule
        for label, item in self.design.measures.items():
            identity = self.identities["measure"][label]
            for base in by_rule if item.reads_threshold else [_Output("", {}, [""], [])]:
                sources = base.sources + self._sources("measure", label, identity)
                yield _Output(label, base.at, [*base.keys, identity.key], sources, base.rule, item)

    def _sources(self, dim: str, label: str, used: Identity) -> list[Source]:
        """The declared item, if what it became for this cell is a user's own code."""
        return [Source(dim, label, self.identities[dim][label].key)] if used.is_own_code else []

    def _add_cells(
        self, setting: Setting, estimator: EstimatorBase, at: Position, outputs: list[_Output]
    ) -> None:
        design, law, fit, metric = (
            self.design,
            setting.law_identity,
            identify(estimator),
            setting.metric_identity,
        )
        sources = [
            source
            for dim, used in (("distribution", law), ("estimator", fit), ("metric", metric))
            for source in self._sources(dim, self.coordinates[dim][at[dim]], used)
        ]
        for (row, n), (column, split) in product(enumerate(design.n), enumerate(design.splits)):
            sample = (n, design.root_seed, design.integration_points)
            job = self._jobs.setdefault((law.key, n), SampleJob(setting.law, *sample))
            n_train = training_size(n, split)
            arm = self._arms.setdefault((law.key, n, fit.key, n_train), len(job.arms))
            if arm == len(job.arms):
                job.arms.append(Arm(estimator, n_train))
            stem = [REVISION, law.key, *sample, n_train, fit.key, metric.key]
            at_size = at | {"n": row} | ({"split": column} if design.varied("split") else {})
            for output in outputs:
                key = checksum(json.dumps(stem + output.keys).encode())
                _put_all(self.keys, at_size | output.at, {output.variable: key})
                if key not in self._places:
                    self._places[key] = job, len(job.cells)
                    about = self._describe(at_size | output.at, output.variable)
                    job.cells.append(
                        Cell(key, about, arm, setting.target, output.rule, output.measure)
                    )
                    if own := sources + output.sources:
                        self.sources[key] = own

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
