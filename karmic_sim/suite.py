"""Several studies under one report."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.names import file_name
from karmic_sim.base.source import declaring_source
from karmic_sim.base.validation import as_list, read_heading
from karmic_sim.claims.registry import judged, told_apart
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import Runnable, RunOptions
from karmic_sim.reporting.subject import Subject
from karmic_sim.store.folder import write_suite_index
from karmic_sim.study.declared import Study


@dataclass(frozen=True, eq=False, repr=False)
class Suite(Runnable[dict[str, xr.Dataset]]):
    """Studies that are run in turn and judged together, with one correction for all their tests.

    Parameters
    ----------
    name
        Names the report and its folder.
    studies
        Studies with different names.
    title, description
        The heading of the report, and a paragraph for it.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> suite = km.Suite("both", [study, study.replace(name="other", metrics=["mcc"])])
    >>> list(suite.run())
    ['example', 'other']
    """

    name: str
    studies: Sequence[Study]
    _: KW_ONLY
    title: str = ""
    description: str = ""

    source: str = field(default_factory=declaring_source, init=False)

    def __post_init__(self) -> None:
        read_heading(self)
        studies = tuple(as_list("studies", self.studies))
        if not studies:
            raise SpecificationError("studies is empty: give at least one.")
        for study in studies:
            if not isinstance(study, Study):
                kind = type(study).__name__
                raise SpecificationError(f"each of a suite's studies must be a Study, not {kind}.")
        name, count = Counter(study.name.casefold() for study in studies).most_common(1)[0]
        if count > 1:
            raise SpecificationError(f"studies: the name {name!r} is repeated.")
        object.__setattr__(self, "studies", studies)

    def judge(self, results: dict[str, xr.Dataset]) -> pd.DataFrame:
        """A verdict for each study, claim and cell. Nothing is simulated."""
        claims, views = zip(*(it.evidence(own) for it, own in self._with(results)), strict=True)
        studies = list(zip(told_apart(claims), views, strict=True))
        return judged(studies, [study.name for study in self.studies])[1]

    def report(self, results: dict[str, xr.Dataset], path: str | Path) -> Path:
        """Write the report into the folder `path`, and return the path of its page."""
        from karmic_sim.reporting.report import write_report

        return write_report(self.subject(results), path)

    def execute(self, options: RunOptions) -> dict[str, xr.Dataset]:
        folders = {study.name: f"studies/{file_name(study.name)}" for study in self.studies}
        if (store := options.store) is not None:
            write_suite_index(store, folders)
        with Computer(options) as computer:
            return {
                it.name: it.compute(
                    None if store is None else Path(store, folders[it.name]), computer
                )
                for it in self.studies
            }

    def subject(self, results: dict[str, xr.Dataset], command: str = "") -> Subject:
        alone = [study.part(own) for study, own in self._with(results)]
        claims = told_apart(part.claims for part in alone)
        parts = tuple(replace(part, claims=own) for part, own in zip(alone, claims, strict=True))
        return Subject(self.name, self.title, self.description, parts, True, self.source, command)

    def __repr__(self) -> str:
        return "\n".join([f"<Suite {self.name!r}>", *map(repr, self.studies)])

    def _repr_html_(self) -> str:
        tables = "".join(study._repr_html_() for study in self.studies)
        return f"<p>Suite <b>{html.escape(self.name)}</b></p>{tables}"

    def _with(self, results: dict[str, xr.Dataset]) -> list[tuple[Study, xr.Dataset]]:
        for study in self.studies:
            if not isinstance(results, dict) or study.name not in results:
                raise SpecificationError(
                    f"the results have no study {study.name!r}. Give what the suite's run returns."
                )
        return [(study, results[study.name]) for study in self.studies]
