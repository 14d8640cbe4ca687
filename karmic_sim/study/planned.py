"""A study's arguments, read: its plan, its claims, and what it solves for."""

from __future__ import annotations

import copy
import json
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain

import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.source import declaring_source
from karmic_sim.base.validation import as_list
from karmic_sim.claims.base import Claim
from karmic_sim.claims.custom import OwnClaim
from karmic_sim.claims.registry import read_claims
from karmic_sim.grid.design import Declaration, has_a_constraint, read_design
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.recorded import Recorded
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.grid.solve import Solve, search_of
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.measures.user_measure import UserMeasure
from karmic_sim.results.names import read_names
from karmic_sim.results.outcome import MISSES, Outcome, to_json
from karmic_sim.results.shapes import Shape, joined, recorded_shapes, updated
from karmic_sim.results.variables import RULE_VARIABLES
from karmic_sim.results.view import Results


@dataclass(frozen=True, eq=False, repr=False)
class Arguments(Declaration):
    """All the arguments of a `Study`, as they were given."""

    name: str
    _: KW_ONLY
    solve: Solve | None = None
    claims: str | Claim | Iterable[str | Claim] = ()
    title: str = ""
    description: str = ""
    names: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)
    source: str = field(default_factory=declaring_source, init=False)


class PlannedStudy:
    def __init__(self, given: Arguments, recorded: Recorded) -> None:
        recorded.add(given.measures)
        outcomes, claims = _outcomes(given, recorded), read_claims(given.claims, recorded)
        measures = recorded.complete([name for claim in claims for name in claim.measures])
        rules = [rule for claim in claims for rule in claim.needed_rules]
        design = read_design(given, measures, outcomes, rules, _is_about_the_paper(given))
        for claim in claims:
            if claim.reads_metric:
                design.require_metric(f"the claim {claim.id!r}")
        own_claims = [claim.id for claim in claims if isinstance(claim, OwnClaim)]
        labels = chain(*design.items.values(), design.coordinates, design.measures, own_claims)

        self.given = given
        self.own_measures = recorded.own
        self.search = search_of(given.solve, design) if given.solve else None
        self.names = read_names(given.names, [given.name, *labels, *recorded.own, *RULE_VARIABLES])
        self.plan = Plan(design)
        self.claims = tuple(claim.on(self.plan) for claim in claims)

    @property
    def shapes(self) -> dict[str, Shape]:
        """By label, what users' measures are known to give, if not one number."""
        return {label: it.shape for label, it in self.own_measures.items() if it.shape != Shape()}

    def with_shapes(self, shapes: dict[str, Shape]) -> PlannedStudy:
        if shapes == self.shapes:
            return self
        with warnings.catch_warnings(action="ignore"):  # The declaration has given them.
            return PlannedStudy(self.given, Recorded(shapes))

    def trying(self, values: list[float], seeds: int | None = None) -> PlannedStudy:
        """The study with these values of what it solves along."""
        assert self.search is not None
        other, design = copy.copy(self), self.plan.design.along(self.search.along, values)
        with warnings.catch_warnings(action="ignore"):
            other.plan = Plan(replace(design, seeds=seeds or design.seeds))
        return other

    def as_in(self, results: Results) -> PlannedStudy:
        """The study with all that its run found out: its measures' shapes, and the values tried."""
        found = [(label, shape) for label, _, shape in recorded_shapes(results.data.attrs)]
        study = self.with_shapes(updated(self.shapes, found))
        if self.search and self.search.along in results.dims:
            return study.trying(results.labels(self.search.along))
        return study

    def layout(self) -> xr.Dataset:
        design, own = self.plan.design, self.own_measures
        # From ten attributes on, a notebook folds them away, and with them their long JSON.
        texts = {it: getattr(self.given, it) for it in ("name", "title", "description", "source")}
        layout = layout_of(self.plan).assign_attrs(texts)
        if shapes := [(it, fingerprint(own[it]), shape) for it, shape in self.shapes.items()]:
            layout.attrs["shapes"] = json.dumps(shapes)
        for claim in self.claims:
            layout = layout.assign(claim.curves(self.plan.settings))
        if design.precision is not None:
            watched = chain(design.outcomes, *(claim.watched for claim in self.claims))
            layout.attrs["precision"] = design.precision
            layout.attrs["watched"] = to_json(dict.fromkeys(watched))
        return layout


def planned(given: Arguments) -> PlannedStudy:
    """Check a declaration. It may name one of a measure's numbers, which only a trial can show."""
    found: set[tuple[str, Shape]] = set()
    while True:
        recorded = Recorded(joined(found))
        try:
            return PlannedStudy(given, recorded)
        except SpecificationError:
            if not (new := _tried(given, recorded.own.values())):
                raise
        found |= new


def _tried(given: Arguments, measures: Collection[UserMeasure]) -> set[tuple[str, Shape]]:
    with suppress(SpecificationError), warnings.catch_warnings(action="ignore"):
        if measures:
            plan = Plan(read_design(given, {}, (), (), _is_about_the_paper(given)))
            return set().union(*map(plan.new_shapes, measures))
    return set()


def _is_about_the_paper(given: Arguments) -> bool:
    return not all(isinstance(claim, OwnClaim) for claim in as_list("claims", given.claims))


def _outcomes(given: Arguments, recorded: Recorded) -> tuple[Outcome, ...]:
    """The outcome to solve for comes first, and takes the place of the default."""
    is_default, listed = given.outcomes is Declaration.outcomes, given.outcomes
    if has_a_constraint(given.metrics):
        recorded.read(MISSES)
        listed = (MISSES, "utility", "excess") if is_default else listed
    if given.solve is None:
        return recorded.outcomes(listed)
    if not isinstance(given.solve, Solve):
        raise SpecificationError(f"solve must be a Solve, not {type(given.solve).__name__}.")
    if as_list("claims", given.claims):
        raise SpecificationError(
            "give a study solve or claims: a search chooses its own values, and gives most of "
            "them too few seeds to test a claim."
        )
    sought, *more = recorded.outcomes([given.solve.outcome])
    if more:
        raise SpecificationError(f"solve: name one of the numbers, such as {sought.variable!r}.")
    others = () if is_default else recorded.outcomes(listed)
    return tuple(dict.fromkeys([sought, *others]))
