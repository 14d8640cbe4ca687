"""One store copied over another."""

import os
import shutil
import warnings

import pytest

import karmic_sim as km
from karmic_sim.base.errors import OneClassError, SeparationError
from karmic_sim.store.loading import load, store_status

pytestmark = pytest.mark.filterwarnings("error:.*holds different values")


def merge(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True)


def test_the_halves_of_a_study_make_the_whole(toy, tmp_path):
    toy.run(*toy.study(n=[1]), store=tmp_path / "a")
    toy.run(*toy.study(n=[2]), store=tmp_path / "b")
    merge(tmp_path / "b", tmp_path / "a")
    counter = toy.Counter()
    assert toy.is_complete(toy.run(*toy.study(hook=counter), store=tmp_path / "a"))
    assert not counter.calls


@pytest.mark.parametrize("later", ["values", "errors"])
def test_an_error_never_hides_a_value(toy, tmp_path, later):
    def fail(n, seed, step):
        if step == 2:
            raise MemoryError

    toy.run(*toy.study(n=[9]), store=tmp_path / later)
    toy.run(*toy.study(), store=tmp_path / "values")
    toy.run(*toy.study(hook=fail), store=tmp_path / "errors")
    merge(tmp_path / "errors", store := tmp_path / "values")
    assert toy.is_complete(load(store))
    assert toy.is_complete(toy.run(*toy.study(seeds=11), store=store))
    assert len(list(store.glob("shards/*"))) == 1, "the shards were compacted"
    assert toy.is_complete(load(store))


@pytest.mark.parametrize("later", ["old", "new"])
@pytest.mark.parametrize("now_fails", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        SeparationError("the classes are separated"),
        OneClassError("cv=5 needs a row of each class in each fold, and there are 3 positive"),
    ],
)
def test_an_outdated_failure_is_computed_once_more(toy, tmp_path, error, now_fails, later):
    def failing(with_error):
        def hook(n, seed, step):
            if with_error and (seed, step) == (3, 2):
                raise with_error

        return toy.study(hook=hook)

    old, new = tmp_path / "old", tmp_path / "new"
    toy.run(*failing(error), store=old)
    assert len(km.failures(load(old))) == store_status(old).missing == 2
    merge(old, new)
    expected = toy.run(*failing(MemoryError if now_fails else None), store=new)["status"]
    assert sorted(set(expected.values.ravel())) == ([0, 5] if now_fails else [0])
    if later == "old":
        for seeds in (1, 2, 3):
            toy.run(*toy.study(n=[9], seeds=seeds), store=old)
    merge(old, new)
    for seeds in (10, 11, 11):  # The second run compacts the shards.
        counter = toy.Counter()
        results = toy.run(*toy.study(hook=counter, seeds=seeds), store=new)
        assert all(seed == 10 for _, seed, _ in counter.calls)
        assert results["status"].isel(seed=slice(10)).equals(expected)


@pytest.mark.parametrize("difference", [1e-9, 1.0])
def test_values_that_differ_by_more_than_rounding_get_a_warning(toy, tmp_path, difference):
    toy.run(*toy.study(), store=tmp_path / "a")
    toy.run(*toy.study(seeds=3, hook=lambda *_: difference), store=tmp_path / "b")
    merge(tmp_path / "b", tmp_path / "a")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load(tmp_path / "a", everything=True)
    assert ["in 12 cases" in str(one.message) for one in caught] == [True] * (difference == 1)


class Level:
    def __init__(self, name):
        self.name = name

    def choose(self, sample, metric):
        return float(os.environ[self.name])


@pytest.fixture
def run_at(declare, tmp_path, monkeypatch):
    def run(store, name, level, n=(256,), **options):
        monkeypatch.setenv(name, str(level))
        study = declare(threshold_rules=[Level(name)], n=n)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*reads the same")
            return study.run(store=tmp_path / store, **options)

    return run


def test_the_editions_of_both_stores_survive(run_at, tmp_path):
    for level in (0.1, 0.2):
        run_at("a", "ONE", level)
        run_at("b", "OTHER", level)
    merge(tmp_path / "b", tmp_path / "a")
    for name in ("ONE", "OTHER"):
        assert (run_at("a", name, 0.2, recheck=False)["threshold"] == 0.2).all()


def test_one_edition_that_meant_two_things_is_not_reused(run_at, tmp_path):
    for store, n, level in (("a", [256], 0.2), ("b", [512], 0.3)):
        run_at(store, "ONE", 0.1, n)
        run_at(store, "ONE", level, n)
    merge(tmp_path / "b", tmp_path / "a")
    assert (run_at("a", "ONE", 0.3, [256, 512])["threshold"] == 0.3).all()
    assert (km.load(tmp_path / "a")["threshold"] == 0.3).all()
