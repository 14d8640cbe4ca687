"""A real scheduler and real workers, as processes that cannot import the study."""

import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client

import karmic_sim
from karmic_sim.base.errors import RunError
from karmic_sim.engine.cluster import dispatch
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.options import RunOptions
from karmic_sim.results.failures import failures
from karmic_sim.store.loading import load, store_status


@pytest.fixture
def once_stored(until, tmp_path):
    """Do something, in the background, once the run in `tmp_path` has stored a shard."""

    def later(action):
        def wait():
            until(lambda: any(tmp_path.glob("shards/*.npz")))
            action()

        threading.Thread(target=wait, daemon=True).start()

    return later


def test_a_cluster_is_reached_by_address_by_file_and_as_the_active_client(
    toy, shared_cluster, tmp_path
):
    here = os.getpid()
    study = toy.study(seeds=300, hook=lambda *_: os.getpid() == here)
    assert toy.is_complete(toy.run(*study, scheduler=shared_cluster.address))
    assert toy.is_complete(toy.run(*study, scheduler_file=shared_cluster.file))
    with Client(shared_cluster.address):
        assert toy.is_complete(toy.run(*study, store=tmp_path))
        assert toy.is_complete(load(tmp_path))
        assert not toy.is_complete(toy.run(*study, workers=0))


def test_a_large_study_is_sent_once_and_nothing_stays_behind(toy, shared_cluster, until):
    table = np.random.default_rng(0).random(2_000_000)
    study = toy.study(n=range(1, 30), hook=lambda n, seed, step: int(table[seed]))
    with cluster_client(RunOptions(scheduler=shared_cluster.address)) as client:
        sizes, submit, send = [], client.submit, client.map

        def measured(original):
            def call(function, *arguments, **options):
                sizes.append(sum(len(x) for x in arguments if isinstance(x, bytes)))
                sizes.extend(len(x or b"") for y in arguments if isinstance(y, list) for x in y)
                return original(function, *arguments, **options)

            return call

        client.submit, client.map = measured(submit), measured(send)
        assert toy.is_complete(toy.run(*study, client=client))
        assert table.nbytes < sum(sizes) < 1.1 * table.nbytes
        until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    until(lambda: not psutil.Process(shared_cluster.started[-1].pid).children())


def test_a_crash_and_a_hang_spare_a_worker_that_has_no_nanny(toy, shared_cluster):
    def hook(n, seed, step):
        if (n, seed, step) == (1, 3, 1):
            os._exit(1)
        while (n, seed, step) == (2, 6, 2):
            pass

    results = toy.run(*toy.study(hook=hook), scheduler=shared_cluster.address, time_limit=1)
    rows = failures(results)[["n", "estimator", "seed", "outcome"]].values.tolist()
    assert rows == [[1, "a", 3, "killed"], [2, "b", 6, "timed out"]]
    assert (results.excess == toy.expected(results)).sum() == 38


def test_a_hung_step_ends_when_its_driver_is_killed(shared_cluster, processes, tmp_path, until):
    script = f"""
import os, pathlib, signal, toy

def hang(*_):
    pathlib.Path({str(tmp_path)!r}, str(os.getpid())).touch()
    signal.pause()

toy.run(*toy.study(n=[1], seeds=1, hook=hang), scheduler={shared_cluster.address!r})
"""
    driver = processes.python("-c", script, cwd=Path(__file__).parent)
    until(lambda: any(tmp_path.iterdir()))
    (hung,) = (psutil.Process(int(path.name)) for path in tmp_path.iterdir())
    driver.kill()
    until(lambda: not hung.is_running())


def test_a_replication_that_kills_whole_workers_is_narrowed_down(toy, processes, monkeypatch):
    monkeypatch.setattr(dispatch, "STRIKES", 2)

    def hook(n, seed, step):
        if (seed, step) == (2, 2):
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()

    processes.start_scheduler(
        env=os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    ).start_worker(nanny=True)
    results = toy.run(*toy.study(n=[1], seeds=5, hook=hook), scheduler=processes.address)
    assert failures(results)[["estimator", "seed", "outcome"]].values.tolist() == [
        ["b", 2, "killed"]
    ]
    assert (results.excess == toy.expected(results)).sum() == 9


def test_a_large_study_outlives_every_worker_that_held_it(toy, processes, once_stored, tmp_path):
    table = np.zeros(100_000)
    first = processes.start_scheduler().start_worker()

    def replace_worker():
        first.kill()
        processes.start_worker()

    once_stored(replace_worker)
    study = toy.study(seeds=200, pause=0.01, hook=lambda *_: table[0])
    assert toy.is_complete(toy.run(*study, scheduler=processes.address, store=tmp_path))
    assert first.poll() == -signal.SIGKILL


def test_a_cluster_left_without_workers_ends_after_the_wait(toy, processes, once_stored, tmp_path):
    worker = processes.start_scheduler().start_worker()
    with cluster_client(RunOptions(scheduler=processes.address)) as client:
        client.wait_for_workers(1)
        once_stored(worker.kill)
        with pytest.raises(RunError, match="no workers for 2 s"):
            toy.run(*toy.study(seeds=10_000, pause=0.01), client=client, store=tmp_path, wait=2)
    assert store_status(tmp_path).done > 0


