"""From a design to its jobs, with the cell that each point of the grid reads."""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import asdict, fields
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.files import checksum
from karmic_sim.base.items import Item, as_text, default_label
from karmic_sim.base.streams import globals_kept
from karmic_sim.base.validation import whole_number
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.grid.contenders import Contender, Position, Steps, contenders
from karmic_sim.grid.design import Design
from karmic_sim.grid.job import Cell, SampleJob
from karmic_sim.grid.outputs import Output, outputs
from karmic_sim.grid.parameters import Parameters
from karmic_sim.grid.settings import Setting, find_settings
from karmic_sim.identity.editions import Source
from karmic_sim.identity.fingerprint import Identity, fingerprint, identify
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.controls import has_independent_rows
from karmic_sim.measures.replication import Replication
from karmic_sim.measures.user_measure import UserMeasure
from karmic_sim.results.selection import position
from karmic_sim.results.shapes import NewShapes, Shape
from karmic_sim.results.variables import REFERENCES, EstimatorFacts, LawFacts

REVISION = 1
"""Raised when the streams, the split or the integration change the numbers of every cell."""


class Plan:
    """A design's jobs and facts. Making a plan checks all that needs no simulation."""

    def __init__(self, design: Design) -> None:
        self.design, self.coordinates = design, design.coordinates
        self.fingerprint = fingerprint(design)
        self.identities = {
            dim: {label: identify(item) for label, item in items.items()}
            for dim, items in design.items.items()
        }
        with globals_kept():
            self.settings = find_settings(design)
        is_sampled = self.settings.map(lambda setting: setting.population.is_sampled).any()
        self.outputs = list(outputs(design, on_parts=bool(is_sampled)))
        self.variables = {it.name: it for output in self.outputs for it in output.variables}

        dims = tuple(self.coordinates)
        without_rule = tuple(dim for dim in dims if dim != "threshold_rule")
        of_rules = [varied.name for varied in design.varied("threshold_rule")]
        of_a_fit = tuple(dim for dim in without_rule if dim not in of_rules)
        of_a_model = tuple(
            d for d in of_a_fit if d not in ("n", "split") or d in self.settings.dims
        )
        self._sizes = {dim: len(axis) for dim, axis in (self.coordinates | design.axes).items()}
        self.facts = {f.name: self._full(self.settings.dims, math.nan) for f in fields(LawFacts)}
        self.facts |= {f.name: self._full(of_a_model, math.nan) for f in fields(EstimatorFacts)}
        self.facts |= {name: self._full(of_a_fit, math.nan) for name in ("n_train", "fit_id")}
        self.keys = {
            it.first.name: self._full(
                (*(dims if it.first.per_rule else without_rule), *it.at), None
            )
            for it in self.outputs
        }
        """By the first variable of each output, the key of the cell at each point of the design."""
        self.sources: dict[str, list[Source]] = {}
        """By key, the user's own code in each cell that has any."""

        self._jobs: dict[tuple[str, int], SampleJob] = {}
        self._learners: dict[tuple[str, int, str, int], int] = {}
        self._fits: dict[tuple[int, ...], tuple[SampleJob, int]] = {}
        self._places: dict[str, tuple[SampleJob, int]] = {}
        self._points: dict[tuple[int, ...], tuple[Setting, dict[str, Item]]] = {}
        self._independent: dict[str, bool] = {}
        self._read_cell = {
            id(it.measure)
            for it in self.outputs
            if it.measure and it.measure.in_cell({}) is not it.measure
        }
        for indices, setting in self.settings.at.items():
            at = dict(zip(self.settings.dims, indices, strict=True))
            self._put(self.facts, at, asdict(setting.facts))
            for contender in contenders(design, setting, at):
                self._add_contender(setting, contender)
        if not self._jobs:
            raise SpecificationError("exclude removes every cell of the study.")

    @property
    def jobs(self) -> list[SampleJob]:
        return list(self._jobs.values())

    def reference_lines(self) -> Iterator[tuple[str, xr.Variable]]:
        """The reference lines of each curve, over the dimensions of the law and the curve's own."""
        for label, item in self.design.measures.items():
            for axis, points in item.variable.axes.items():
                lines = {
                    at: item.references(setting.population, setting.facts.positive_rate)
                    for at, setting in self.settings.at.items()
                }
                rows = [self.design.axes[axis].index(point) for point in points]
                for key in next(iter(lines.values())):
                    line = self._full((*self.settings.dims, axis), math.nan)
                    for at, found in lines.items():
                        line.values[at][rows] = found[key]
                    line.attrs["long_name"] = REFERENCES[key]
                    yield f"{label}__{key}", line

    def points(self) -> Iterator[dict[str, Any]]:
        """The labels of each point of the grid that is part of the design."""
        for point in self._points:
            axes = zip(self.coordinates.items(), point, strict=True)
            yield {dim: labels[row] for (dim, labels), row in axes}

    def parameters(self, labels: dict[str, Any]) -> Parameters:
        """What is the same in all the cells that have these labels."""
        axes = (
            [row for row, label in enumerate(own) if labels.get(dim, label) == label]
            for dim, own in self.coordinates.items()
        )
        found = [
            self._parameters(dict(zip(self.coordinates, point, strict=True)), *self._points[point])
            for point in product(*axes)
            if point in self._points
        ]
        if not found:  # The results are not of this design.
            return Parameters({}, {}, labels)
        found[0].keep_common(found[1:])
        return found[0]

    def replay(self, seed: int, labels: dict[str, Any]) -> Replication:
        """The replication at a label on each dimension that has several."""
        for dim in labels.keys() - self.coordinates.keys():
            raise unknown("dimension", dim, self.coordinates)
        rules = self.coordinates["threshold_rule"]
        others = (dim for dim in self.coordinates if dim != "threshold_rule")
        at = {dim: _position(dim, self.coordinates[dim], labels) for dim in others}
        keys = dict(zip(rules, self.keys["excess"].isel(at).values, strict=True))
        # A method has one rule, so that needs no saying.
        own = rules if "threshold_rule" in labels else [r for r in rules if keys[r]] or rules[:1]
        if keys[rule := own[_position("threshold_rule", own, labels)]] is None:
            raise SpecificationError("that cell is not part of the design.")
        at["threshold_rule"] = rules.index(rule)
        return self._replication(at, whole_number("seed", seed, least=0))

    def new_shapes(self, item: UserMeasure) -> set[tuple[str, Shape]]:
        """A measure's first new numbers at seed 0, in the smallest samples in which it works."""
        points = (dict(zip(self.coordinates, point, strict=True)) for point in self._points)
        last = math.inf
        with warnings.catch_warnings(action="ignore"), globals_kept(), keeping_separated():
            for at in sorted(points, key=lambda at: at["n"]):
                if at["n"] > last:
                    break
                try:
                    given = item.of(self._replication(at, 0))
                except NewShapes as new:
                    return new.found
                except Exception:
                    continue  # It fails in the run too, where that is recorded.
                if given.numbers:
                    last = at["n"]
                elif given.alone is not None and not math.isnan(given.alone):
                    break
        return set()

    def _replication(self, at: Position, seed: int) -> Replication:
        job, cell = self._places[self.keys["excess"].isel(at).values.item()]
        return job.replay(cell, seed, self._labels(at))

    def _full(self, dims: tuple[str, ...], fill: float | None) -> xr.Variable:
        return xr.Variable(dims, np.full([self._sizes[dim] for dim in dims], fill))

    @staticmethod
    def _put(variables: dict[str, xr.Variable], at: Position, values: dict[str, Any]) -> None:
        for name, value in values.items():
            variable: Any = variables[name]
            variable.data[tuple(map(at.__getitem__, variable.dims))] = value

    def _labels(self, at: Position) -> dict[str, Any]:
        """The labels at a position, with each varied parameter's real value and not its text."""
        axes = self.coordinates | {varied.name: varied.values for varied in self.design.vary}
        return {dim: axis[at[dim]] for dim, axis in axes.items() if dim in at}

    def _parameters(self, at: Position, setting: Setting, items: dict[str, Item]) -> Parameters:
        known = {"split": self.design.split, "dim": setting.facts.n_features} | vars(setting.facts)
        for field in fields(EstimatorFacts) if tuple(at.values()) in self._points else ():
            fact = self.facts[field.name]
            known[field.name] = float(fact.values[tuple(at[str(dim)] for dim in fact.dims)])
        items = {"distribution": setting.law, **items}
        return Parameters(known, items, self._labels(at), len(self.design.alpha) == 1)

    def _add_contender(self, setting: Setting, contender: Contender) -> None:
        for row in [contender.at["n"]] if "n" in contender.at else range(len(self.design.n)):
            at = {dim: contender.at.get(dim, row) for dim in self.coordinates}
            if self.design.exclude is not None:
                with blamed("exclude"):
                    if self._parameters(at, setting, contender.items).given_to(self.design.exclude):
                        continue
            self._points[tuple(at.values())] = setting, contender.items
            self._add_cells(setting, at, contender)

    def _add_cells(self, setting: Setting, at: Position, contender: Contender) -> None:
        """The cells of one contender at one size. A fit's first rule adds the fit's own too."""
        n, facts = self.design.n[at["n"]], contender.facts()
        steps = contender.steps(n)
        law, metric, fit = setting.law_identity, setting.metric_identity, steps.learner_identity
        sample = (n, self.design.root_seed, self.design.integration_points)
        n_train, of_the_fit = steps.learner.n_train, {**at}
        del of_the_fit["threshold_rule"]
        is_first = (place := tuple(of_the_fit.values())) not in self._fits
        if is_first:
            job = self._jobs.setdefault((law.key, n), SampleJob(setting.law, *sample))
            fit_id = int(checksum(f"{law.key} {sample} {fit.key} {n_train}".encode())[:12], 16)
            learner = self._learners.setdefault((law.key, n, fit.key, n_train), len(job.learners))
            if learner == len(job.learners):
                job.learners.append(steps.learner)
            self._fits[place] = job, learner
            self._put(self.facts, at, vars(facts) | {"n_train": n_train, "fit_id": fit_id})
        job, learner = self._fits[place]
        stem = [REVISION, law.key, *sample, n_train, fit.key, metric.key]
        if setting.population.is_pooled:
            stem.append("pooled reference")
        for output in self.outputs:
            name, per_rule = output.first.name, output.first.per_rule
            if not ((per_rule or is_first) and self._applies(output, setting, steps)):
                continue
            own = at if per_rule else of_the_fit
            measure, of_the_cell = self._in_cell(output.measure, own)
            parts = [*stem, steps.rule_identity.key if per_rule else "", *output.keys, *of_the_cell]
            key = checksum(json.dumps(parts).encode())
            self._put(self.keys, at | output.at, {name: key})
            if key in self._places:
                continue
            self._places[key] = job, len(job.cells)
            where = [f"{dim}={self.coordinates[dim][row]}" for dim, row in own.items()]
            about = ", ".join([*where, f"measure={name}"] if measure else where)
            rule = steps.rule if per_rule else None
            job.cells.append(Cell(key, about, learner, setting.target, rule, measure))
            used = [("distribution", law), ("estimator", fit), ("metric", metric)]
            if per_rule:
                rule_dim = "threshold_rule" if "threshold_rule" in contender.items else "estimator"
                used.append((rule_dim, steps.rule_identity))
            if sources := self._sources(at, used) + output.sources:
                self.sources[key] = sources

    def _applies(self, output: Output, setting: Setting, steps: Steps) -> bool:
        variable = output.first
        if output.measure is not None:
            output.measure.check(setting.truth.columns)
        if variable.role == "part":
            return setting.population.is_sampled
        if variable.role == "control":
            has_rule = not variable.per_rule or steps.rule.reads_sample
            return steps.learner.has_controls and has_rule and self._has_independent_rows(setting)
        if variable.role == "measure" and variable.per_rule and steps.rule.reads_metric:
            self.design.require_metric(
                f"the rule {default_label(steps.rule)!r}, at whose threshold {variable.name!r} is "
                "taken,",
                ", or cut at a number, as with threshold_rules=[0.5]",
            )
        return True

    def _in_cell(
        self, measure: MeasureBase | None, at: Position
    ) -> tuple[MeasureBase | None, list[str]]:
        """A measure that reads its cell's labels gets them, and its key depends on them."""
        if measure is None or id(measure) not in self._read_cell:
            return measure, []
        labels = self._labels(at)
        return measure.in_cell(labels), [fingerprint(labels)]

    def _has_independent_rows(self, setting: Setting) -> bool:
        law = setting.law_identity
        if law.is_own_code and law.key not in self._independent:
            with globals_kept():
                self._independent[law.key] = has_independent_rows(setting.law, self.design.n[0])
        return self._independent.get(law.key, True)

    def _sources(self, at: Position, used: list[tuple[str, Identity]]) -> list[Source]:
        """The declared items, of those that became a user's own code in this cell."""
        labels = {dim: self.coordinates[dim][at[dim]] for dim, it in used if it.is_own_code}
        return [
            Source(dim, label, self.identities[dim][label].key) for dim, label in labels.items()
        ]


def _position(dim: str, axis: list[Any], labels: dict[str, Any]) -> int:
    if dim not in labels and len(axis) > 1:
        raise SpecificationError(f"say which {dim}: {', '.join(map(as_text, axis))}.")
    return position(axis, dim, labels.get(dim, axis[0]))
