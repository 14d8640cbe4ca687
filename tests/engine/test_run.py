import ctypes
import json
import os
import re
import signal
import sys
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from karmic_sim.base.errors import OneClassError, RunError, SpecificationError
from karmic_sim.results.failures import failures
from karmic_sim.store.loading import load, store_status


def broken(n, seed, step):
    if step:
        raise ValueError("no good")


def test_every_value_lands_in_its_place(toy):
    results = toy.run(*toy.study(n=(3, 1, 2), seeds=500))
    assert toy.is_complete(results)
    (provenance,) = json.loads(results.provenance)
    assert provenance["versions"]["numpy"] == np.__version__


def test_linear_algebra_has_one_thread_only_during_a_run(toy):
    def threads(*_):
        return max(pool["num_threads"] for pool in threadpool_info())

    with threadpool_limits(2):
        results = toy.run(*toy.study(seeds=1, hook=threads))
        assert threads() == 2
    assert (results.excess == toy.expected(results) + 1).all()


def test_a_study_in_which_everything_fails_stops_early_with_the_traceback(toy, tmp_path):
    with pytest.raises(RunError, match=r"(?s)n=1, cell 0, seed 0.*Traceback.*no good") as error:
        toy.run(*toy.study(seeds=100_000, hook=broken, pause=0.01), store=tmp_path)
    assert int(re.search(r"\((\d+) tried", str(error.value))[1]) < 200
    assert toy.is_complete(toy.run(*toy.study(), store=tmp_path))


@pytest.mark.parametrize(
    "fails, error",
    [
        (lambda n, seed, step: step == 1, ValueError),
        (lambda n, seed, step: n == 1, ValueError),
        (lambda n, seed, step: seed < 5, ValueError),
        (lambda n, seed, step: True, OneClassError),
    ],
)
def test_partial_failure_and_a_single_class_do_not_stop_a_study(toy, fails, error):
    def hook(n, seed, step):
        if step and fails(n, seed, step):
            raise error("no good")

    results = toy.run(*toy.study(seeds=50, hook=hook))
    failing = [[[fails(n, seed, step) for seed in range(50)] for step in (1, 2)] for n in (1, 2)]
    assert ((results.status > 2) == np.array(failing)).all()
    assert (results.status != 2).all()


def test_a_broken_estimator_added_to_stored_results_is_data(toy, tmp_path):
    toy.run(*toy.study({"a": 100}, seeds=30), store=tmp_path)
    results = toy.run(*toy.study(seeds=30, hook=broken), store=tmp_path)
    assert results.status.max(["n", "seed"]).values.tolist() == [0, 5]


def test_retry_recomputes_errors_but_not_a_single_class(toy, tmp_path):
    def hook(n, seed, step):
        if step == 2 and seed in (3, 4):
            raise (ValueError if seed == 3 else OneClassError)("no good")

    toy.run(*toy.study(hook=hook), store=tmp_path)
    counter = toy.Counter()
    assert len(failures(toy.run(*toy.study(hook=counter), store=tmp_path))) == 4
    assert not counter.calls
    results = toy.run(*toy.study(hook=counter), store=tmp_path, retry=True)
    assert sorted(counter.calls) == [(1, 3, 2), (2, 3, 2)]
    assert set(failures(results).outcome) == {"one class"}
    assert load(tmp_path).equals(results)


def test_crashes_and_hangs_are_pinned_on_their_step_and_seed(toy):
    def hook(n, seed, step):
        print("A print must not corrupt the channel.")
        if (seed, step) == (2, 1):
            os._exit(3)
        if (seed, step) == (4, 0):
            os.kill(os.getpid(), signal.SIGKILL)
        if (seed, step) == (5, 2):
            sys.exit(4)
        if (seed, step) == (7, 2):
            ctypes.PyDLL(None).sleep(1000)

    results = toy.run(*toy.study(n=[1], hook=hook), time_limit=1)
    rows = failures(results)[["estimator", "seed", "outcome", "message"]].values.tolist()
    killed = "the process was killed by SIGKILL, perhaps for lack of memory"
    assert rows == [
        ["a", 2, "killed", "the process exited with code 3"],
        ["a", 4, "killed", killed],
        ["b", 4, "killed", killed],
        ["b", 5, "killed", "the process exited with code 4"],
        ["b", 7, "timed out", "a step took longer than the time limit of 1 s"],
    ]
    assert (results.excess == toy.expected(results)).sum() == 15


def test_a_kill_that_does_not_recur_is_not_recorded(toy, tmp_path):
    def hook(n, seed, step):
        if seed == 5 and not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    assert toy.is_complete(toy.run(*toy.study(hook=hook), time_limit=60))
    assert (tmp_path / "once").exists()


def test_the_time_limit_is_for_a_step_and_not_a_replication(toy):
    study = toy.study({"a": 1, "b": 2, "c": 3}, n=[1], seeds=1, hook=lambda *_: time.sleep(0.4))
    assert toy.is_complete(toy.run(*study, time_limit=1.2))


def test_a_study_that_cannot_be_loaded_says_why(toy):
    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_library_that_is_absent",)

    with pytest.raises(RunError, match="No module named 'a_library_that_is_absent'"):
        toy.run(*toy.study(hook=Unloadable()), time_limit=60)


def test_an_interrupt_keeps_what_was_computed(toy, tmp_path):
    def hook(n, seed, step):
        if (n, seed) == (2, 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        toy.run(*toy.study(hook=hook), store=tmp_path)
    status = store_status(tmp_path)
    assert status.done >= 22 and status.missing and not status.running
    assert toy.is_complete(toy.run(*toy.study(), store=tmp_path))


def test_progress_is_a_few_lines_in_a_log_and_a_bar_on_a_terminal(toy, capsys, monkeypatch):
    toy.run(*toy.study())
    assert not capsys.readouterr().err
    toy.run(*toy.study(), progress=True)
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "toy: 40 results to compute, 0 already stored"
    assert lines[-1].startswith("toy: 40/40")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    toy.run(*toy.study(seeds=3, pause=0.12))
    assert re.search(r"00:\d\d left.*100%", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"workers": -1}, "workers must be at least 0"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one of workers and scheduler"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
        ({"time_limit": 0}, "time_limit"),
        ({"wait": -1}, "wait"),
    ],
)
def test_bad_options_are_refused(toy, options, message):
    with pytest.raises(SpecificationError, match=message):
        toy.run(*toy.study(), **options)
