import errno
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim.base.errors import StoreError
from karmic_sim.results.layout import OUTSIDE
from karmic_sim.store.loading import load, store_status


def stored_values(*results):
    rows = (
        np.stack([part[name].values.ravel() for name in ("excess", "utility", "threshold")], 1)
        for part in results
    )
    return {tuple(row) for block in rows for row in block if not np.isnan(row[0])}


def test_all_declarations_are_joined_and_an_edited_label_is_told_apart(toy, tmp_path):
    runs = [
        toy.run(*toy.study({"a": 100, "b": 200}, n=[4, 1], seeds=5), store=tmp_path),
        toy.run(*toy.study({"a": 300}, n=[2], seeds=2), store=tmp_path),
        toy.run(*toy.study({"b": 200, "a": 400}, n=[1], seeds=3), store=tmp_path),
    ]
    joined = load(tmp_path, everything=True)
    assert dict(zip(joined.estimator.values, joined.meaning.values, strict=True)) == {
        "b": 200,
        "a": 400,
        "a (earlier 1)": 300,
        "a (earlier 2)": 100,
    }
    assert joined.n.values.tolist() == [1, 2, 4]
    assert ((joined.excess == toy.expected(joined)) == (joined.status == 0)).all()
    assert stored_values(joined) == stored_values(*runs)


def test_a_split_and_a_root_seed_that_differed_become_dimensions(toy, tmp_path):
    settings = [(0.5, 0), (0.8, 0), (0.5, 7)]
    for split, root_seed in settings:
        toy.run(*toy.study(split=split, root_seed=root_seed), store=tmp_path)
    joined = load(tmp_path, everything=True)
    assert not {"split", "root_seed"} & set(joined.attrs)
    for split, root_seed in settings:
        part = joined.sel(split=split, root_seed=root_seed)
        assert (part.utility == split).all() and (part.threshold == root_seed).all()
    assert (joined.status.sel(split=0.8, root_seed=7) == 2).all()


def test_each_split_keeps_its_own_number_of_fitting_rows(declare, tmp_path):
    for split in (0.5, 0.8):
        declare(split=split, n=100, seeds=1).run(store=tmp_path)
    rows = load(tmp_path, everything=True)["n_train"].sel(n=100)
    assert rows.to_series().to_dict() == {0.5: 50, 0.8: 80}


def varied(toy, name, settings):
    """Two estimators, crossed with a parameter that has the given labels."""
    parts = [toy.study({"a": 500 + k, "b": 600 + k}) for k in range(len(settings))]
    layout = toy.study()[1].drop_vars("cell_key")
    jobs = [job for jobs, _ in parts for job in jobs]
    shift = xr.DataArray(4 * np.arange(len(settings), dtype=np.int32), {name: settings})
    for variable in ("excess", "utility", "threshold"):
        layout[variable] = (layout[variable] + shift).assign_attrs(layout[variable].attrs)
    return jobs, layout.assign(cell_key=("cell", [key for job in jobs for key in job.keys]))


def test_a_parameter_that_only_some_declarations_varied_keeps_a_place_for_the_rest(toy, tmp_path):
    runs = [
        toy.run(*toy.study(), store=tmp_path),
        toy.run(*varied(toy, "prior", [0.3, 0.1]), store=tmp_path),
        toy.run(*varied(toy, "link", ["logit", "probit", "cloglog"]), store=tmp_path),
    ]
    joined = load(tmp_path, everything=True)
    np.testing.assert_array_equal(joined.prior, [0.1, 0.3, np.nan])
    assert toy.is_complete(joined.sel(link="as declared", prior=np.nan))
    assert (joined.excess.sel(link="as declared", prior=0.1) == runs[1].excess.sel(prior=0.1)).all()
    assert stored_values(joined) == stored_values(*runs)


def test_an_edited_measure_keeps_its_earlier_values(toy, tmp_path):
    for meaning in (700, 800):
        jobs, layout = toy.study({"a": 100, "measure": meaning})
        measure = layout.excess.isel(estimator=[1]).values
        layout = layout.isel(estimator=[0]).assign(l1=(layout.excess.dims, measure, {"column": 0}))
        toy.run(jobs, layout, store=tmp_path)
    joined = load(tmp_path, everything=True)
    assert (joined.l1 - joined.excess == 700).all()
    assert (joined.l1_earlier_1 - joined.excess == 600).all()


def test_a_join_that_would_be_all_but_empty_is_refused_and_each_part_still_loads(toy, tmp_path):
    runs = [
        toy.run(*toy.study({"a": k}, n=[k], seeds=20, split=k / 20, root_seed=k), store=tmp_path)
        for k in range(1, 17)
    ]
    with pytest.raises(StoreError, match=r"320 results would lie among 1,310,720.*earlier=0 to 15"):
        load(tmp_path, everything=True)
    assert load(tmp_path, earlier=15).identical(runs[0])
    with pytest.raises(StoreError, match="at most 15"):
        load(tmp_path, earlier=16)


def test_a_point_outside_the_design_stays_so_unless_some_declaration_has_it(toy, tmp_path):
    def without(estimator, **arguments):
        jobs, layout = toy.study(**arguments)
        for name in ("excess", "utility", "threshold"):
            layout[name].loc[{"estimator": estimator}] = OUTSIDE
        toy.run(jobs, layout, store=tmp_path)

    without("a", n=[1, 2])
    without("b", n=[2, 3])
    joined = load(tmp_path, everything=True)
    assert joined.status.isel(seed=0).values.tolist() == [[8, 0], [0, 0], [0, 8]]
    assert (joined.excess.notnull() == (joined.status == 0)).all()


def test_a_varied_list_that_gains_a_none_keeps_each_label_once(declare, tmp_path):
    ridge = km.GLM(penalty="ridge")
    runs = [
        declare(estimators=ridge, vary={"strength": values}, n=100, seeds=1).run(store=tmp_path)
        for values in ([0.5, 1], [1, None])
    ]
    joined = load(tmp_path, everything=True)
    assert joined["strength"].values.tolist() == ["1", "None", "0.5"]
    assert joined["excess"].sel(strength="0.5").item() == runs[0]["excess"].sel(strength=0.5).item()
    assert stored_values(joined) == stored_values(*runs)


def test_a_suites_history_has_its_unchanged_and_its_former_studies(declare, tmp_path):
    a, b, c = (declare(name=name, n=100, seeds=2) for name in "abc")
    first = km.Suite("s", [a, b, c]).run(store=tmp_path)
    km.Suite("s", [a.replace(seeds=3), b]).run(store=tmp_path)
    earlier = load(tmp_path, earlier=1)
    assert all(earlier[name].equals(first[name]) for name in "ab")
    assert list(load(tmp_path)) == ["a", "b"]
    assert load(tmp_path, everything=True)["c"].equals(first["c"])
    with pytest.raises(StoreError, match="at most 1"):
        load(tmp_path, earlier=2)


@pytest.mark.parametrize("read", [load, store_status])
def test_a_folder_that_may_not_be_read_is_named(read, tmp_path, monkeypatch):
    def refuse(path, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    # The tests may run as root, who can read any folder.
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Permission denied"):
        patch.setattr(Path, "stat", refuse)
        patch.setattr(Path, "read_bytes", refuse)
        read(tmp_path)
