"""The declaration of a study, and its doors onto running, judging and reporting."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import xarray as xr

from karmic_sim.base.validation import as_list, one_line
from karmic_sim.claims.base import Claim
from karmic_sim.claims.custom import RateClaim
from karmic_sim.claims.registry import read_claims
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import RunOptions
from karmic_sim.experiment import Experiment
from karmic_sim.grid.design import (
    FOR_THE_PAPER,
    FOR_USERS,
    Declaration,
    Defaults,
    check_metric_readers,
    read_design,
)
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.recorded import read_recorded
from karmic_sim.measures.replication import Replication
from karmic_sim.planned import PlannedStudy
from karmic_sim.reporting.mismatch import held_against
from karmic_sim.reporting.subject import Subject
from karmic_sim.results.selection import with_all_dimensions


@dataclass(frozen=True, eq=False, repr=False)
class Study(Declaration, Experiment[xr.Dataset]):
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
        What the report is about: "excess", or measures such as "auc" and "sensitivity".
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
    claims
        What to test: ids, `claim(...)` or `RateClaim(...)`.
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
    claims: str | Claim | Iterable[str | Claim] = ()
    title: str = ""
    description: str = ""
    names: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)

    _planned: PlannedStudy = field(init=False)

    def __post_init__(self) -> None:
        one_line("name", self.name)
        one_line("title", self.title or self.name)
        for argument in dataclasses.fields(self):
            if isinstance(given := getattr(self, argument.name, None), Iterator):
                # It could be read only once, and `replace` reads it again.
                object.__setattr__(self, argument.name, list(given))
        measures, outcomes = read_recorded(self.measures, self.outcomes, self._trials)
        claims = read_claims(self.claims, measures)
        design = read_design(
            self,
            measures,
            outcomes,
            self._defaults,
            needed_rules=[rule for claim in claims for rule in claim.needed_rules],
            needed_measures=[item for claim in claims for item in claim.measures],
        )
        check_metric_readers(design)
        for claim in claims:
            if claim.reads_metric:
                design.require_metric(f"the claim {claim.id!r}")
        planned = PlannedStudy(self.name, self.description, design, claims, self.title, self.names)
        object.__setattr__(self, "_planned", planned)

    @property
    def _defaults(self) -> Defaults:
        """A claim of the paper's is about the paper's algorithm."""
        is_own = (isinstance(claim, RateClaim) for claim in as_list("claims", self.claims))
        return FOR_USERS if all(is_own) else FOR_THE_PAPER

    def _trials(self) -> Iterator[Replication]:
        return Plan(read_design(self, {}, defaults=self._defaults)).trials()

    @property
    def members(self) -> list[PlannedStudy]:
        return [self._planned]

    def execute(self, options: RunOptions) -> xr.Dataset:
        with Computer(options) as computer:
            return self._planned.run(options.store, computer)

    def _apart(self, results: xr.Dataset) -> list[xr.Dataset]:
        return [with_all_dimensions(results)]

    def subject(self, results: xr.Dataset, command: str = "") -> Subject:
        return held_against(super().subject(results, command), [m.plan for m in self.members])

    def replace(self, **changes: Any) -> Study:
        """A study with some arguments changed, such as `seeds`."""
        other = dataclasses.replace(self, **changes)
        other._planned.source = self._planned.source
        return other

    def replay(self, *, seed: int, **coordinates: Any) -> Replication:
        """One replication, in this process, with its `data`, `fit`, `threshold` and `excess`.

        Give a label on each dimension that has several, as for `Dataset.sel`.
        """
        return self._planned.current_plan().replay(seed, coordinates)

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
        design = self._planned.design
        axes: dict[str, list[Any]] = design.coordinates
        if not design.has_metrics:
            del axes["metric"]
        if design.estimators and design.split < 1:
            axes.setdefault("split", [design.split])
        axes |= {"seeds": [design.seeds], "measures": list(design.measures)}
        axes["outcomes"] = [] if design.outcomes == ("excess",) else list(design.outcomes)
        axes["precision"] = [] if design.precision is None else [design.precision]
        axes["means"] = ["adjusted by control variates"] * design.variance_reduction
        axes["claims"] = [claim.id for claim in self._planned.claims]
        return {name: ", ".join(map(str, labels)) for name, labels in axes.items() if labels}
