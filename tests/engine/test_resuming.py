"""A real study, disturbed in every way, ends with the bits of an undisturbed run."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import karmic_sim as km
from karmic_sim.cli import study_files
from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.options import RunOptions
from karmic_sim.store.loading import store_status

STUDY = """
import functools, os, time
import karmic_sim as km
from resuming_helper import doubled

@functools.cache
def offset():
    return 0.25

def paced(replication):
    if os.path.exists({slow!r}):
        time.sleep(0.1)
    return doubled(replication.data["x1"].iloc[0]) + offset()

study = km.Study(
    name="resuming",
    distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=2)],
    estimators=[km.GLM("y ~ ."), km.GLM("y ~ x1", link="probit")],
    metrics={{"own": lambda tp, fp, fn, tn: tp + tn / 2}},
    measures=[paced],
    n=[16, 512],
    seeds=200,
)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "study.py").write_text(STUDY.format(slow=str(folder / "slow")))
    (folder / "resuming_helper.py").write_text("def doubled(x):\n    return 2 * x\n")
    return folder


@pytest.fixture(scope="module")
def study(home):
    yield study_files.load(home / "study.py")
    sys.path.remove(str(home.resolve()))


@pytest.fixture(scope="module")
def undisturbed(study):
    results = study.run(workers=0)
    assert {-1, 0} <= set(np.unique(results.status))
    return results


@pytest.fixture
def drive(home, undisturbed, processes, tmp_path):
    """Start the command line on the study, slowed down so that it cannot finish."""

    def start(*place, **options):
        (home / "slow").touch()
        program = ("-c", "from karmic_sim.cli import main; main()")
        arguments = ("run", home / "study.py", "--out", tmp_path, *place)
        return processes.python(*program, *arguments, stderr=subprocess.PIPE, **options)

    yield start
    (home / "slow").unlink(missing_ok=True)


@pytest.fixture
def advanced(until, tmp_path):
    """Wait until the driver has stored another shard."""

    def wait(driver):
        before = set(tmp_path.glob("store/shards/*.npz"))
        until(
            lambda: set(tmp_path.glob("store/shards/*.npz")) - before or driver.poll() is not None
        )
        assert driver.poll() is None, driver.stderr.read()

    return wait


@pytest.fixture
def resume(study, home, undisturbed, tmp_path):
    def finish(cluster):
        status = store_status(tmp_path)
        assert status.done + status.failed and status.missing and not status.running
        (home / "slow").unlink()
        with cluster_client(RunOptions(scheduler=cluster.address)) as client:
            assert study.run(client=client, store=tmp_path / "store").equals(undisturbed)
        assert km.load(tmp_path).equals(undisturbed)

    return finish


def test_the_driver_killed_at_random_moments(drive, advanced, resume, shared_cluster):
    for delay in np.random.default_rng(0).uniform(0, 1.5, 3):
        driver = drive("--scheduler-file", shared_cluster.file)
        advanced(driver)
        time.sleep(delay)
        driver.kill()
        driver.wait()
    resume(shared_cluster)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_a_local_cluster_ends_with_its_driver(drive, advanced, resume, shared_cluster, until, how):
    driver = drive("--workers", "1")
    advanced(driver)
    family = psutil.Process(driver.pid).children(recursive=True)
    (os.killpg if how == signal.SIGINT else os.kill)(driver.pid, how)
    # Every process of the family holds this pipe, so it closes only when all have ended.
    said = driver.communicate(timeout=60)[1]
    assert len(family) >= 2
    if how == signal.SIGINT:
        assert driver.returncode == 130 and "Interrupted" in said and "Traceback" not in said, said
    resume(shared_cluster)


def test_a_worker_and_then_the_scheduler_killed(drive, advanced, resume, processes, shared_cluster):
    worker = processes.start_scheduler().start_worker()
    driver = drive("--scheduler", processes.address)
    advanced(driver)
    worker.kill()
    processes.start_worker()
    for _ in range(2):
        advanced(driver)
    processes.scheduler.kill()
    said = driver.communicate(timeout=60)[1]
    assert driver.returncode == 2 and "Traceback" not in said, said
    assert f"scheduler at {processes.address} is lost" in said
    resume(shared_cluster)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_write_that_fails(drive, advanced, resume, shared_cluster):
    driver = drive("--scheduler", shared_cluster.address)
    advanced(driver)
    psutil.Process(driver.pid).rlimit(psutil.RLIMIT_FSIZE, (500, 500))
    said = driver.communicate(timeout=60)[1]
    assert driver.returncode == 2 and "cannot write" in said and "Traceback" not in said, said
    resume(shared_cluster)


def test_seeds_extended_and_estimators_reordered_and_added(
    study, undisturbed, shared_cluster, tmp_path
):
    first, second = zip(undisturbed.estimator.values, study.estimators, strict=True)
    added = ("a label that is longer than the others, with Größe α", km.GLM("y ~ x2"))
    wider = study.replace(estimators=dict([second, added, first]))
    with cluster_client(RunOptions(scheduler=shared_cluster.address)) as client:
        study.replace(seeds=20).run(client=client, store=tmp_path)
        assert study.run(client=client, store=tmp_path).equals(undisturbed)
        wider.run(client=client, store=tmp_path)
    assert km.load(tmp_path).equals(wider.run(workers=0))
    assert km.load(tmp_path, everything=True).excess.equals(km.load(tmp_path).excess)


def test_an_edited_helper_is_recomputed_and_its_old_values_kept(
    study, undisturbed, tmp_path, monkeypatch
):
    short = study.replace(seeds=5)
    old = short.run(store=tmp_path)
    monkeypatch.setattr(sys.modules["_karmic_study_study"], "doubled", lambda x: 2 * x + 1)
    new = short.run(store=tmp_path)
    np.testing.assert_allclose(new.paced, old.paced + 1)
    joined = km.load(tmp_path, everything=True)
    assert joined.paced.equals(new.paced) and joined.paced_earlier_1.equals(old.paced)
