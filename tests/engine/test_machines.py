"""Machines unlike this one: with little memory, no `flock`, or another operating system."""

import errno
import fcntl
import io
import platform
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import karmic_sim as km
from karmic_sim.base.errors import StoreError
from karmic_sim.store import lock
from karmic_sim.store.folder import Store, open_for_run

DIES_ELSEWHERE = """
import errno, fcntl, os, socket, sys
def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = flock
socket.gethostname = lambda: "another-node"
from karmic_sim.store import folder, lock
lock.LEASE_SECONDS = 1.0
with folder.open_for_run(sys.argv[1]):
    os._exit(0)
"""


@pytest.fixture
def laptop(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**7))


def test_a_study_too_large_to_run_here_can_be_declared_and_cut_down(declare, laptop):
    study = declare(n=[256, 10**6], seeds=10**6)
    with pytest.raises(km.KarmicError, match=r"1,000,000 seeds need.*memory"):
        study.run()
    with pytest.raises(km.KarmicError, match=r"1,000,000 rows.*memory"):
        study.replace(seeds=1).run()
    assert (study.replace(n=[256], seeds=2).run()["status"] == 0).all()


def test_a_sample_has_to_fit_only_where_it_is_drawn(declare, laptop, tmp_path):
    study = declare(n=[200_000], seeds=1)
    results = study.run(time_limit=600, store=tmp_path)  # The child sees the real memory.
    assert (results["status"] == 0).all()
    assert study.run(store=tmp_path).equals(results)


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def no_flock(monkeypatch, request):
    def flock(*_):
        raise OSError(request.param, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)


def test_without_flock_a_dead_runs_lock_expires(toy, no_flock, tmp_path):
    subprocess.run([sys.executable, "-c", DIES_ELSEWHERE, tmp_path], check=True)
    assert (tmp_path / "lease").exists()
    assert toy.is_complete(toy.run(*toy.study(), store=tmp_path))
    assert not Store(tmp_path).in_use()


def test_without_flock_a_live_run_keeps_others_out(toy, no_flock, tmp_path, processes, until):
    lives = DIES_ELSEWHERE.replace("os._exit(0)", "input()")
    processes.python("-c", lives, tmp_path, stdin=subprocess.PIPE)
    until(lambda: (tmp_path / "progress.json").exists() and Store(tmp_path).in_use())
    with pytest.raises(StoreError, match="another run is using"), open_for_run(tmp_path):
        pass


def test_a_suspended_run_whose_lease_was_taken_stops_writing(no_flock, tmp_path, processes, until):
    # The first write after the loss is noticed must be refused.
    wakes = """import time, numpy
    from karmic_sim.results.records import Records
    input()
    while not store.held.compromise:
        time.sleep(0.02)
    store.append([folder.Shard.of(["key"], numpy.arange(1), Records.not_run(1, 1), "{}")])"""
    script = DIES_ELSEWHERE.replace("]):", "]) as store:").replace("os._exit(0)", wakes)
    first = processes.python("-c", script, tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    until((tmp_path / "progress.json").exists)
    first.send_signal(signal.SIGSTOP)
    with open_for_run(tmp_path) as second:
        first.send_signal(signal.SIGCONT)
        assert "this run has lost its lock" in first.communicate("\n", timeout=120)[1]
        assert second.in_use() and not second.shards.paths()


def test_files_that_cannot_be_deleted_do_not_stop_a_run(toy, tmp_path, monkeypatch):
    """As on Windows, while a reader has them open."""
    toy.run(*toy.study(seeds=2), store=tmp_path)
    toy.run(*toy.study(seeds=3), store=tmp_path)
    held, unlink = set(tmp_path.glob("*/*")), Path.unlink

    def refuse(path, **options):
        if path in held:
            raise PermissionError(errno.EACCES, "used by another process")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", refuse)
    for seeds in (2, 4, 5):
        assert toy.is_complete(toy.run(*toy.study(seeds=seeds), store=tmp_path))
    assert len(list(tmp_path.glob("shards/*"))) == 2
    assert toy.is_complete(km.load(tmp_path))


class Says:
    def __init__(self, *texts):
        self.texts = texts

    def choose(self, sample, metric):
        print("δ is one half", flush=True)
        for text in self.texts:
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        return 0.5


@pytest.mark.parametrize("system, status", [("Darwin", 0), ("Linux", 1)])
def test_matmul_warnings_are_ignored_only_on_apple_chips(declare, monkeypatch, system, status):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    rules = {name: Says(f"overflow encountered in {name}") for name in ("matmul", "exp")}
    found = declare(threshold_rules=rules).run()["status"]
    assert (found.sel(threshold_rule="matmul") == status).all()
    assert (found.sel(threshold_rule="exp") == 1).all()


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError

    def flush(self):
        raise BrokenPipeError


@pytest.mark.parametrize(
    "stream", [ClosedPipe, lambda: io.TextIOWrapper(io.BytesIO(), "ascii")], ids=["closed", "ascii"]
)
def test_a_print_that_fails_is_no_failure(declare, monkeypatch, stream):
    study = declare(threshold_rules=[Says()])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream())
        results = study.run()
    assert (results["status"] == 0).all()


def test_every_warning_of_a_replication_is_kept(declare):
    class Wobbly:
        def fit(self, frame, *, rng=None):
            for text in ("long " * 200, "again", "again", "did not converge"):
                warnings.warn(text, stacklevel=1)
            return km.GLM(engine="newton").fit(frame)

    rules = {"one": Says("flat"), "many": Says(*"abcdef")}
    study = declare(estimators=[Wobbly()], threshold_rules=rules, n=[256], seeds=1)
    one, many = km.failures(study.run())["message"]
    assert one.startswith("UserWarning: long long")
    assert one.endswith("UserWarning: again | UserWarning: did not converge | RuntimeWarning: flat")
    assert many.endswith("RuntimeWarning: b | and 4 more")
