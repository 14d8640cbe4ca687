"""The keys and values of each release. A failure here would orphan or change users' stores."""

import runpy
import shutil
from functools import cache, partial
from pathlib import Path
from unittest import mock

import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim import TwoStep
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


@each_study
def test_the_store_opens_whole_and_resumes_without_computing(release, name, tmp_path):
    released = stored(release)[name]
    assert (released["status"] != 2).all()
    copy = shutil.copytree(HERE / release / "store" / "studies" / name, tmp_path / "store")
    resumed = studies(release)[name].run(store=copy)
    assert resumed.provenance == released.provenance
    assert resumed["excess"].equals(released["excess"])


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
    for variable in released.data_vars:
        xr.testing.assert_allclose(fresh[variable], released[variable], rtol=1e-7, atol=1e-10)
