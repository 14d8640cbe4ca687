"""The declaration of a study, and its doors onto running, judging and reporting."""

from __future__ import annotations

import copy
import dataclasses
import html
import json
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.source import declaring_source
from karmic_sim.base.validation import as_axis, as_list, one_line
from karmic_sim.claims.base import Claim
from karmic_sim.claims.custom import OwnClaim
from karmic_sim.claims.paper.bayes_rule import utility_curves
from karmic_sim.claims.registry import judged, read_claims
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import Runnable, RunOptions
from karmic_sim.engine.run import opened, run
from karmic_sim.grid.design import (
    FOR_THE_PAPER,
    FOR_USERS,
    Declaration,
    Defaults,
    check_metric_readers,
    has_a_constraint,
    read_design,
)
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.recorded import Recorded
from karmic_sim.grid.search import first_round, next_round, with_search
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.grid.solve import Solve, goal_of
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.measures.replication import Replication
from karmic_sim.measures.user_measure import UserMeasure
from karmic_sim.reporting.solutions import solution_table
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.results.goal import Goal
from karmic_sim.results.mismatch import as_declared, differences
from karmic_sim.results.names import Names, read_names, using_names
from karmic_sim.results.outcome import MISSES, Outcome, to_json
from karmic_sim.results.shapes import NewShapes, Shape, joined, recorded_shapes, updated
from karmic_sim.results.variables import RULE_VARIABLES
from karmic_sim.results.view import Results
from karmic_sim.store.loading import require_room_for_results, stored_shapes

