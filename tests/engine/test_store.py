import json
import resource
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim.base.errors import StoreError
from karmic_sim.base.files import NumberedFiles
from karmic_sim.engine import run
from karmic_sim.results.failures import failures
from karmic_sim.results.netcdf import to_bytes
from karmic_sim.store import folder as store
from karmic_sim.store.folder import write_suite_index
from karmic_sim.store.loading import (
    StoreStatus,
    load,
    store_status,
)
from karmic_sim.store.provenance import with_provenance


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def many_shards(monkeypatch):
    """A shard for each replication."""
    monkeypatch.setattr(run, "SAVE_SECONDS", 0)
    monkeypatch.setattr("karmic_sim.engine.schedule.MOST_RESULTS", 1)


def test_only_what_is_missing_is_computed(toy, tmp_path):
    toy.run(*toy.study({"a": 100}, n=[1], seeds=2), store=tmp_path)
    counter = toy.Counter()
    jobs, layout = toy.study({"a longer label": 300, "renamed": 100}, seeds=3, hook=counter)
    results = toy.run(jobs, layout, store=tmp_path)
    everything = {(n, seed, step) for n in (1, 2) for seed in range(3) for step in (1, 2)}
    assert sorted(counter.calls) == sorted(everything - {(1, 0, 2), (1, 1, 2)})
    assert toy.is_complete(results)
    assert load(tmp_path).identical(results)


def test_asking_for_less_deletes_nothing_and_starts_no_cluster(toy, tmp_path):
    nowhere = {"store": tmp_path, "scheduler_file": tmp_path / "absent", "wait": 0.1}
    toy.run(*toy.study(), store=tmp_path)
    toy.run(*toy.study({"b": 200}, n=[2], seeds=3), **nowhere)
    assert dict(load(tmp_path).sizes) == {"n": 1, "estimator": 1, "seed": 3}
    assert toy.is_complete(toy.run(*toy.study(), **nowhere))
    assert load(tmp_path).sizes["seed"] == 10
    assert len(list(tmp_path.glob("declarations/*"))) == 2


def test_provenance_lists_only_the_runs_that_were_used(toy, tmp_path, monkeypatch):
    for commit, estimators in {"one": {"a": 1}, "two": {"b": 2}, "three": {"a": 1, "c": 3}}.items():
        monkeypatch.setattr(
            "karmic_sim.store.provenance._git_state", lambda commit=commit: {"git_commit": commit}
        )
        results = toy.run(*toy.study(estimators), store=tmp_path)
    assert [part["git_commit"] for part in json.loads(results.provenance)] == ["one", "three"]


def test_a_run_whose_workers_joined_in_turn_has_one_entry():
    run, one, two = {"time": "noon"}, {"numpy": "1"}, {"numpy": "2"}
    stages = [run | {"worker_versions": [one, two]}, run, run | {"worker_versions": [one]}]
    for order in (stages, stages[::-1]):
        results = with_provenance(xr.Dataset(), map(json.dumps, order))
        assert json.loads(results.provenance) == stages[:1]


def test_reading_writes_nothing(toy, tmp_path):
    toy.run(*toy.study(seeds=4), store=tmp_path / "store")
    before = contents(tmp_path)
    assert toy.is_complete(load(tmp_path))
    assert store_status(tmp_path) == StoreStatus(16, 0, 0, False, None)
    assert contents(tmp_path) == before


