"""A study on a real SLURM: through walltimes, cancelled jobs, Ctrl-C and workers that differ.

python benchmarks/slurm.py [walltime] [cancel] [interrupt] [adaptive]
python benchmarks/slurm.py versions --other-numpy PYTHON --other-python PYTHON

Dask listens on 127.0.0.1 only, so the jobs must start on this machine, and three must fit at once.
Each PYTHON is an interpreter with this karmic-sim and this Dask: one with another NumPy, and one
of another minor version. The study sleeps, so it needs little CPU.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

import karmic_sim as km

WALLTIME, CORES, PAUSE = 60, 2, 0.5
STUDY = """
import os, time
import karmic_sim as km

def slow_threshold(replication):
    if "SLURM_JOB_ID" in os.environ:
        time.sleep({pause})
    return replication.threshold

study = km.Study(
    name="overnight",
    distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
    estimators=[km.GLM("y ~ .", engine="newton")],
    split=0.5,
    threshold_rules=["bisection"],
    metrics=["f1"],
    measures=[slow_threshold],
    n=[256, 1024],
    seeds={seeds},
)
"""
OWN_CLUSTER = """
import sys
from dask_jobqueue import SLURMCluster
from distributed import Client
from study import study

with SLURMCluster(processes=1, security=True) as cluster, Client(cluster) as client:
    cluster.adapt(maximum_jobs=3)
    study.run(client=client, store="out/store", wait=600)
    print("finished", flush=True)
    sys.stdin.read()
