"""The keys and values of each release. A failure here would orphan or change users' stores."""

import json
import runpy
import shutil
from functools import cache, partial
from pathlib import Path
from unittest import mock

import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim import TwoStep
from karmic_sim.engine.ledger import Ledger
from karmic_sim.sklearn import TwoStepClassifier

HERE = Path(__file__).parent
RELEASES = {
    "3f31d5f": ["metrics", "families", "estimators", "empirical", "own"],
    "f89f1d8": ["methods", "laws", "sized", "standard", "precise", "separated", "edition"],
}
each_study = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release, names in RELEASES.items() for name in names]
)


def tuner_as_released(kind, *given, **options):
    """With the changelog's step for a tuner that names no folds."""
    paper = {} if "cv" in options else {"cv": None, "threshold_rule": "bisection"}
    return kind(*given, **paper | options)


@cache
def studies(release):
    classifier = partial(tuner_as_released, TwoStepClassifier, random_state=None)
    with (
        mock.patch("karmic_sim.TwoStep", partial(tuner_as_released, TwoStep)),
        mock.patch("karmic_sim.sklearn.TwoStepClassifier", classifier),
    ):
        suite = runpy.run_path(HERE / release / "declarations.py")["suite"]
    return {study.name: study for study in suite.studies}


@cache
def stored(release):
    return km.load(HERE / release / "store")


def corrected(released):
    """The results that were stored without a value, for separation or for too many folds."""
    texts = json.loads(released["message"].attrs["texts"])
    of_folds = [code for code, text in enumerate(texts) if text.startswith("cv=")]
    return (released["status"] == 4) | released["message"].isin(of_folds)


@each_study
def test_the_store_opens_whole_and_computes_only_the_corrected_results(
    release, name, tmp_path, monkeypatch
):
    released = stored(release)[name]
    assert (released["status"] != 2).all()
    copy = shutil.copytree(HERE / release / "store" / "studies" / name, tmp_path / "store")
    computed, record = [], Ledger.record
    monkeypatch.setattr(
        Ledger, "record", lambda *given: computed.append(given[1].size) or record(*given)
    )
    resumed, outdated = studies(release)[name].run(store=copy), corrected(released)
    assert sum(computed) == outdated.sum() and bool(computed) == (name == "separated")
    assert resumed["excess"].where(~outdated).equals(released["excess"])
    assert ((resumed["status"] == -1) >= (released["status"] == 4)).all()
    assert (resumed["excess"].notnull() >= (released["status"] == 4)).all()
    computed.clear()
    assert studies(release)[name].run(store=copy).equals(resumed) and not computed


@each_study
def test_a_fresh_run_gives_the_stored_values_and_facts(release, name):
    released, fresh = stored(release)[name], studies(release)[name].run()
    if name == "families":
        # A smoother has flat spots, where the processor's rounding decides a tie. The release's
        # own KS distance moves by a point or two of the integration between machines.
        smoother = {"estimator": "nadaraya_watson"}
        gap = abs(fresh["ks"] - released["ks"]).sel(smoother)
        assert gap.max() < 3 / 1024 and (gap > 1e-10).sum() <= 2
        fresh["ks"].loc[smoother] = released["ks"].sel(smoother)
    if name == "separated":
        assert km.failures(fresh).query("status > 1").empty
        released, fresh = (
            it[["excess", "utility", "threshold", "status"]].where(~corrected(released))
            for it in (released, fresh)
        )
    for variable in released.data_vars:
        xr.testing.assert_allclose(fresh[variable], released[variable], rtol=1e-7, atol=1e-10)
