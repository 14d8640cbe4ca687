"""Workers that are the jobs of a queueing system such as SLURM, through dask-jobqueue."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from karmic_sim.engine.options import QUEUES
from karmic_sim.errors import RunError, SpecificationError

ROUND_SECONDS = 20.0
"""Longer than the 15 s after which Dask itself cancels the job of a lost worker, by its name."""
_FAILED_ROUNDS = 3
_NO_WEB_PAGES = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def queue_cluster(stack: ExitStack, name: str, dashboard: bool) -> Any:
    """A cluster with no jobs yet, as dask-jobqueue's settings describe it."""
    import dask.config

    def setting(key: str) -> Any:
        return dask.config.get(f"jobqueue.{name}.{key}", None)

    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue

        # That import makes Ctrl-C exit with 0, as if the run had finished.
        signal.signal(signal.SIGINT, on_ctrl_c)
        security = _security(stack, setting("shared-temp-directory"))
    except ImportError as error:
        raise SpecificationError(f"--cluster needs the extra `jobqueue` ({error}).") from error
    if missing := [key for key in ("cores", "memory") if setting(key) is None]:
        raise SpecificationError(
            f"say what one job needs: set {' and '.join(missing)} under `jobqueue: {name}:` in "
            f"{Path(dask.config.PATH, 'jobqueue.yaml')}. See docs/cluster.md."
        )
    web = {"dashboard": dashboard, "dashboard_address": f"127.0.0.1:{8787 if dashboard else 0}"}
    try:
        return getattr(dask_jobqueue, QUEUES[name])(
            # Each thread computes in a process of its own, so one worker serves a whole job.
            processes=1,
            security=security,
            protocol="tls://",
            scheduler_options=web | (setting("scheduler-options") or {}),
            worker_extra_args=[*_NO_WEB_PAGES, *(setting("worker-extra-args") or [])],
            silence_logs="critical",
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise SpecificationError(f"the settings of jobqueue.{name} do not work: {error}") from error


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
    """Those that are known to have ended. Only SLURM is asked."""
    if jobs and cluster.job_cls.submit_command == "sbatch":
        command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
        with suppress(OSError, subprocess.SubprocessError):
            listed = await asyncio.to_thread(
                subprocess.run, command, capture_output=True, text=True, check=True, timeout=60
            )
            return jobs - set(listed.stdout.split())
    return set()
