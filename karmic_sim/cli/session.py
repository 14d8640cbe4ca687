"""What the commands share: a study as the flags ask for it, its folder, and its report."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from karmic_sim.cli import study_files
from karmic_sim.names import file_name
from karmic_sim.results.layout import failures
from karmic_sim.results.outcomes import Status, is_lost
from karmic_sim.store.loading import last_sources
from karmic_sim.study import Study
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

    def resized(self, seeds: int | None) -> Study | Suite:
        """The study with the sizes and seeds of `--quick` and `--seeds`."""
        studies = []
        for study in self.studies:
            changes: dict[str, Any] = {} if seeds is None else {"seeds": seeds}
            if self.quick:
                changes = {
                    "n": study.members[0].design.n[:QUICK_SIZES],
                    "seeds": QUICK_SEEDS,
                } | changes
            studies.append(study.replace(**changes) if changes else study)
        return replace(self.study, studies=studies) if isinstance(self.study, Suite) else studies[0]

    def warn_if_edited(self) -> None:
        if last_sources(self.store) - {member.source for member in self.study.members}:
            click.echo(
                f"Warning: {self.file} is not as it was at the last run in {self.out}, and what "
                "follows is of that run. `karmic-sim run` computes what is missing.",
                err=True,
            )

    def report(self, results: Any) -> pd.DataFrame:
        """Write the report, print the verdicts and its path, and return the verdicts."""
        from karmic_sim.reporting.report import write_listing, write_report

        subject = self.study.subject(results, self._command(results))
        page = write_report(subject, self.out)
        if self.out.resolve().parent.name == "reports":
            write_listing(self.out.resolve().parent)
        click.echo(verdicts_as_text(subject.verdicts))
        statuses = [part.results["status"] for part in subject.parts]
        if absent := sum(int(is_lost(status).sum()) for status in statuses):
            total = sum(int((status != Status.NOT_IN_DESIGN).sum()) for status in statuses)
            click.echo(f"{absent:,} of {total:,} results failed or were not run; see the report.")
        errors = failures({part.name: part.results for part in subject.parts}).query(
            f"status >= {Status.EXCEPTION}"
        )
        for label, message in errors.groupby("estimator", sort=False)["message"].first().items():
            click.echo(f"  {label}: {message}")
        click.echo(f"Report: {page}")
        return subject.verdicts

    def _command(self, results: Any) -> str:
        """The command that computes results of this shape."""
        first = self.studies[0]
        parts = results if isinstance(results, dict) else {first.name: results}
        shapes = [(study, parts[study.name].sizes) for study in self.studies if study.name in parts]
        quick = self.quick or any(
            sizes["n"] == QUICK_SIZES < len(study.members[0].design.n) for study, sizes in shapes
        )
        other_seeds = {
            sizes["seed"]
            for study, sizes in shapes
            if sizes["seed"] != (QUICK_SEEDS if quick else study.seeds)
        }
        target = Path(self.target).name if Path(self.target).is_absolute() else self.target
        flags = ["--quick"] * quick + (["--seeds", str(max(other_seeds))] if other_seeds else [])
        return shlex.join(["karmic-sim", "run", target, *flags])


def verdicts_as_text(verdicts: pd.DataFrame) -> str:
    """The table for a terminal, without the columns that are alike in every row."""
    if verdicts.empty:
        return "No claims to judge."
    labels = verdicts.loc[:, :"predicted"].iloc[:, :-1]
    shown = labels.loc[:, (labels.nunique() > 1) | (labels.columns == "claim")]
    table = shown.map(
        lambda label: "" if pd.isna(label) else f"{label:g}" if isinstance(label, float) else label
    )
    for name in ("predicted", "estimate", "low", "high"):
        table[name] = [f"{value:.3f}" if pd.notna(value) else "" for value in verdicts[name]]
    table["verdict"] = verdicts["verdict"]
    table["assumptions"] = ["met" if met else "not met" for met in verdicts["assumptions_met"]]
    counts = verdicts["verdict"].value_counts()
    inside = int((verdicts["assumptions_met"] & (verdicts["verdict"] == "violated")).sum())
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    note = f" ({inside} of the violations inside the assumptions)" if "violated" in counts else ""
    lines = [table.to_string(index=False), "", f"Verdicts: {tally}{note}."]
    undecided = verdicts[verdicts["verdict"] == "inconclusive"]
    if len(needed := undecided["seeds_needed"].dropna()):
        lines.append(
            f"  {len(needed)} inconclusive for want of seeds, typically {needed.median():,.0f}."
        )
    reasons = undecided.loc[undecided["seeds_needed"].isna(), "reason"].value_counts()
    lines += [f"  {count} inconclusive: {reason}" for reason, count in reasons.head(3).items()]
    return "\n".join(lines)