def test_shards_are_compacted_while_a_reader_misses_nothing(toy, tmp_path, many_shards):
    toy.run(*toy.study(seeds=1), store=tmp_path)
    jobs, layout = toy.study(seeds=200)
    writer = threading.Thread(target=toy.run, args=(jobs, layout), kwargs={"store": tmp_path})
    writer.start()
    done, files = [], []
    while writer.is_alive():
        done.append(store_status(tmp_path).done)
        files.append(len(list(tmp_path.glob("shards/*.npz"))))
    assert done == sorted(done) and len(set(done)) > 10
    assert max(files) < 40
    assert len(list(tmp_path.glob("shards/*"))) == 1
    assert toy.is_complete(load(tmp_path))


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-1], lambda x: x[:900] + bytes([x[900] ^ 1]) + x[901:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_shard_is_named_and_recomputed(toy, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(store, "SHARD_BYTES", 0)
    toy.run(*toy.study(seeds=4), store=tmp_path)
    toy.run(*toy.study(seeds=5), store=tmp_path)
    shard = max(tmp_path.glob("shards/*"))
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.warns(UserWarning, match=shard.name):
        assert (load(tmp_path).status == 2).sum() == 4
    counter = toy.Counter()
    with pytest.warns(UserWarning, match=shard.name):
        assert toy.is_complete(toy.run(*toy.study(seeds=5, hook=counter), store=tmp_path))
    assert {seed for _, seed, _ in counter.calls} == {4}
    assert (tmp_path / "damaged" / shard.name).exists()


def test_a_damaged_declaration_is_restored_by_a_run(toy, tmp_path):
    toy.run(*toy.study(), store=tmp_path)
    next(tmp_path.glob("declarations/*")).write_bytes(b"x")
    with pytest.raises(StoreError, match="damaged"):
        load(tmp_path)
    toy.run(*toy.study(), store=tmp_path)
    assert toy.is_complete(load(tmp_path, everything=True))


def test_a_failed_write_leaves_a_store_that_resumes(toy, tmp_path):
    toy.run(*toy.study(), store=tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))

    try:
        with pytest.raises(StoreError, match=r"cannot write .*shards.*intact"):
            toy.run(*toy.study(seeds=10_000, hook=fill_the_disk), store=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.rglob(".unfinished*"))
    assert store_status(tmp_path).done >= 40
    assert toy.is_complete(toy.run(*toy.study(seeds=10_000), store=tmp_path))


def test_a_compaction_cut_off_before_it_deleted_changes_nothing(toy, tmp_path):
    results = toy.run(*toy.study(), store=tmp_path)
    shards = NumberedFiles(tmp_path / "shards", ".npz")
    shards.append(shards.paths()[0].read_bytes())
    assert load(tmp_path).identical(results)


def test_a_second_run_is_refused_but_readers_are_not(toy, tmp_path, many_shards):
    seen = []

    def hook(n, seed, step):
        if (n, seed, step) == (2, 5, 0):
            with pytest.raises(StoreError, match="another run is using"):
                toy.run(*toy.study(), store=tmp_path)
            seen.extend([store_status(tmp_path), load(tmp_path)])

    toy.run(*toy.study(hook=hook, pause=0.01), store=tmp_path)
    status, results = seen
    assert status.running and status.seconds_left > 0
    assert (status.done, status.missing) == (30, 10) and (results.status == 0).sum() == 30


@pytest.mark.parametrize(
    "name, text, message",
    [
        (store.MARKER, '{"format": 2}', "has format 2.*Upgrade"),
        (store.MARKER, "{", "damaged"),
        ("thesis.tex", "", "not empty and is not a store|no stored results"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused_and_untouched(toy, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    for attempt in (lambda path: toy.run(*toy.study(), store=path), load, store_status):
        with pytest.raises(StoreError, match=message):
            attempt(tmp_path)
    with pytest.raises(StoreError):
        toy.run(*toy.study(), store=tmp_path / name)
    assert contents(tmp_path) == before


def test_a_suite_loads_as_a_dict_in_its_order(toy, tmp_path):
    write_suite_index(tmp_path / "store", {"z/α": "z", "a": "a", "not begun": "b"})
    toy.run(*toy.study(seeds=2), store=tmp_path / "store" / "a")
    toy.run(*toy.study(seeds=3), store=tmp_path / "store" / "z")
    assert [(name, part.sizes["seed"]) for name, part in load(tmp_path).items()] == [
        ("z/α", 3),
        ("a", 2),
    ]
    assert store_status(tmp_path).done == 20


def test_labels_survive_netcdf_whole(tmp_path):
    def labelled(label):
        return xr.Dataset({"x": ("estimator", [1.0])}, {"estimator": [label]})

    labelled("a").to_netcdf(tmp_path / "a.nc", encoding={"estimator": {"dtype": "S1"}})
    label = "Größe α, <b>and longer</b>"
    joined = xr.concat([xr.load_dataset(tmp_path / "a.nc"), labelled(label)], "estimator")
    (tmp_path / "b.nc").write_bytes(to_bytes(joined))
    assert xr.load_dataset(tmp_path / "b.nc").estimator.values.tolist() == ["a", label]


def test_a_shard_can_be_read_with_numpy_alone(toy, tmp_path):
    toy.run(*toy.study(), store=tmp_path)
    with np.load(next(tmp_path.glob("shards/*"))) as shard:
        keys = np.array(json.loads(shard["tables"].tobytes())["keys"])[shard["cell"]]
        wanted = (keys == toy.key(200, 2, 0.5, 0)) & (shard["seed"] == 7)
        assert shard["values"][wanted, 0].tolist() == [toy.value(200, 2, 7)]


def test_a_store_written_in_format_1_stays_readable():
    """The folder was written by version 0.1.0, which printed these values. Never regenerate it."""
    folder = Path(__file__).with_name("format_1")
    results = load(folder)
    cell = results.sel(estimator="Größe α", n=256, seed=1)
    assert (cell.excess.item(), cell.l1.item()) == (0.017777255547483106, 0.04438413212398991)
    assert failures(results).message.str.startswith("the classes are separated").sum() == 4
    assert json.loads(results.provenance)[0]["versions"]["karmic_sim"] == "0.1.0"
    earlier = load(folder, everything=True).sel(distribution="gaussian (earlier 1)", n=256)
    assert earlier.status.values.ravel().tolist() == [0, 0, 2, 2]


def test_a_store_written_in_format_1_computes_only_its_separated_results(tmp_path):
    """So the keys of built-in cells stay as they are, until one's `revision` is raised."""
    store = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "store")
    study = km.Study(
        name="format_1",
        distributions=[km.Gaussian(separation=2, prior=0.3, dim=2)],
        estimators={"Größe α": km.GLM()},
        metrics=["f1"],
        n=[16, 256],
        seeds=4,
        measures=["l1"],
        split=0.5,
        threshold_rules=["bisection"],
    )
    stored = load(store)
    assert store_status(store).missing == 2 * (stored.status == 4).sum() == 8
    resumed = study.run(store=store)
    assert ((resumed.status == -1) == (stored.status == 4)).all()
    assert resumed.excess.where(stored.status < 2).equals(stored.excess)
    assert json.loads(resumed.provenance)[:-1] == json.loads(stored.provenance)


@pytest.mark.parametrize("as_suite", [False, True], ids=["study", "suite"])
def test_a_report_with_no_store_loads(declare, tmp_path, as_suite):
    study = declare(name="z/α", n=[64], seeds=2)
    subject = km.Suite("both", [study, study.replace(name="a")]) if as_suite else study
    results = subject.run()
    subject.report(results, tmp_path)
    loaded = load(tmp_path)
    if as_suite:
        assert list(loaded) == ["z/α", "a"]
        loaded, results = loaded["z/α"], results["z/α"]
    assert loaded.identical(results)
    with pytest.raises(StoreError, match="has no store"):
        load(tmp_path, everything=True)
