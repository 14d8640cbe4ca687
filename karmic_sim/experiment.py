"""What a study and a suite share: one way to run, judge and report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import pandas as pd
import xarray as xr

from karmic_sim.claims.decisions import control_false_violations
from karmic_sim.claims.findings import Finding, verdict_table
from karmic_sim.claims.registry import judge_each
from karmic_sim.engine.options import WAIT, RunOptions
from karmic_sim.planned import PlannedStudy
from karmic_sim.reporting.subject import Subject
from karmic_sim.results.selection import cell_dimensions

if TYPE_CHECKING:
    from distributed import Client

R = TypeVar("R")


class Experiment(ABC, Generic[R]):
    """One or more studies, whose results are of the type R."""

    name: str
    title: str
    description: str
    is_suite: ClassVar[bool] = False

    @property
    @abstractmethod
    def members(self) -> list[PlannedStudy]:
        """The studies as they were planned. This is internal to the package."""

    def run(
        self,
        *,
        workers: int | None = None,
        store: str | Path | None = None,
        client: Client | None = None,
        time_limit: float | None = None,
        retry: bool = False,
        recheck: bool = True,
        progress: bool | None = None,
        wait: float = WAIT,
    ) -> R:
        """Compute what `store` does not hold yet, and return all the results.

        Parameters
        ----------
        workers, client
            The size of a local cluster (0 for this process), or a Dask client. With neither it
            uses the active Dask client, or else this process.
        store
            A folder that keeps the results between runs.
        time_limit
            The seconds that one step of a replication may take.
        retry
            Compute again what is stored as an exception, a kill or a time-out.
        recheck
            Before results of your own code, or of another NumPy, are reused, compute each cell
            again at one seed. If that differs, the code is treated as edited.
        progress
            Whether to show progress; by default only on a terminal or in a notebook.
        wait
            The seconds for which a cluster may have no workers.

        Returns
        -------
        xarray.Dataset
            For a suite, a dict of them by study.
        """
        options = RunOptions(
            workers=workers,
            store=store,
            client=client,
            time_limit=time_limit,
            retry=retry,
            recheck=recheck,
            progress=progress,
            wait=wait,
        )
        return self.execute(options)

    def judge(self, results: R) -> pd.DataFrame:
        """A verdict for each claim and cell, computed from `results` alone."""
        return self._judged(self._apart(results))[1]

    def report(self, results: R, path: str | Path) -> Path:
        """Write the report into the folder `path`, and return the path of its page."""
        from karmic_sim.reporting.report import write_report

        return write_report(self.subject(results), path)

    @abstractmethod
    def execute(self, options: RunOptions) -> R:
        """`run`, with the options of the command line too. This is internal to the package."""

    def subject(self, results: R, command: str = "") -> Subject:
        """What a report is made from. This is internal to the package."""
        apart = self._apart(results)
        findings, verdicts = self._judged(apart)
        parts = tuple(map(PlannedStudy.part, self.members, apart, findings))
        source = self._source(apart)
        return Subject(
            self.name, self.title, self.description, parts, verdicts, self.is_suite, source, command
        )

    @abstractmethod
    def _apart(self, results: R) -> list[xr.Dataset]:
        """The results of each member, with all their dimensions."""

    def _source(self, apart: list[xr.Dataset]) -> str:
        return apart[0].attrs.get("source", self.members[0].source)

    def _judged(self, apart: list[xr.Dataset]) -> tuple[list[list[Finding]], pd.DataFrame]:
        """Each member's findings, after one correction for all their tests, and their table."""
        alone = [judge_each(m.claims, part) for m, part in zip(self.members, apart, strict=True)]
        together = control_false_violations(list(chain(*alone)))
        table = verdict_table(together, dict.fromkeys(chain(*map(cell_dimensions, apart))))
        if self.is_suite:
            names = [m.name for m, own in zip(self.members, alone, strict=True) for _ in own]
            table.insert(0, "study", names)
        remaining = iter(together)
        return [list(islice(remaining, len(own))) for own in alone], table