def test_a_frozen_scheduler_ends_after_the_wait(toy, processes, once_stored, tmp_path):
    processes.start_scheduler().start_worker()
    with cluster_client(RunOptions(scheduler=processes.address)) as client:
        client.wait_for_workers(1)
        once_stored(lambda: processes.scheduler.send_signal(signal.SIGSTOP))
        with pytest.raises(RunError, match="has not answered for 2 s"):
            toy.run(*toy.study(seeds=10_000, pause=0.01), client=client, store=tmp_path, wait=2)
        processes.scheduler.send_signal(signal.SIGCONT)


def test_an_absent_scheduler_ends_after_the_wait(toy, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(RunError, match=f"no scheduler answered at {address} within 1 s"):
            toy.run(*toy.study(), scheduler=address, wait=1)
    with pytest.raises(RunError, match=r"has not appeared after 0\.2 s"):
        toy.run(*toy.study(), scheduler_file=tmp_path / "absent.json", wait=0.2)


def test_workers_without_the_same_package_are_named(toy, processes, tmp_path):
    provenance = Path(karmic_sim.__file__).parent / "store" / "provenance.py"
    packages = {
        "does not have karmic-sim": {"__init__.py": "raise ImportError"},
        "has karmic-sim 0.0.1": {"__init__.py": "__version__ = '0.0.1'"},
        "different source code": {
            "__init__.py": f"__version__ = {karmic_sim.__version__!r}",
            "_version.py": "from karmic_sim import __version__",
            "store/provenance.py": provenance.read_text(),
        },
    }
    environments = []
    for number, files in enumerate(packages.values()):
        (tmp_path / f"{number}/karmic_sim/store").mkdir(parents=True)
        for name, text in files.items():
            (tmp_path / f"{number}/karmic_sim" / name).write_text(text)
        environments.append(os.environ | {"PYTHONPATH": str(tmp_path / str(number))})
    # The scheduler lacks the package too, and the first worker joins only after the check.
    processes.start_scheduler(env=environments[0])
    with cluster_client(RunOptions(scheduler=processes.address)) as client:
        processes.start_worker(env=environments[0])
        with pytest.raises(RunError, match=r"worker tcp://127.0.0.1:\d+ does not have karmic-sim"):
            toy.run(*toy.study(), client=client)
        for environment in environments[1:]:
            processes.start_worker(env=environment)
        client.wait_for_workers(3)
        with pytest.raises(RunError) as error:
            toy.run(*toy.study(), client=client)
        assert all(text in str(error.value) for text in [*packages, *client.nthreads()])


OTHER_NUMPY = """
from karmic_sim.store.provenance import versions
versions()["numpy"] = "1.2.3"
"""
OTHER_PYTHON = """
import distributed.versions
real = distributed.versions.get_system_info()
distributed.versions.get_system_info = lambda: real | {"python": "3.99.0.final.0"}
"""


def test_a_late_worker_with_another_numpy_is_in_the_provenance(toy, processes, tmp_path):
    processes.start_scheduler()
    threading.Timer(1, processes.start_worker, ["--preload", OTHER_NUMPY]).start()
    with pytest.warns(UserWarning, match=r"worker tcp://127.0.0.1:\d+ has numpy 1.2.3 \(here"):
        results = toy.run(*toy.study(), scheduler=processes.address, store=tmp_path)
    (run,) = json.loads(results.provenance)
    assert [theirs["numpy"] for theirs in run["worker_versions"]] == ["1.2.3"]
    assert load(tmp_path).provenance == results.provenance


def test_a_worker_with_another_python_is_named_and_sent_nothing(toy, processes):
    table = np.zeros(100_000)
    study = toy.study(seeds=50, pause=0.01, hook=lambda *_: table[0])
    processes.start_scheduler().start_worker("--preload", OTHER_PYTHON)
    with cluster_client(RunOptions(scheduler=processes.address)) as client:
        with pytest.raises(RunError, match=r"worker tcp://127.0.0.1:\d+ has Python 3.99"):
            toy.run(*study, client=client)
        (other,) = client.nthreads()
        processes.start_worker()
        client.wait_for_workers(2)
        with pytest.warns(UserWarning, match=f"{other} has Python 3.99"):
            assert toy.is_complete(toy.run(*study, client=client))
        tasks = client.run(lambda dask_worker: dask_worker.state.transition_counter)
        assert [address for address, count in tasks.items() if not count] == [other]


def test_a_local_cluster_listens_on_loopback_only_and_leaves_nothing(toy, until):
    before, environment = set(psutil.Process().children(recursive=True)), dict(os.environ)

    def new():
        found = set(psutil.Process().children(recursive=True)) - before
        return [one for one in found if "resource_tracker" not in " ".join(one.cmdline())]

    def loaded(*_):
        return len({"matplotlib", "seaborn", "distributed"} & set(sys.modules))

    with cluster_client(RunOptions(workers=2)) as client:
        assert toy.is_complete(toy.run(*toy.study(hook=loaded), client=client))
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        listening = {
            connection.laddr.ip
            for process in [psutil.Process(), *workers]
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        }
    assert listening == {"127.0.0.1"}
    assert dict(os.environ) == environment
    until(lambda: not new())
