import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest


@pytest.fixture(scope="session")
def toy():
    """The module toy.py, under a name that no worker can import."""
    file = Path(__file__).with_name("toy.py")
    spec = importlib.util.spec_from_file_location("_karmic_study_toy", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


@pytest.fixture(scope="session")
def until():
    return wait_until


@pytest.fixture
def listening():
    """The addresses that this process, and any others named, have opened since the test began."""

    def addresses(*pids):
        sockets = (one for pid in pids for one in psutil.Process(pid).net_connections("tcp"))
        return {"{}:{}".format(*one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}

    before = addresses(os.getpid())
    return lambda *pids: addresses(os.getpid(), *pids) - before


@pytest.fixture(scope="session")
def dask_addresses():
    """Where the scheduler, the workers and their nannies take Dask's own messages."""

    def addresses(client):
        workers = client.scheduler_info()["workers"]
        return {client.scheduler.address, *workers, *(one["nanny"] for one in workers.values())}

    return addresses


class Processes:
    """A scheduler, workers without nannies and drivers, each started in a folder of its own."""

    def __init__(self, folders):
        self.folders, self.started = folders, []

    def python(self, *arguments, **options):
        options = {"cwd": self.folders.mktemp("process"), "stderr": subprocess.DEVNULL} | options
        command = [sys.executable, *map(str, arguments)]
        self.started.append(subprocess.Popen(command, start_new_session=True, text=True, **options))
        return self.started[-1]

    def start_scheduler(self, **options):
        self.file = self.folders.mktemp("scheduler") / "scheduler.json"
        self.scheduler = self.python(
            *("-m", "distributed.cli.dask_scheduler", "--host=127.0.0.1", "--port=0"),
            *("--no-dashboard", "--dashboard-address=127.0.0.1:0", "--scheduler-file", self.file),
            **options,
        )
        wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        return self

    def start_worker(self, *extra, threads=1, nanny=False, **options):
        return self.python(
            *("-m", "distributed.cli.dask_worker", self.address, "--host=127.0.0.1"),
            *("--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--nthreads={threads}"),
            *("--nanny" if nanny else "--no-nanny", "--local-directory=.", *extra),
            **options,
        )

    def end(self):
        for process in self.started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
def processes(tmp_path_factory):
    group = Processes(tmp_path_factory)
    yield group
    group.end()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """One worker of two threads, for the tests that do it no harm."""
    group = Processes(tmp_path_factory)
    group.start_scheduler().start_worker(threads=2)
    yield group
    group.end()
