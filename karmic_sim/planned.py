"""A study once it has been checked: what the doors, the command line and the plots work with."""

from __future__ import annotations

import json
from itertools import chain
from pathlib import Path

import xarray as xr

from karmic_sim.base.items import default_label
from karmic_sim.base.source import declaring_source
from karmic_sim.claims.base import Claim
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper.bayes_rule import utility_curves
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.run import run
from karmic_sim.grid.design import Design
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.reporting.display import read_names
from karmic_sim.reporting.subject import Part
from karmic_sim.results.variables import RULE_VARIABLES
from karmic_sim.store.loading import require_room_for_results


class PlannedStudy:
    def __init__(
        self,
        name: str,
        description: str,
        design: Design,
        claims: tuple[Claim, ...],
        title: str,
        names: object,
    ) -> None:
        self.name, self.description, self.design, self.claims = name, description, design, claims
        own_claims = [claim.id for claim in claims if claim.text.plain]
        labels = [name, *chain(*design.items.values()), *design.coordinates, *design.measures]
        self.title, self.names = title, read_names(names, [*labels, *own_claims])
        self.source = declaring_source()
        self._key, self.plan = fingerprint(design), Plan(design)
        for claim in claims:
            claim.check(self.plan)

    def current_plan(self, *, afresh: bool = False) -> Plan:
        """Made again if the user's code has changed since, as it does in a notebook."""
        if (key := fingerprint(self.design)) != self._key or afresh:
            self._key, self.plan = key, Plan(self.design)
        return self.plan

    def run(self, store: str | Path | None, computer: Computer) -> xr.Dataset:
        # A user's own code may have changed in a way that its key does not show.
        plan = self.current_plan(afresh=bool(self.plan.sources))
        require_room_for_results(sum(len(job.keys) for job in plan.jobs), self.design.seeds)
        layout = layout_of(plan).assign_attrs(name=self.name, source=self.source)
        for claim in self.claims:
            layout = layout.assign(claim.curves(plan.settings))
        if self.design.precision is not None:
            watched = json.dumps(self._watched())
            layout = layout.assign_attrs(precision=self.design.precision, watched=watched)
        return run(plan.jobs, layout, plan.sources, store, computer)

    def _watched(self) -> list[str]:
        """The variables that must reach the precision: the outcomes, and what the claims read."""
        read = [item for claim in self.claims for item in claim.measures]
        read += ["excess" for claim in self.claims if claim.needed_rules]
        names = (item if isinstance(item, str) else default_label(item) for item in read)
        known = (name for name in names if name in (*RULE_VARIABLES, *self.design.measures))
        return list(dict.fromkeys([*self.design.outcomes, *known]))

    def part(self, results: xr.Dataset, findings: list[Finding]) -> Part:
        curves = utility_curves(self.plan, results)
        return Part(
            self.name,
            self.description,
            results,
            self.claims,
            findings,
            curves,
            self.title,
            self.names,
            self.design,
        )
