"""The commands and their flags."""

from __future__ import annotations

import datetime
import io
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from karmic_sim._version import __version__
from karmic_sim.base.errors import KarmicError, SpecificationError, unknown
from karmic_sim.cli import study_files
from karmic_sim.engine.options import QUEUE_WAIT, QUEUES, RunOptions

MISTAKE = 2
INTERRUPTED = 130

_target = click.argument("target", metavar="NAME|FILE")
_out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the report and the store.  [default: reports/NAME]",
)
_quick = click.option(
    "--quick", is_flag=True, help="A trial: five sample sizes and 20 seeds, in reports/NAME-quick."
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (KarmicError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(MISTAKE)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command goes on from what is stored.", err=True)
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="karmic-sim")
def main() -> None:
    """Monte Carlo studies of binary classifiers: compare methods, test claims, plan sizes.

    To begin, run `karmic-sim new mine` and then `karmic-sim run mine`.
    """
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # Messages hold Greek letters, which a redirected stream may be unable to encode.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@main.command()
@_target
@_out
@click.option("--seeds", type=click.IntRange(min=1), metavar="N", help="Replications to run.")
@click.option(
    "--precision",
    type=float,
    metavar="SHARE",
    help="Stop once the error is this share of each mean, or of a Solve's answer. Such as 0.02.",
)
@_quick
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    metavar="N",
    help="Processes on this machine; 0 for no cluster.  [default: one for each core]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option(
    "--scheduler-file", type=click.Path(path_type=Path), help="Or at the one in this file."
)
@click.option("--cluster", type=click.Choice(list(QUEUES)), help="Submit jobs to this queue.")
@click.option("--jobs", type=click.IntRange(1, 10_000), metavar="N", help="Keep so many queued.")
@click.option("--dashboard", is_flag=True, help="Turn on Dask's dashboard.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="The most that one fit may take.")
@click.option("--retry", is_flag=True, help="Compute again what raised, was killed or timed out.")
@click.option("--recheck/--no-recheck", default=True, help="Check that stored results still hold.")
@click.option("--wait", type=float, metavar="SECONDS", help="Stop after so long with no workers.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a claim fails within its assumptions.")
def run(
    target: str,
    out: Path | None,
    seeds: int | None,
    precision: float | None,
    quick: bool,
    strict: bool,
    **given: Any,
) -> None:
    """Run a study, or resume it, and write its report.

    FILE is a Python file that defines `study`. NAME stands for NAME.py, here or in studies/, or
    for one of the studies that `karmic-sim list` shows.
    """
    from karmic_sim.cli.session import Session
    from karmic_sim.engine.cluster.connection import usable_cores
    from karmic_sim.reporting.publishing import PAGE, require_free

    session = Session(target, out, quick)
    require_free(session.out, [PAGE, "results.nc", "verdicts.csv", "verdicts.md"])
    flags = {name: value for name, value in given.items() if value is not None}
    if "cluster" in flags:
        flags.setdefault("wait", QUEUE_WAIT)
        _stop_as_on_ctrl_c("SIGTERM", "SIGHUP")
    elif not flags.keys() & {"workers", "scheduler", "scheduler_file"}:
        flags["workers"] = usable_cores()
    chosen = RunOptions(store=session.store, progress=True, **flags)
    verdicts = session.report(session.resized(seeds, precision).execute(chosen))
    if strict and (verdicts["assumptions_met"] & (verdicts["verdict"] == "violated")).any():
        sys.exit(1)


def _stop_as_on_ctrl_c(*names: str) -> None:
    """So that the jobs are cancelled. A signal that is ignored, as under nohup, stays so."""
    for number in signal.Signals:
        if number.name in names and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@main.command()
@_target
@_out
@_quick
def report(target: str, out: Path | None, quick: bool) -> None:
    """Write the report again, from the stored results."""
    from karmic_sim.cli.session import Session
    from karmic_sim.store.loading import load

    session = Session(target, out, quick)
    session.warn_if_edited()
    session.report(load(session.store))


@main.command(name="list")
def list_studies() -> None:
    """List the studies that come with the package."""
    for name, path in study_files.shipped().items():
        click.echo(f"{name:<18}{study_files.first_sentence(path)}")


@main.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a small, commented study to NAME.py."""
    path = study_files.start(name)
    click.echo(f"Wrote {path}. Run it with: karmic-sim run {path}")


@main.command()
@click.argument("target", metavar="NAME|FILE|FOLDER")
@_out
@_quick
def status(target: str, out: Path | None, quick: bool) -> None:
    """Count the results that are done, missing and failed."""
    from karmic_sim.store.loading import store_status

    folder = Path(target).expanduser()
    if out is not None or not folder.is_dir():
        from karmic_sim.cli.session import Session

        session = Session(target, out, quick)
        session.warn_if_edited()
        folder = session.store
    found = store_status(folder)
    click.echo(f"done     {found.done:,}\nmissing  {found.missing:,}\nfailed   {found.failed:,}")
    if not found.running:
        left = "no run is in progress" if found.missing else "none"
    elif found.seconds_left is None:
        left = "running, no estimate yet"
    else:
        left = f"about {datetime.timedelta(seconds=round(found.seconds_left))}"
    click.echo(f"time left: {left}")


@main.command()
@_target
@click.option("--seed", type=int, required=True, help="The replication, counted from 0.")
@click.option("--n", type=int, help="The sample size.")
@click.option("--alpha", type=float, help="The margin exponent.")
@click.option("--distribution", metavar="LABEL")
@click.option("--estimator", metavar="LABEL")
@click.option("--threshold-rule", metavar="LABEL")
@click.option("--metric", metavar="LABEL")
@click.option("--vary", multiple=True, metavar="NAME=VALUE", help="Once for each varied parameter.")
@click.option("--study", "member", metavar="NAME", help="The study, in a suite.")
@click.option(
    "--save", type=click.Path(dir_okay=False, path_type=Path), help="Write the data as CSV."
)
def replay(
    target: str,
    seed: int,
    vary: tuple[str, ...],
    member: str | None,
    save: Path | None,
    **labels: Any,
) -> None:
    """Run one replication, and show its fit or its error.

    Where the study has several sizes, laws or the like, say which one.
    """
    from karmic_sim.cli.replaying import show
    from karmic_sim.cli.session import Session

    studies = {study.name: study for study in Session(target, None, False).studies}
    if member is None and len(studies) > 1:
        raise SpecificationError(f"say which study with --study: {', '.join(studies)}.")
    if member is not None and member not in studies:
        raise unknown("study", member, studies)
    coordinates = {name: label for name, label in labels.items() if label is not None}
    for pair in vary:
        name, equals, value = pair.partition("=")
        if not equals:
            raise SpecificationError(f"--vary takes NAME=VALUE, not {pair!r}.")
        coordinates[name] = value
    study = studies[member] if member else next(iter(studies.values()))
    sys.exit(show(study.replay(seed=seed, **coordinates), save))