"""


class Trial:
    """A folder with a study of so many seconds on one thread, and dask-jobqueue's settings."""

    def __init__(self, folder, seconds, **settings):
        self.folder, self.name = Path(folder), f"karmic-{uuid.uuid4().hex[:8]}"
        seeds = round(seconds / PAUSE / 2)
        (self.folder / "study.py").write_text(STUDY.format(pause=PAUSE, seeds=seeds))
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        settings = {
            "name": self.name,
            "cores": CORES,
            "memory": "2GB",
            "walltime": "00:10:00",
            "log-directory": str(self.folder / "logs"),
            "shared-temp-directory": str(self.folder),
            "scheduler-options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
            "worker-extra-args": loopback,
        } | settings
        (self.folder / "dask").mkdir()
        (self.folder / "dask/queue.yaml").write_text(json.dumps({"jobqueue": {"slurm": settings}}))
        self.driver = None

    def start(self, *arguments, **options):
        with (self.folder / "said").open("w") as said:
            self.driver = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.folder,
                env=os.environ | {"DASK_CONFIG": str(self.folder / "dask")},
                stdout=said,
                stderr=said,
                start_new_session=True,
                # A shell's background jobs inherit a deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **options,
            )

    def run(self, *flags, out="out"):
        self.start("-m", "karmic_sim", "run", "study.py", "--out", out, *flags)

    def said(self):
        return (self.folder / "said").read_text()

    def jobs(self, states="PENDING,RUNNING"):
        command = ["squeue", "--noheader", "--format=%i", "--name", self.name, "--states", states]
        return subprocess.check_output(command, text=True).split()

    def until(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.driver.poll() is None and time.monotonic() < deadline, self.said()
            time.sleep(0.5)

    def until_stored(self):
        self.until(lambda: any(self.folder.glob("out/store/shards/*.npz")))

    def check_end(self, code=0):
        found = self.driver.wait(1800)
        check(f"the command exits with {code}", found == code, f"{self.said()}Exit code {found}")
        check("it shows no traceback", "Traceback" not in self.said(), self.said())
        check("the queue is empty", not self.jobs())
        check("the credentials are gone", not any(self.folder.rglob("*.pem")))

    def check_results(self):
        results = km.load(self.folder / "out")
        check("every status is 0", (results["status"] == 0).all())
        self.run("--workers", "0", out="local")
        self.driver.wait()
        check("bit-identical to a local run", results.equals(km.load(self.folder / "local")))


@contextmanager
def trial(seconds, **settings):
    with tempfile.TemporaryDirectory() as folder:
        made = Trial(folder, seconds, **settings)
        try:
            yield made
        finally:
            if made.driver:
                made.driver.kill()
            subprocess.run(["scancel", "--name", made.name], check=False)


def check(fact, holds, detail=""):
    print(f"  {'yes' if holds else 'NO '}  {fact}", flush=True)
    if not holds:
        sys.exit(detail or 1)


def walltime(_):
    with trial(3 * WALLTIME * 2 * CORES, walltime=f"00:{WALLTIME // 60:02}:00") as t:
        start = time.monotonic()
        t.run("--cluster", "slurm", "--jobs", "2")
        t.until_stored()
        commands = (p.info["cmdline"] or [] for p in psutil.process_iter(["cmdline"]))
        ours = [" ".join(words) for words in commands if str(t.folder) in " ".join(words)]
        check("workers use TLS", any("dask_worker tls://127.0.0.1" in line for line in ours))
        t.check_end()
        cut = len(t.jobs("TIMEOUT"))
        check(f"{cut} jobs reached their walltime, in {time.monotonic() - start:.0f} s", cut >= 2)
        t.check_results()


def cancel(_):
    # Each job waits 10 s in the queue, so that one can be cancelled there.
    with trial(240, **{"job-extra-directives": ["--begin=now+10"]}) as t:
        t.run("--cluster", "slurm", "--jobs", "2")
        for state in ("PENDING", "RUNNING"):
            t.until(lambda state=state: len(t.jobs(state)) == 2)
            if state == "RUNNING":
                t.until_stored()
            victim, start = t.jobs()[-1], time.monotonic()
            subprocess.run(["scancel", victim], check=True)
            t.until(lambda victim=victim: len({*t.jobs()} - {victim}) == 2)
            print(f"  yes  a {state.lower()} job is replaced, in {time.monotonic() - start:.0f} s")
        t.check_end()
        t.check_results()


def interrupt(_):
    # The jobs run one at a time, so that some are still pending.
    with trial(3600, **{"job-extra-directives": ["--dependency=singleton"]}) as t:
        t.run("--cluster", "slurm", "--jobs", "3")
        t.until_stored()
        check("jobs are running and pending", t.jobs("RUNNING") and t.jobs("PENDING"))
        os.killpg(t.driver.pid, signal.SIGINT)
        t.check_end(code=130)


def adaptive(_):
    with trial(180) as t:
        t.start("-c", OWN_CLUSTER, stdin=subprocess.PIPE)
        t.until(lambda: len(t.jobs("RUNNING")) == 3)
        print("  yes  a script's adaptive cluster grows to its maximum")
        t.until(lambda: "finished" in t.said() and not t.jobs())
        print("  yes  it lets go of its jobs while it is still open")
        t.driver.stdin.close()
        t.check_end()
        t.check_results()


def versions(options):
    # The jobs are numbered as they start, and each takes the interpreter of its number.
    pythons = [sys.executable, options.other_numpy, options.other_python]
    choose = [
        "for k in 0 1 2; do mkdir job-$k 2>/dev/null && break; done",
        f"pythons=({' '.join(pythons)})",
        "sleep $((k * 10))",
    ]
    with trial(180, python="${pythons[$k]}", **{"job-script-prologue": choose}) as t:
        t.run("--cluster", "slurm", "--jobs", "3")
        t.until(lambda: "has Python" in t.said())
        time.sleep(10)
        check("the worker with another Python is named, and lives", len(t.jobs("RUNNING")) == 3)
        t.check_end()
        print(*(f"       {x}" for x in t.said().splitlines() if "Warning" in x), sep="\n")
        check("the other NumPy gets a warning", f"(here {np.__version__})" in t.said())
        results = km.load(t.folder / "out")
        (run,) = json.loads(results.attrs["provenance"])
        (other,) = run["worker_versions"]
        check(f"NumPy {other['numpy']} is in the provenance", other["numpy"] != np.__version__)
        check("every status is 0", (results["status"] == 0).all())


def main():
    trials = {each.__name__: each for each in (walltime, cancel, interrupt, adaptive, versions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="|".join(trials))
    parser.add_argument("--other-numpy")
    parser.add_argument("--other-python")
    options = parser.parse_args()
    others = options.other_numpy and options.other_python
    if set(options.trials) - set(trials) or ("versions" in options.trials and not others):
        parser.error("name known trials; `versions` needs --other-numpy and --other-python")
    if not shutil.which("sbatch"):
        sys.exit("sbatch was not found.")
    for name in options.trials or [name for name in trials if others or name != "versions"]:
        print(name, flush=True)
        trials[name](options)


if __name__ == "__main__":
    main()
