"""Queues played by shell scripts. benchmarks/slurm.py uses a real one."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import dask.config
import pytest
import yaml
from distributed import Client

from karmic_sim.base.errors import RunError, SpecificationError
from karmic_sim.engine.cluster import jobqueue
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.options import QUEUES, RunOptions

RUN_IT = 'cp "$1" script-$$; setsid bash script-$$ >/dev/null 2>&1 & echo $! | tee -a submitted'
STUDY = """
import karmic_sim as km
study = km.Study(
    "s", distributions=[km.Gaussian()], estimators=[km.GLM()], metrics=["f1"], n=[64], seeds=1
)
"""
SETTINGS = {
    "cores": 2,
    "memory": "2GB",
    "disk": "1GB",
    "scheduler-options": {"host": "127.0.0.1"},
    "worker-extra-args": ["--host", "127.0.0.1"],
}
FOR_SGE = {
    "jobqueue.sge.job-extra-directives": ["-pe smp 2"],
    "jobqueue.sge.resource-spec": "h_vmem=1G",
}


class Queue:
    def __init__(self, folder):
        self.folder = folder
        self.command("sbatch", RUN_IT)
        self.command("scancel", "echo $1 >> cancelled; kill -KILL -$1")
        self.command("squeue", "ps -eo pid,stat | awk '$2 !~ /Z/ {print $1}'")

    def command(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\ncd '{self.folder}'\n{text}\n")
        (self.folder / name).chmod(0o700)

    def jobs(self, kind="submitted"):
        file = self.folder / kind
        return [int(job) for job in file.read_text().split()] if file.exists() else []


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(jobqueue, "ROUND_SECONDS", 0.3)
    # Or importing dask-jobqueue would write its template among the user's settings.
    monkeypatch.setattr(dask.config, "PATH", str(tmp_path))
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    pytest.importorskip("dask_jobqueue")
    signal.signal(signal.SIGINT, on_ctrl_c)
    settings = SETTINGS | {"shared-temp-directory": str(tmp_path)}
    made = Queue(tmp_path)
    with dask.config.set({f"jobqueue.{q}.{k}": v for q in QUEUES for k, v in settings.items()}):
        yield made
    for job in set(made.jobs()) - set(made.jobs("cancelled")):
        with suppress(ProcessLookupError):
            os.killpg(job, signal.SIGKILL)


def test_a_job_that_is_cut_off_is_replaced_and_nothing_is_left(toy, queue, until):
    def cut_off():
        until(lambda: any(queue.folder.glob("store/shards/*.npz")))
        os.killpg(queue.jobs()[0], signal.SIGTERM)

    threading.Thread(target=cut_off, daemon=True).start()
    study = toy.study(seeds=400, pause=0.01)
    assert toy.is_complete(toy.run(*study, cluster="slurm", jobs=1, store=queue.folder / "store"))
    assert len(queue.jobs()) >= 2 and set(queue.jobs()) == set(queue.jobs("cancelled"))
    assert not list(queue.folder.rglob("*.pem"))


def test_the_scheduler_admits_only_holders_of_the_private_key(queue):
    queue.command("sbatch", "echo 7")
    queue.command("scancel", "true")
    with cluster_client(RunOptions(cluster="slurm", jobs=1)) as client:
        (key,) = queue.folder.rglob("key.pem")
        assert key.parent.stat().st_mode & 0o077 == 0
        address = client.scheduler.address
        assert address.startswith("tls://127.0.0.1:")
        with socket.create_connection(("127.0.0.1", int(address.split(":")[-1])), 30) as plain:
            plain.sendall(b"no handshake here\n")
            with suppress(ConnectionResetError):
                assert b"python" not in plain.recv(4096)


def test_neither_the_scheduler_nor_a_job_serves_http(queue, listening, dask_addresses):
    with cluster_client(RunOptions(cluster="slurm", jobs=1)) as client:
        client.wait_for_workers(1, timeout=120)
        pids = [*client.run(os.getpid).values(), *client.run(os.getppid).values()]
        assert {f"tls://{at}" for at in listening(*pids)} == dask_addresses(client)


def test_a_waiting_job_is_seen_however_squeue_lists_it(queue, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    queue.command("squeue", "[ -n \"$SQUEUE_STATES\" ] || printf '11\\n12_[4-9]\\n13+0\\n13+1\\n'")
    cluster = SimpleNamespace(job_cls=SimpleNamespace(submit_command="sbatch"))
    ended = asyncio.run(jobqueue._not_in_queue(cluster, {"1", "4", "11", "12", "13"}))
    assert ended == {"1", "4"}


@pytest.mark.parametrize("name", ["slurm", "oar"])
def test_a_walltime_that_yaml_made_a_number_is_refused(queue, name):
    with (
        dask.config.set({f"jobqueue.{name}.walltime": yaml.safe_load("4:00:00")}),
        pytest.raises(SpecificationError, match=r"walltime is the number 14400.*in quotes"),
        cluster_client(RunOptions(cluster=name, jobs=1)),
    ):
        pass


@pytest.mark.parametrize("left_out, unasked", list(zip(FOR_SGE, ["cores", "memory"], strict=True)))
def test_sge_must_be_asked_for_the_cores_and_the_memory(queue, left_out, unasked):
    with (
        dask.config.set({key: value for key, value in FOR_SGE.items() if key != left_out}),
        pytest.raises(SpecificationError, match=f"SGE is not told of `{unasked}`"),
        cluster_client(RunOptions(cluster="sge", jobs=1)),
    ):
        pass


def test_credentials_in_dasks_settings_are_used(queue):
    from distributed import Security

    own = queue.folder / "own.pem"
    made = Security.temporary()
    own.write_text(made.tls_worker_key + made.tls_worker_cert)
    roles = ("client", "scheduler", "worker")
    names = ["ca-file", *(f"{role}.{part}" for role in roles for part in ("cert", "key"))]
    settings = {f"distributed.comm.tls.{name}": str(own) for name in names}
    queue.command("sbatch", "echo 7")
    queue.command("scancel", "true")
    with (
        dask.config.set(settings | {"distributed.comm.require-encryption": True}),
        cluster_client(RunOptions(cluster="slurm", jobs=1)) as client,
    ):
        assert f"--tls-key {own}" in client.cluster.job_script()


@pytest.mark.parametrize(
    "name, submit, cancel, answer",
    [
        ("pbs", "qsub", "qdel", "7"),
        ("sge", "qsub", "qdel", "7"),
        ("lsf", "bsub", "bkill", "7"),
        ("oar", "oarsub", "oardel", "OAR_JOB_ID=7"),
        ("moab", "msub", "canceljob", "7"),
        ("htcondor", "condor_submit", "condor_rm", "1 job(s) submitted to cluster 7."),
    ],
)
def test_the_other_queues_get_their_jobs_submitted_and_cancelled(
    queue, name, submit, cancel, answer
):
    queue.command("lsid", "echo IBM Spectrum LSF 10.1.0")
    queue.command(submit, f"echo in >> calls; echo '{answer}'")
    queue.command(cancel, "echo out >> calls")
    with dask.config.set(FOR_SGE), cluster_client(RunOptions(cluster=name, jobs=2)):
        pass
    assert (queue.folder / "calls").read_text().split() == ["in", "in", "out", "out"]


def test_a_refusal_of_the_queue_is_one_message(toy, queue):
    queue.command("sbatch", "echo 'invalid partition' >&2; exit 1")
    with pytest.raises(RunError, match=r"could not be submitted: invalid partition$"):
        toy.run(*toy.study(), cluster="slurm", jobs=2)


def test_jobs_that_never_connect_stop_the_run(toy, queue):
    with (
        dask.config.set({"jobqueue.slurm.job-script-prologue": ["exit 1"]}),
        pytest.raises(RunError, match="keep ending before their workers connect"),
    ):
        toy.run(*toy.study(), cluster="slurm", jobs=1)
    assert len(queue.jobs()) == 3


def test_missing_settings_are_named(toy, queue):
    with (
        dask.config.set({"jobqueue.slurm.memory": None}),
        pytest.raises(SpecificationError, match="set memory under `jobqueue: slurm:`"),
    ):
        toy.run(*toy.study(), cluster="slurm", jobs=1)


def test_a_setting_may_come_from_the_environment(queue, processes):
    (queue.folder / "s.py").write_text(STUDY)
    given = {"CORES": "1", "MEMORY": "1GB", "INTERFACE": "lo", "SHARED_TEMP_DIRECTORY": "absent"}
    variables = {f"DASK_JOBQUEUE__SLURM__{name}": value for name, value in given.items()}
    driver = processes.python(
        *("-m", "karmic_sim", "run", queue.folder / "s.py", "--cluster=slurm", "--jobs=1"),
        env=os.environ | variables | {"DASK_CONFIG": str(queue.folder)},
        stderr=subprocess.PIPE,
    )
    assert driver.communicate(timeout=120)[1].endswith("absent is not a folder.\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_an_interrupted_command_cancels_its_jobs(queue, processes, until, how):
    # The signal comes while the queue has the job, and has not yet answered.
    queue.command("sbatch", "echo 7 | tee -a submitted; sleep 1")
    queue.command("scancel", "echo $1 >> cancelled")
    (queue.folder / "s.py").write_text(STUDY)
    settings = SETTINGS | {"shared-temp-directory": str(queue.folder)}
    (queue.folder / "queue.yaml").write_text(json.dumps({"jobqueue": {"slurm": settings}}))
    driver = processes.python(
        *("-m", "karmic_sim", "run", queue.folder / "s.py", "--cluster=slurm", "--jobs=1"),
        env=os.environ | {"DASK_CONFIG": str(queue.folder)},
    )
    until(queue.jobs)
    driver.send_signal(how)
    assert driver.wait(120) == 130
    assert queue.jobs("cancelled") == [7] and not list(queue.folder.rglob("*.pem"))


def test_an_adaptive_cluster_grows_to_its_maximum_and_lets_go(toy, until):
    from distributed import LocalCluster

    with (
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        adaptive = cluster.adapt(maximum=3, interval="100ms")
        assert toy.is_complete(toy.run(*toy.study(seeds=100, pause=0.1), client=client))
        assert max(step.get("n", 0) for _, step in adaptive.log) == 3
        until(lambda: not cluster.workers)
