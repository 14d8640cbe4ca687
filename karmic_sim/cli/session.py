"""What the commands share: a study as the flags ask for it, its folder, and its report."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.cli import study_files
from karmic_sim.results.search import Search
from karmic_sim.store.loading import last_sources
from karmic_sim.study.declared import Study
from karmic_sim.suite import Suite

QUICK_SIZES = 5
QUICK_SEEDS = 20


class Session:
    def __init__(self, target: str, out: Path | None, quick: bool) -> None:
        self.target = target
        self.quick = quick
        self.file = study_files.find(target)
        self.study = study_files.load(self.file)
        default = Path("reports", file_name(self.study.name) + ("-quick" if quick else ""))
        self.out = default if out is None else out.expanduser()
        self.store = self.out / "store"

    @property
    def studies(self) -> Sequence[Study]:
        return self.study.studies if isinstance(self.study, Suite) else (self.study,)

    def resized(self, seeds: int | None, precision: float | None = None) -> Study | Suite:
        """The study with the sizes and seeds of `--quick`, `--seeds` and `--precision`."""
        studies = []
        for study in self.studies:
            changes: dict[str, Any] = {} if seeds is None else {"seeds": seeds}
            if precision is not None and study.solve:
                changes["solve"] = replace(study.solve, precision=precision)
            elif precision is not None:
                changes["precision"] = precision
            if self.quick:
                changes = {
                    "n": study.plan().design.n[:QUICK_SIZES],
                    "seeds": QUICK_SEEDS,
                } | changes
            studies.append(study.replace(**changes) if changes else study)
        return replace(self.study, studies=studies) if isinstance(self.study, Suite) else studies[0]

    def warn_if_edited(self) -> None:
        if last_sources(self.store) - {study.source for study in self.studies}:
            click.echo(
                f"Warning: {self.file} is not as it was at the last run in {self.out}, and what "
                "follows is of that run. `karmic-sim run` computes what is missing.",
                err=True,
            )

    def report(self, results: Any) -> pd.DataFrame:
        """Write the report, print its findings and its path, and return the verdicts."""
        from karmic_sim.reporting.page.contents import Contents
        from karmic_sim.reporting.report import write_contents, write_listing
        from karmic_sim.reporting.terminal import findings

        contents = Contents(self.study.subject(results, self._command(results)))
        is_listed = self.out.resolve().parent.name == "reports"
        page = write_contents(contents, self.out, is_listed)
        if is_listed:
            write_listing(self.out.resolve().parent)
        click.echo(findings(contents))
        click.echo(f"Report: {page}")
        return contents.verdicts

    def _command(self, results: Any) -> str:
        """The command that computes results of this shape."""
        first = self.studies[0]
        parts = results if isinstance(results, dict) else {first.name: results}
        quick, other_seeds, other_precisions = self.quick, set(), set()
        for study in (it for it in self.studies if it.name in parts):
            sizes, attrs = parts[study.name].sizes, parts[study.name].attrs
            seeds, precision, declared = sizes["seed"], attrs.get("precision"), study.precision
            if (search := Search.recorded(attrs)) and study.solve:
                seeds, precision = search.most_seeds, search.precision
                declared = study.solve.precision
            quick = quick or sizes["n"] == QUICK_SIZES < len(study.plan().design.n)
            other_seeds |= {seeds} - {QUICK_SEEDS if quick else study.seeds}
            other_precisions |= {precision} - {None, declared}
        target = Path(self.target).name if Path(self.target).is_absolute() else self.target
        flags = ["--quick"] if quick else []
        if other_seeds:
            flags += ["--seeds", str(max(other_seeds))]
        if other_precisions:
            flags += ["--precision", f"{min(other_precisions):g}"]
        return shlex.join(["karmic-sim", "run", target, *flags])