_MOST_DIFFERENCES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Study(Declaration, Runnable[xr.Dataset]):
    """A Monte Carlo study: every law, estimator, threshold rule, metric and size, crossed.

    Each list of items may also be a dict of label → item. `by_n` makes an item for each size.

    Parameters
    ----------
    name
        Names the report and its folder.
    distributions
        Laws of (X, Y), or families of them. See `Law` and `Family`.
    estimators
        Models for P(Y=1 | x): `GLM`, a smoother, a scikit-learn classifier, or an `Estimator`.
    methods
        Whole methods, which take all n rows and return a classifier: a `TwoStep`, a scikit-learn
        classifier, an object with `fit(frame, *, metric, rng)`, or a function of the metric that
        returns one of these. Each is a label on `estimator`, with the rule "own".
    metrics
        Names, expressions or functions, as for `metric`. They may be left out if nothing reads
        one, as in a study of the AUC or of calibration.
    n
        The sample sizes.
    seeds
        The number of replications of each cell. With `precision`, the most.
    threshold_rules
        "smooth", "bisection", "empirical", "oracle", a number, or a `ThresholdRule`. The default
        is "smooth", or "bisection" in a study with a claim of the paper's.
    alpha
        The margin exponents of the families, from 0.05 to 20.
    measures
        What else to record: names such as "l1" and "ks", or a `Measure`.
    outcomes
        What the report is about: "excess", measures such as "auc", or an `Outcome` of one.
        With a `constrained` metric, the default is the misses, the utility and the excess.
    vary
        A dict of parameter → values. Each parameter becomes a dimension of the results.
    exclude
        A function that is true for the cells to leave out. Its arguments name the labels and
        parameters that it needs, as in `lambda estimator, n: ...`.
    split
        The share of the rows that fits the model. The others choose the threshold. The default is
        1: the model gets all n rows, and a rule reads the out-of-fold scores of five folds. In a
        study with a claim of the paper's it is 0.5.
    root_seed
        The root of all random streams.
    integration_points
        A power of two, for integrals that have no closed form.
    variance_reduction
        Record control variates with each fit of a `GLM`. Tables, figures and verdicts then use
        adjusted means, which have the same expectation and much smaller errors.
    precision
        Stop a cell once the standard error of its mean is below this share of the mean, such as
        0.02. That must hold for each outcome, and for each measure that a claim reads.
    solve
        A `Solve`: find the n, or the varied number, at which an outcome meets a target.
    claims
        What to test: ids, `claim(...)`, `RateClaim`, `BoundClaim` or `BeatsClaim`. The first leads.
    title, description
        The heading of the report, and a paragraph for it.
    names
        What the report calls things: a dict from a label, a measure, a varied parameter or your
        own claim to its name, or to its name and a sentence for the methods paragraph.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> results = study.run()
    >>> results["excess"].sel(n=800).count().item()
    10
    """

    name: str
    _: KW_ONLY
    solve: Solve | None = None
    claims: str | Claim | Iterable[str | Claim] = ()
    title: str = ""
    description: str = ""
    names: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)

    _plan: Plan = field(init=False)
    _claims: tuple[Claim, ...] = field(init=False)
    _names: Names = field(init=False)
    _goal: Goal | None = field(init=False, default=None)
    _own_measures: dict[str, UserMeasure] = field(init=False)
    source: str = field(default_factory=declaring_source, init=False)

    def __post_init__(self) -> None:
        one_line("name", self.name)
        one_line("title", self.title or self.name)
        for argument in dataclasses.fields(self):
            if argument.init:
                self._set(argument.name, _rereadable(argument.name, getattr(self, argument.name)))
        found: set[tuple[str, Shape]] = set()
        while True:
            recorded = Recorded(joined(found))
            try:
                return self._declare(recorded)
            except SpecificationError:
                # It may name one of a measure's several numbers, which only a trial can show.
                if not (new := self._tried(recorded.own.values())):
                    raise
            found |= new

    def _declare(self, recorded: Recorded) -> None:
        recorded.add(self.measures)
        outcomes, claims = self._outcomes(recorded), read_claims(self.claims, recorded)
        measures = recorded.complete([name for claim in claims for name in claim.measures])
        needed_rules = [rule for claim in claims for rule in claim.needed_rules]
        design = read_design(self, measures, outcomes, self._defaults, needed_rules)
        check_metric_readers(design)
        for claim in claims:
            if claim.reads_metric:
                design.require_metric(f"the claim {claim.id!r}")
        own_claims = [claim.id for claim in claims if isinstance(claim, OwnClaim)]
        labels = chain(*design.items.values(), design.coordinates, design.measures, own_claims)
        if self.solve and not self._goal:
            self._set("_goal", goal_of(self.solve, design))
        self._set("_own_measures", recorded.own)
        self._set(
            "_names", read_names(self.names, [self.name, *labels, *recorded.own, *RULE_VARIABLES])
        )
        self._set("_plan", Plan(design))
        self._set("_claims", tuple(claim.on(self._plan) for claim in claims))

    def _outcomes(self, recorded: Recorded) -> tuple[Outcome, ...]:
        """The one to solve for comes first, and takes the place of the default."""
        is_default, given = self.outcomes is Declaration.outcomes, self.outcomes
        if has_a_constraint(self.metrics):
            recorded.read(MISSES)
            given = (MISSES, "utility", "excess") if is_default else given
        if self.solve is None:
            return recorded.outcomes(given)
        if not isinstance(self.solve, Solve):
            raise SpecificationError(f"solve must be a Solve, not {type(self.solve).__name__}.")
        if as_list("claims", self.claims):
            raise SpecificationError(
                "give a study solve or claims: a search chooses its own values, and gives most of "
                "them too few seeds to test a claim."
            )
        sought, *more = recorded.outcomes([self.solve.outcome])
        if more:
            raise SpecificationError(
                f"solve: name one of the numbers, such as {sought.variable!r}."
            )
        others = () if is_default else recorded.outcomes(given)
        return tuple(dict.fromkeys([sought, *others]))

    def solution(self, results: xr.Dataset) -> pd.DataFrame:
        """The answer to `solve` in each setting: its labels, `value`, and 95% `low` and `high`.

        Where there is no answer these are NaN, `reason` says why, and so does a warning.
        """
        if self._goal is None:
            raise SpecificationError("this study solves for nothing. Give it solve=km.Solve(...).")
        view = self.part(results).results
        with using_names([(view, self._names)]):
            table = solution_table(view, self._goal)
        for reason in table.loc[table["value"].isna(), "reason"].unique()[:_MOST_DIFFERENCES]:
            warnings.warn(reason, stacklevel=2)
        return table

    def judge(self, results: xr.Dataset) -> pd.DataFrame:
        """A verdict for each claim and cell. Nothing is simulated."""
        return judged([self.evidence(results)])[1]

    def report(self, results: xr.Dataset, path: str | Path) -> Path:
        """Write the report into the folder `path`, and return the path of its page."""
        from karmic_sim.reporting.report import write_report

        return write_report(self.subject(results), path)

    def replace(self, **changes: Any) -> Study:
        """A study with some arguments changed, such as `seeds`."""
        other = dataclasses.replace(self, **changes)
        other._set("source", self.source)
        return other

    def replay(self, *, seed: int, **coordinates: Any) -> Replication:
        """One replication, in this process, with its `data`, `fit`, `threshold` and `excess`.

        Give a label on each dimension that has several, as for `Dataset.sel`.
        """
        study = self
        if self._goal and isinstance(value := coordinates.get(self._goal.along), Real):
            study = self._trying([np.asarray(value).item()])
        return study.plan().replay(seed, coordinates)

    # The methods from here on are internal to the package.

    def plan(self, *, afresh: bool = False) -> Plan:
        """The plan, made again if the user's code has changed since, as it does in a notebook."""
        if afresh or fingerprint(self._plan.design) != self._plan.fingerprint:
            self._set("_plan", Plan(self._plan.design))
        return self._plan

    def execute(self, options: RunOptions) -> xr.Dataset:
        with Computer(options) as computer:
            return self.compute(options.store, computer)

    def compute(self, store: str | Path | None, computer: Computer) -> xr.Dataset:
        """The results. A run that meets numbers for which it has no cells is planned again."""
        keys = {label: fingerprint(item) for label, item in self._own_measures.items()}
        shapes = self._shapes
        found: set[tuple[str, Shape]] = set()
        # A stored number is not computed again, so the store must say what came with it.
        for key, shape in stored_shapes(store) if store and keys else ():
            shapes = updated(shapes, [(label, shape) for label in keys if keys[label] == key])
        # A user's own code may have changed in a way that its key does not show.
        self.plan(afresh=bool(self._plan.sources))
        while True:
            try:
                return self._shaped(updated(shapes, found))._search(store, computer)
            except NewShapes as new:
                for by, shape in new.found:  # Two labels of one function share their cells.
                    found |= {(label, shape) for label in keys if keys[label] == keys[by]}

    def _search(self, store: str | Path | None, computer: Computer) -> xr.Dataset:
        """One run; or with `solve`, one for each round."""
        if (goal := self._goal) is None:
            plan, layout = self._laid_out()
            return run(plan.jobs, layout, plan.sources, store, computer)
        quota = first_round(goal)
        with opened(store, computer, in_rounds=True) as rounds:
            while True:
                study = self._trying(quota[goal.along].values.tolist(), int(quota.max()))
                plan, layout = study._laid_out()
                layout = with_search(layout, plan, goal, quota)
                results = rounds.results(plan.jobs, layout, plan.sources)
                if (more := next_round(goal, Results(results))) is None:
                    return results
                quota = more

    def _laid_out(self) -> tuple[Plan, xr.Dataset]:
        plan, own = self._plan, self._own_measures
        cells = sum(len(job.keys) for job in plan.jobs)
        require_room_for_results(max(cells, plan.keys["excess"].size), plan.design.seeds)
        layout = layout_of(plan).assign_attrs(name=self.name, source=self.source)
        if shapes := [(it, fingerprint(own[it]), shape) for it, shape in self._shapes.items()]:
            layout.attrs["shapes"] = json.dumps(shapes)
        for claim in self._claims:
            layout = layout.assign(claim.curves(plan.settings))
        if plan.design.precision is not None:
            watched = chain(plan.design.outcomes, *(claim.watched for claim in self._claims))
            layout.attrs |= {
                "precision": plan.design.precision,
                "watched": to_json(dict.fromkeys(watched)),
            }
        return plan, layout

    def evidence(self, results: xr.Dataset) -> tuple[tuple[Claim, ...], Results]:
        """The claims, and the results on which to judge them."""
        view = Results(results)
        return self._as_in(view)._claims, view

    def subject(self, results: xr.Dataset, command: str = "") -> Subject:
        part = self.part(results)
        source = part.results.data.attrs.get("source", self.source)
        return Subject(self.name, self.title, self.description, (part,), False, source, command)

    def part(self, results: xr.Dataset, *, warn: bool = True) -> Part:
        """The study with its results, for a report or a figure."""
        view = Results(results)
        study = self._as_in(view)
        layout = layout_of(study._plan)
        found, curves = list(differences(view, layout)), utility_curves(study._plan, view.data)
        if not found and curves is None:
            found = ["they are of other laws or metrics"]
        mismatch = "; ".join(found[:_MOST_DIFFERENCES])
        if mismatch and warn:
            warnings.warn(
                f"the results do not match the study {self.name!r}: {mismatch}.", stacklevel=1
            )
        view = as_declared(view, layout, is_a_match=not mismatch)
        return Part(
            view,
            results,
            self.name,
            self.title,
            self.description,
            study._claims,
            self._names,
            curves,
            mismatch,
        )

    @property
    def _shapes(self) -> dict[str, Shape]:
        return {label: it.shape for label, it in self._own_measures.items() if it.shape != Shape()}

    def _shaped(self, shapes: dict[str, Shape]) -> Study:
        """The study, with variables for all that its measures are now known to give."""
        if shapes == self._shapes:
            return self
        other = copy.copy(self)
        with warnings.catch_warnings(action="ignore"):  # The declaration has given them.
            other._declare(Recorded(shapes))
        return other

    def _as_in(self, results: Results) -> Study:
        found = recorded_shapes(results.data.attrs)
        study = self._shaped(updated(self._shapes, [(label, shape) for label, _, shape in found]))
        if self._goal and self._goal.along in results.dims:
            return study._trying(results.labels(self._goal.along))
        return study

    def _trying(self, values: list[float], seeds: int | None = None) -> Study:
        """The study with these values of what it solves along."""
        assert self._goal is not None
        other, along = copy.copy(self), self._goal.along
        if along in ("n", "alpha"):
            other._set(along, values)
        else:
            other._set("vary", {**(self.vary or {}), along: values})
        other._set("seeds", seeds or self.seeds)
        with warnings.catch_warnings(action="ignore"):  # The declaration has given them.
            other._declare(Recorded(self._shapes))
        return other

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def _defaults(self) -> Defaults:
        """A claim of the paper's is about the paper's algorithm."""
        is_own = (isinstance(claim, OwnClaim) for claim in as_list("claims", self.claims))
        return FOR_USERS if all(is_own) else FOR_THE_PAPER

    def _tried(self, measures: Collection[UserMeasure]) -> set[tuple[str, Shape]]:
        with suppress(SpecificationError), warnings.catch_warnings(action="ignore"):
            if measures:
                plan = Plan(read_design(self, {}, defaults=self._defaults))
                return set().union(*map(plan.new_shapes, measures))
        return set()

    def __repr__(self) -> str:
        rows = "".join(f"\n  {name + ':':<16}{text}" for name, text in self._overview().items())
        return f"<Study {self.name!r}>{rows}"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th style="text-align:left">{html.escape(name)}</th>'
            f'<td style="text-align:left">{html.escape(text)}</td></tr>'
            for name, text in self._overview().items()
        )
        caption = f"<caption>Study <b>{html.escape(self.name)}</b></caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'

    def _overview(self) -> dict[str, str]:
        design = self._plan.design
        axes: dict[str, list[Any]] = design.coordinates
        if not design.has_metrics:
            del axes["metric"]
        if design.estimators and design.split < 1:
            axes.setdefault("split", [design.split])
        axes |= {"seeds": [design.seeds], "measures": list(design.measures)}
        if design.outcomes != (Outcome("excess"),):
            axes["outcomes"] = [
                it.variable if it == Outcome(it.variable) else it for it in design.outcomes
            ]
        axes["precision"] = [] if design.precision is None else [design.precision]
        axes["solve"] = [self.solve] if self.solve else []
        axes["means"] = ["adjusted by control variates"] if design.variance_reduction else []
        axes["claims"] = [claim.id for claim in self._claims]
        return {name: ", ".join(map(str, labels)) for name, labels in axes.items() if labels}


def _rereadable(name: str, given: Any) -> Any:
    """An argument whose iterators are lists, since a declaration is read more than once."""
    if name == "vary" and isinstance(given, Mapping):
        return {key: _rereadable(f"vary: {key!r}", values) for key, values in given.items()}
    return as_axis(name, given) if isinstance(given, Iterator) else given
