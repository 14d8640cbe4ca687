"""Workers that are the jobs of a queueing system such as SLURM, through dask-jobqueue."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from karmic_sim.base.errors import RunError, SpecificationError
from karmic_sim.engine.cluster import web
from karmic_sim.engine.options import QUEUES

ROUND_SECONDS = 20.0
"""Longer than the 15 s after which Dask itself cancels the job of a lost worker, by its name."""
_FAILED_ROUNDS = 3


def queue_cluster(stack: ExitStack, name: str, dashboard: bool) -> Any:
    """A cluster with no jobs yet, as dask-jobqueue's settings describe it."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue

        # That import makes Ctrl-C exit with 0, as if the run had finished.
        signal.signal(signal.SIGINT, on_ctrl_c)
    except ImportError as error:
        raise SpecificationError(f"--cluster needs the extra `jobqueue` ({error}).") from error
    _check_settings(name)
    security = _security(stack, _setting(name, "shared-temp-directory"))
    scheduler = web.scheduler_options(dashboard) | (_setting(name, "scheduler-options") or {})
    try:
        return getattr(dask_jobqueue, QUEUES[name])(
            # Each thread computes in a process of its own, so one worker serves a whole job.
            processes=1,
            security=security,
            protocol="tls://",
            scheduler_options=scheduler,
            worker_extra_args=[*web.worker_flags(), *(_setting(name, "worker-extra-args") or [])],
            silence_logs="critical",
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise SpecificationError(f"the settings of jobqueue.{name} do not work: {error}") from error


def _setting(name: str, key: str) -> Any:
    import dask.config

    return dask.config.get(f"jobqueue.{name}.{key}", None)


def _check_settings(name: str) -> None:
    """Refuse settings under which the queue would not give a job what they seem to ask for."""
    import dask.config

    where = f"under `jobqueue: {name}:` in {Path(dask.config.PATH, 'jobqueue.yaml')}"
    if missing := [key for key in ("cores", "memory") if _setting(name, key) is None]:
        raise SpecificationError(
            f"say what one job needs: set {' and '.join(missing)} {where}. See docs/cluster.md."
        )
    # YAML's number is in seconds, which these two queues take for minutes and for hours.
    if name in ("slurm", "oar") and isinstance(walltime := _setting(name, "walltime"), int | float):
        raise SpecificationError(
            f"the walltime is the number {walltime}, and YAML reads an unquoted 4:00:00 as 14400. "
            f'Write it in quotes, as "4:00:00", {where}.'
        )
    if name == "sge":
        flags = " ".join(_setting(name, "job-extra-directives") or []).split()
        if _setting(name, "cores") != 1 and "-pe" not in flags:
            raise SpecificationError(
                "SGE is not told of `cores`, and would give a job one. Name your site's parallel "
                f'environment, as in job-extra-directives: ["-pe smp {_setting(name, "cores")}"], '
                f"{where}."
            )
        if not _setting(name, "resource-spec") and "-l" not in flags:
            raise SpecificationError(
                "SGE is not told of `memory`. Ask for it by your site's name for it, as in "
                f"resource-spec: h_vmem=2G, {where}."
            )


def _security(stack: ExitStack, shared_folder: str | None) -> Any:
    """The credentials in Dask's settings; or else new ones, in files that the jobs can read."""
    from distributed import Security

    if (configured := Security()).get_tls_config_for_role("worker")["ca_file"]:
        return configured
    made = Security.temporary().get_tls_config_for_role("worker")
    parent = Path(os.path.expandvars(shared_folder or "~")).expanduser().absolute()
    if not parent.is_dir():
        raise SpecificationError(f"the shared-temp-directory {parent} is not a folder.")
    # Only its owner can enter this folder.
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".karmic-sim-", dir=parent))
    files = {part: Path(folder, f"{part}.pem") for part in ("cert", "key")}
    for part, file in files.items():
        file.write_text(made[part])
    roles = ("client", "scheduler", "worker")
    paths = {f"tls_{role}_{part}": str(file) for role in roles for part, file in files.items()}
    return Security(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)


def submit_jobs(cluster: Any, count: int) -> None:
    # Not by `scale`, which would only log a refusal.
    for _ in range(count):
        cluster.worker_spec.update(cluster.new_worker_spec())
    if refusal := cluster.sync(_submit_missing, cluster):
        raise RunError(f"a job could not be submitted: {refusal}")


async def replace_ended_jobs(cluster: Any, warn: Callable[[str], None]) -> None:
    """Submit a new job for each that ends. dask-jobqueue leaves that undone."""
    served: set[str] = set()
    absent: set[str] = set()
    failed_rounds, refusal = 0, ""
    while True:
        await asyncio.sleep(ROUND_SECONDS)
        # The processes of one job are named after it, each with a number.
        connected = {
            name for full in map(str, cluster.observed) for name in (full, full.rpartition("-")[0])
        }
        jobs = {job.job_id: name for name, job in cluster.workers.items()}
        served |= {job for job, name in jobs.items() if name in connected}
        before, absent = absent, {job for job, name in jobs.items() if name not in connected}
        stillborn = await _not_in_queue(cluster, (absent & before) - served)
        failed_rounds = 0 if connected else failed_rounds + bool(stillborn)
        if failed_rounds >= _FAILED_ROUNDS:
            raise RunError(
                "the jobs keep ending before their workers connect. The output of job "
                f"{max(stillborn)} may say why."
            )
        for job in (absent & before & served) | stillborn:
            if ended := cluster.workers.pop(jobs[job], None):
                await ended.close()
        earlier, refusal = refusal, await _submit_missing(cluster)
        if refusal and not earlier:
            warn(f"a job could not be submitted, and will be tried again: {refusal}")


async def _submit_missing(cluster: Any) -> str:
    """What the queue said, if it refused a job."""
    try:
        # An interruption must not lose the number of a job that the queue has taken.
        await asyncio.shield(cluster)
    except (RuntimeError, OSError, ValueError) as error:
        for name in [name for name, job in cluster.workers.items() if job.job_id is None]:
            del cluster.workers[name]
        return " ".join(str(error).rpartition("stderr:")[2].split())
    return ""


async def _not_in_queue(cluster: Any, jobs: set[str]) -> set[str]:
    """The jobs that are known to have ended. Only SLURM is asked."""
    if jobs and cluster.job_cls.submit_command == "sbatch":
        command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
        # A variable such as SQUEUE_STATES would hide jobs that are waiting.
        unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        with suppress(OSError, subprocess.SubprocessError):
            listed = await asyncio.to_thread(
                subprocess.check_output,
                command,
                env=unfiltered,
                stderr=subprocess.DEVNULL,
                text=True,
                timeout=60,
            )
            # The parts of an array are listed as 123_4, and of a heterogeneous job as 123+0.
            return jobs - set(re.findall(r"^\s*(\d+)", str(listed), re.MULTILINE))
    return set()
