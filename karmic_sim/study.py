"""The declaration of a study, and its doors onto running, judging and reporting."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from karmic_sim.claims.base import Claim
from karmic_sim.claims.decisions import control_false_violations
from karmic_sim.claims.findings import Finding, verdict_table
from karmic_sim.claims.paper.bayes_rule import utility_curves
from karmic_sim.claims.registry import judge_each, read_claims
from karmic_sim.claims.view import cell_dimensions, with_all_dimensions
from karmic_sim.distributions.integrals.points import DEFAULT_POINTS
from karmic_sim.engine import run as running
from karmic_sim.engine.cluster import connection as cluster
from karmic_sim.errors import SpecificationError
from karmic_sim.grid.design import read_design
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.items import labelled
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.simulation.measures import measure
from karmic_sim.simulation.replication import Replication
from karmic_sim.source import declaring_source
from karmic_sim.validation import one_line

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The full cross of laws, estimators, threshold rules, metrics, sizes and alphas.

    A declaration that cannot work fails here, before anything is simulated. `docs/api.md`
    describes each argument.
    """

    name: str
    _: KW_ONLY
    distributions: Any
    estimators: Any
    metrics: Any
    n: Any
    seeds: int
    threshold_rules: Any = ("bisection",)
    alpha: Any = (1,)
    claims: Any = ()
    measures: Any = ()
    vary: Mapping[str, Any] | None = None
    split: float = 0.5
    root_seed: int = 0
    integration_points: int = DEFAULT_POINTS
    description: str = ""

    _source: str = field(default_factory=declaring_source, init=False)
    _claims: tuple[Claim, ...] = field(init=False)
    _planned: tuple[str, Plan] = field(init=False)

    def __post_init__(self) -> None:
        one_line("name", self.name)
        declared = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        for name, given in declared.items():
            if isinstance(given, Iterator):  # It could be read only once.
                declared[name] = list(given)
                object.__setattr__(self, name, declared[name])
        declared["measures"] = labelled("measures", self.measures, measure)
        claims = read_claims(self.claims, declared["measures"])
        design = read_design(
            declared,
            rules=[rule for claim in claims for rule in claim.needed_rules],
            measures=[item for claim in claims for item in claim.measures],
        )
        plan = Plan(design)
        for claim in claims:
            claim.check(plan)
        object.__setattr__(self, "_claims", claims)
        object.__setattr__(self, "_planned", (fingerprint(design), plan))

    def replace(self, **changes: Any) -> Study:
        """A study with some arguments changed, such as `seeds`."""
        other = dataclasses.replace(self, **changes)
        object.__setattr__(other, "_source", self._source)
        return other

    def run(
        self,
        *,
        workers: int | None = None,
        store: str | Path | None = None,
        client: Client | None = None,
        time_limit: float | None = None,
        retry: bool = False,
        progress: bool | None = None,
        wait: float = cluster.WAIT,
    ) -> xr.Dataset:
        """Compute what `store` does not hold yet, and return all the results.

        It runs on `client`, or on a local cluster of `workers` processes (0: in this process).
        With neither it uses the active Dask client, or else this process.

        `time_limit` is the seconds that one step of a replication may take. `retry` computes again
        what is stored as an exception, a kill or a time-out. `wait` is the seconds for which a
        cluster may have no workers.
        """
        return self._run(
            workers=workers,
            store=store,
            client=client,
            time_limit=time_limit,
            retry=retry,
            progress=progress,
            wait=wait,
        )

    def judge(self, results: xr.Dataset) -> pd.DataFrame:
        """A verdict for each claim and cell, computed from `results` alone."""
        findings = control_false_violations(judge_each(self._claims, results))
        return verdict_table(findings, cell_dimensions(with_all_dimensions(results)))

    def report(self, results: xr.Dataset, path: str | Path) -> Path:
        """Write the report into the folder `path`, and return the path of its page."""
        from karmic_sim.reporting.report import write_report

        return write_report(self._subject(results), path)

    def replay(self, *, seed: int, **coordinates: Any) -> Replication:
        """One replication, in this process, with its `data`, `fit`, `threshold` and `excess`.

        Give a label on each dimension that has several, as for `Dataset.sel`.
        """
        return self._plan.replay(seed, coordinates)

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
        design = self._planned[1].design
        axes: dict[str, list[Any]] = design.coordinates
        axes |= {"seeds": [design.seeds], "measures": list(design.measures)}
        axes["claims"] = [claim.id for claim in self._claims]
        return {name: ", ".join(map(str, labels)) for name, labels in axes.items() if labels}

    @property
    def _plan(self) -> Plan:
        """Made again if the user's code has changed since, as it does in a notebook."""
        key, plan = self._planned
        if (current := fingerprint(plan.design)) != key:
            object.__setattr__(self, "_planned", (current, Plan(plan.design)))
        return self._planned[1]

    def _run(self, **options: Any) -> xr.Dataset:
        plan = self._plan
        layout = layout_of(plan).assign_attrs(name=self.name, source=self._source)
        for claim in self._claims:
            layout = layout.assign(claim.curves(plan.settings))
        return running.run(plan.jobs, layout, **options)

    def _part(self, results: xr.Dataset, findings: list[Finding]) -> Part:
        results = with_all_dimensions(results)
        curves = utility_curves(self._planned[1], results)
        return Part(self.name, self.description, results, self._claims, findings, curves)

    def _subject(self, results: xr.Dataset, command: str = "") -> Subject:
        part = self._part(results, control_false_violations(judge_each(self._claims, results)))
        verdicts = verdict_table(part.findings, cell_dimensions(part.results))
        source = results.attrs.get("source", self._source)
        return Subject(self.name, self.description, (part,), verdicts, False, source, command)


def require_study(candidate: Any, where: str) -> Study:
    if not isinstance(candidate, Study):
        raise SpecificationError(f"{where} must be a Study, not {type(candidate).__name__}.")
    return candidate
