"""From a design to its jobs, with the cell that each point of the grid reads."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.items import as_text, default_label
from karmic_sim.base.streams import globals_kept
from karmic_sim.base.validation import whole_number
from karmic_sim.grid.contenders import Contender, Entry, Position, contenders
from karmic_sim.grid.design import Design
from karmic_sim.grid.exclusion import Exclusion, named_parameters
from karmic_sim.grid.job import Cell, SampleJob
from karmic_sim.grid.settings import Setting, find_settings
from karmic_sim.identity.editions import Source, checksum
from karmic_sim.identity.fingerprint import Identity, identify
from karmic_sim.measures.built_in import MeasureBase
from karmic_sim.measures.controls import CONTROLS, has_independent_rows
from karmic_sim.measures.parts import OnParts, on_parts
from karmic_sim.measures.replication import Replication
from karmic_sim.results.variables import EstimatorFacts, LawFacts

REVISION = 1
"""Raised when the streams, the split or the integration change the numbers of every cell."""

MAX_CELLS = 1_000_000


class _Output(NamedTuple):
    """What is recorded: the excess, for which `measure` is None, or a measure."""

    variable: str
    measure: MeasureBase | None
    reads_threshold: bool
    keys: list[str]
    sources: list[Source]


class Plan:
    """Making one checks all that can be checked without simulating."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.coordinates = design.coordinates
        _require_few_cells(design)
        self.identities = {
            dim: {label: identify(item) for label, item in items.items()}
            for dim, items in (design.items | {"measure": design.measures}).items()
        }
        with globals_kept():
            self.settings = find_settings(design)

        dims = tuple(self.coordinates)
        without_rule = tuple(dim for dim in dims if dim != "threshold_rule")
        unread = {"threshold_rule", "split", *(v.name for v in design.varied("threshold_rule"))}
        unread |= {"n"} - {*self.settings.dims}
        of_a_fit = tuple(dim for dim in dims if dim not in unread)
        self.facts = {f.name: self._full(self.settings.dims, math.nan) for f in fields(LawFacts)}
        self.facts |= {f.name: self._full(of_a_fit, math.nan) for f in fields(EstimatorFacts)}
        self.n_train = self._full(
            tuple(d for d in dims if d in (*of_a_fit, "n", "split")), math.nan
        )
        is_sampled = self.settings.map(lambda setting: setting.population.is_sampled).any()
        self.parts = list(on_parts(design.measures)) if is_sampled else []
        """The cells for the error of a reference sample, each known by its first variable."""
        self._outputs = list(self._find_outputs())
        self.keys = {
            output.variable: self._full(dims if output.reads_threshold else without_rule, None)
            for output in self._outputs
        }
        """For the excess and each measure, the key of the cell at each point of the design."""
        self.sources: dict[str, list[Source]] = {}
        """By key, the user's own code in each cell that has any."""

        self._exclusion = None if design.exclude is None else Exclusion(design.exclude)
        self._jobs: dict[tuple[str, int], SampleJob] = {}
        self._learners: dict[tuple[str, int, str, int], int] = {}
        self._places: dict[str, tuple[SampleJob, int]] = {}
        self._independent: dict[str, bool] = {}
        for indices, setting in self.settings.at.items():
            at = dict(zip(self.settings.dims, indices, strict=True))
            _put_all(self.facts, at, asdict(setting.facts))
            for contender in contenders(design, setting, at):
                self._add_contender(setting, contender)
        if not self._jobs:
            raise SpecificationError("exclude removes every cell of the study.")

    @property
    def jobs(self) -> list[SampleJob]:
        return list(self._jobs.values())

    def replay(self, seed: int, labels: dict[str, Any]) -> Replication:
        """The replication at a label on each dimension that has several."""
        for dim in labels.keys() - self.coordinates.keys():
            raise unknown("dimension", dim, self.coordinates)
        rules = self.coordinates["threshold_rule"]
        others = (dim for dim in self.coordinates if dim != "threshold_rule")
        at = {dim: _position(dim, self.coordinates[dim], labels) for dim in others}
        keys = dict(zip(rules, self.keys["excess"].isel(at).values, strict=True))
        # A method has one rule, so that needs no saying.
        rules = rules if "threshold_rule" in labels else [r for r in rules if keys[r]] or rules[:1]
        if (key := keys[rules[_position("threshold_rule", rules, labels)]]) is None:
            raise SpecificationError("that cell is not part of the design.")
        job, cell = self._places[key]
        return job.replay(cell, whole_number("seed", seed, least=0))

    def trials(self) -> Iterator[Replication]:
        """For each distribution and estimator, the first replication at its smallest size."""
        keys = self.keys["excess"].transpose("distribution", "estimator", "n", ...).values
        for row in keys.reshape(keys.shape[0] * keys.shape[1], -1):
            if key := next(filter(None, row), None):
                job, cell = self._places[key]
                yield job.replay(cell, 0)

    def _full(self, dims: tuple[str, ...], fill: float | None) -> xr.Variable:
        return xr.Variable(dims, np.full([len(self.coordinates[dim]) for dim in dims], fill))

    def _find_outputs(self) -> Iterator[_Output]:
        yield _Output("excess", None, True, [], [])
        sources: dict[MeasureBase | str, list[Source]] = {}
        for label, item in self.design.measures.items():
            identity = self.identities["measure"][label]
            own = [Source("measure", label, identity.key)] if identity.is_own_code else []
            sources[item] = own
            yield _Output(label, item, item.reads_threshold, [identity.key], own)
        for names, parts in self.parts:
            keys = [identify(parts).key]
            yield _Output(names[0], parts, parts.reads_threshold, keys, sources.get(parts.of, []))
        for label, item in self.design.controls.items():
            yield _Output(label, item, item.reads_threshold, [identify(item).key], [])

    def _add_contender(self, setting: Setting, contender: Contender) -> None:
        points = [at for at in contender.points() if not self._excluded(setting, contender, at)]
        if not points:
            return
        by_fit: dict[tuple[int, int], list[Entry]] = {}
        with blamed(contender.name):
            _put_all(self.facts, contender.at, asdict(contender.facts()))
        for at in points:
            by_fit.setdefault((at["n"], at.get("split", 0)), []).append(contender.entry(at))
        for entries in by_fit.values():
            self._add_cells(setting, entries)

    def _excluded(self, setting: Setting, contender: Contender, at: Position) -> bool:
        if self._exclusion is None:
            return False
        labels = {dim.replace(".", "_"): self.coordinates[dim][row] for dim, row in at.items()}
        known = {"split": self.design.split, "dim": setting.facts.n_features} | vars(setting.facts)
        own = named_parameters(
            {"distribution": setting.law.parameters(), **contender.parameters(at)}
        )
        return self._exclusion.removes(known | own | labels)

    def _add_cells(self, setting: Setting, entries: list[Entry]) -> None:
        """Those of one fit, with an entry for each of its rules."""
        law, metric, first = setting.law_identity, setting.metric_identity, entries[0]
        learner, fit, n = first.learner, first.learner_identity, self.design.n[first.at["n"]]
        sample = (n, self.design.root_seed, self.design.integration_points)
        job = self._jobs.setdefault((law.key, n), SampleJob(setting.law, *sample))
        position = self._learners.setdefault(
            (law.key, n, fit.key, learner.n_train), len(job.learners)
        )
        if position == len(job.learners):
            job.learners.append(learner)
        _put_all({"n_train": self.n_train}, first.at, {"n_train": learner.n_train})
        stem = [REVISION, law.key, *sample, learner.n_train, fit.key, metric.key]
        if setting.population.is_pooled:
            stem.append("pooled reference")
        used = [("distribution", law), ("estimator", fit), ("metric", metric)]
        for output in self._outputs:
            if isinstance(output.measure, OnParts) and not setting.population.is_sampled:
                continue
            for entry in entries:
                ruled = output.reads_threshold
                if output.variable in CONTROLS and not self._has_controls(setting, entry, ruled):
                    continue
                if ruled and entry.rule.reads_metric and output.variable in self.design.measures:
                    self.design.require_metric(
                        f"the rule {default_label(entry.rule)!r}, at whose threshold "
                        f"{output.variable!r} is taken,",
                        ", or cut at a number, as with threshold_rules=[0.5]",
                    )
                parts = [*stem, entry.rule_identity.key if ruled else "", *output.keys]
                key = checksum(json.dumps(parts).encode())
                _put_all(self.keys, entry.at, {output.variable: key})
                if key in self._places:
                    continue
                self._places[key] = job, len(job.cells)
                about, rule = self._describe(entry.at, output), entry.rule if ruled else None
                job.cells.append(Cell(key, about, position, setting.target, rule, output.measure))
                own = self._sources(
                    entry.at, used + [(entry.rule_dim, entry.rule_identity)] * ruled
                )
                if own or output.sources:
                    self.sources[key] = own + output.sources

    def _has_controls(self, setting: Setting, entry: Entry, of_the_rule: bool) -> bool:
        if not entry.learner.has_controls or (of_the_rule and not entry.rule.reads_sample):
            return False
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

    def _describe(self, at: Position, output: _Output) -> str:
        dims = self.keys[output.variable].dims
        where = [f"{dim}={axis[at[dim]]}" for dim, axis in self.coordinates.items() if dim in dims]
        return ", ".join([*where, f"measure={output.variable}"] if output.measure else where)


def _require_few_cells(design: Design) -> None:
    points = math.prod(len(labels) for labels in design.coordinates.values())
    cells = points + points * (len(design.measures) + len(design.controls)) // len(
        design.threshold_rules
    )
    if cells > MAX_CELLS:
        raise SpecificationError(
            f"the grid is too large: it has {cells:,} cells, and the limit, which keeps its plan "
            f"within memory, is {MAX_CELLS:,}. Split the study."
        )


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
