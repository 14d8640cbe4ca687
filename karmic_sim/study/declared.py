"""`Study`: a declaration, with its doors onto running, judging and reporting."""

from __future__ import annotations

import dataclasses
import html
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.validation import as_axis, read_heading
from karmic_sim.claims.base import Claim
from karmic_sim.claims.paper.bayes_rule import utility_curves
from karmic_sim.claims.registry import judged
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import Runnable, RunOptions
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.measures.replication import Replication
from karmic_sim.reporting.solutions import Solved
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.results.mismatch import as_declared, differences
from karmic_sim.results.names import using_names
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.view import Results
from karmic_sim.study.planned import Arguments, PlannedStudy, planned
from karmic_sim.study.running import results_of

_MOST_DIFFERENCES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Study(Arguments, Runnable[xr.Dataset]):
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

    _planned: PlannedStudy = field(init=False)

    def __post_init__(self) -> None:
        read_heading(self)
        for name in (argument.name for argument in dataclasses.fields(self) if argument.init):
            object.__setattr__(self, name, _rereadable(name, getattr(self, name)))
        object.__setattr__(self, "_planned", planned(self))

    def solution(self, results: xr.Dataset) -> pd.DataFrame:
        """The answer to `solve` in each setting: its labels, `value`, and 95% `low` and `high`.

        Where there is no answer these are NaN, `reason` says why, and so does a warning.
        """
        if (search := self._planned.search) is None:
            raise SpecificationError("this study solves for nothing. Give it solve=km.Solve(...).")
        view = self.part(results).results
        with using_names([(view, self._planned.names)]):
            table = Solved(view, search).frame()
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
        object.__setattr__(other, "source", self.source)
        return other

    def replay(self, *, seed: int, **coordinates: Any) -> Replication:
        """One replication, in this process, with its `data`, `fit`, `threshold` and `excess`.

        Give a label on each dimension that has several, as for `Dataset.sel`.
        """
        plan, search = self.plan(), self._planned.search
        if search and isinstance(value := coordinates.get(search.along), Real):
            plan = self._planned.trying([np.asarray(value).item()]).plan
        return plan.replay(seed, coordinates)

    # The methods from here on are internal to the package.

    def plan(self, *, afresh: bool = False) -> Plan:
        """The plan, made again if the user's code has changed since, as it does in a notebook."""
        plan = self._planned.plan
        if afresh or fingerprint(plan.design) != plan.fingerprint:
            self._planned.plan = Plan(plan.design)
        return self._planned.plan

    def execute(self, options: RunOptions) -> xr.Dataset:
        with Computer(options) as computer:
            return self.compute(options.store, computer)

    def compute(self, store: str | Path | None, computer: Computer) -> xr.Dataset:
        # A user's own code may have changed in a way that its key does not show.
        self.plan(afresh=bool(self._planned.plan.sources))
        return results_of(self._planned, store, computer)

    def evidence(self, results: xr.Dataset) -> tuple[tuple[Claim, ...], Results]:
        """The claims, and the results on which to judge them."""
        view = Results(results)
        return self._planned.as_in(view).claims, view

    def subject(self, results: xr.Dataset, command: str = "") -> Subject:
        part = self.part(results)
        source = part.results.data.attrs.get("source", self.source)
        return Subject(self.name, self.title, self.description, (part,), False, source, command)

    def part(self, results: xr.Dataset, *, warn: bool = True) -> Part:
        """The study with its results, for a report or a figure."""
        view = Results(results)
        study = self._planned.as_in(view)
        layout = layout_of(study.plan)
        found, curves = list(differences(view, layout)), utility_curves(study.plan, view.data)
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
            study.claims,
            self._planned.names,
            curves,
            mismatch,
        )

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
        design = self._planned.plan.design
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
        axes["claims"] = [claim.id for claim in self._planned.claims]
        return {name: ", ".join(map(str, labels)) for name, labels in axes.items() if labels}


def _rereadable(name: str, given: Any) -> Any:
    """An argument whose iterators are lists, since a declaration is read more than once."""
    if name == "vary" and isinstance(given, Mapping):
        return {key: _rereadable(f"vary: {key!r}", values) for key, values in given.items()}
    return as_axis(name, given) if isinstance(given, Iterator) else given
