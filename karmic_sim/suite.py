"""Several studies under one report."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from karmic_sim.claims.decisions import control_false_violations
from karmic_sim.claims.findings import Finding, verdict_table
from karmic_sim.claims.registry import judge_each
from karmic_sim.claims.view import cell_dimensions, with_all_dimensions
from karmic_sim.engine.cluster import connection as cluster
from karmic_sim.errors import SpecificationError
from karmic_sim.items import as_list
from karmic_sim.names import file_name
from karmic_sim.reporting.subject import Subject
from karmic_sim.source import declaring_source
from karmic_sim.store.folder import write_suite_index
from karmic_sim.study import Study, require_study
from karmic_sim.validation import one_line

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    """Studies that are run in turn and judged together, with one correction for all their tests."""

    name: str
    studies: tuple[Study, ...]
    _: KW_ONLY
    description: str = ""

    _source: str = field(default_factory=declaring_source, init=False)

    def __post_init__(self) -> None:
        one_line("name", self.name)
        given = as_list("studies", self.studies)
        studies = tuple(require_study(study, "each of a suite's studies") for study in given)
        if not studies:
            raise SpecificationError("studies is empty: give at least one.")
        name, count = Counter(study.name.casefold() for study in studies).most_common(1)[0]
        if count > 1:
            raise SpecificationError(f"studies: the name {name!r} is repeated.")
        object.__setattr__(self, "studies", studies)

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
    ) -> dict[str, xr.Dataset]:
        """The results of each study by its name. The arguments are those of `Study.run`."""
        return self._run(
            workers=workers,
            store=store,
            client=client,
            time_limit=time_limit,
            retry=retry,
            progress=progress,
            wait=wait,
        )

    def judge(self, results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
        """The verdicts of all the studies, with a `study` column."""
        return self._verdicts(results, self._findings(results))

    def report(self, results: Mapping[str, xr.Dataset], path: str | Path) -> Path:
        """Write one report into the folder `path`, and return the path of its page."""
        from karmic_sim.reporting.report import write_report

        return write_report(self._subject(results), path)

    def __repr__(self) -> str:
        return "\n".join([f"<Suite {self.name!r}>", *map(repr, self.studies)])

    def _repr_html_(self) -> str:
        tables = "".join(study._repr_html_() for study in self.studies)
        return f"<p>Suite <b>{html.escape(self.name)}</b></p>{tables}"

    def _with_studies(self, studies: list[Study]) -> Suite:
        other = Suite(self.name, tuple(studies), description=self.description)
        object.__setattr__(other, "_source", self._source)
        return other

    def _run(self, *, store: str | Path | None = None, **options: Any) -> dict[str, xr.Dataset]:
        folders = {study.name: Path("studies", file_name(study.name)) for study in self.studies}
        if store is not None:
            write_suite_index(store, {name: path.as_posix() for name, path in folders.items()})
        return {
            study.name: study._run(
                store=None if store is None else Path(store, folders[study.name]), **options
            )
            for study in self.studies
        }

    def _findings(self, results: Mapping[str, xr.Dataset]) -> list[list[Finding]]:
        for study in self.studies:
            if not isinstance(results, dict) or study.name not in results:
                raise SpecificationError(
                    f"the results have no study {study.name!r}. Give what the suite's run returns."
                )
        apart = [judge_each(study._claims, results[study.name]) for study in self.studies]
        together = iter(control_false_violations([found for part in apart for found in part]))
        return [list(islice(together, len(part))) for part in apart]

    def _verdicts(
        self, results: Mapping[str, xr.Dataset], findings: list[list[Finding]]
    ) -> pd.DataFrame:
        whole = (with_all_dimensions(results[study.name]) for study in self.studies)
        dimensions = dict.fromkeys(dim for part in whole for dim in cell_dimensions(part))
        table = verdict_table([found for part in findings for found in part], dimensions)
        names = [
            study.name for study, part in zip(self.studies, findings, strict=True) for _ in part
        ]
        table.insert(0, "study", names)
        return table

    def _subject(self, results: Mapping[str, xr.Dataset], command: str = "") -> Subject:
        findings = self._findings(results)
        parts = tuple(
            study._part(results[study.name], found)
            for study, found in zip(self.studies, findings, strict=True)
        )
        verdicts = self._verdicts(results, findings)
        return Subject(self.name, self.description, parts, verdicts, True, self._source, command)
