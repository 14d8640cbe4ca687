"""The keys and values of release 3f31d5f. A failure here would orphan or change users' stores."""

import runpy
import shutil
from pathlib import Path

import pytest
import xarray as xr

import karmic_sim as km

HERE = Path(__file__).parent
NAMES = ["metrics", "families", "estimators", "empirical", "own"]


@pytest.fixture(scope="module")
def studies():
    return {
        study.name: study for study in runpy.run_path(HERE / "declarations.py")["suite"].studies
    }


@pytest.fixture(scope="module")
def stored():
    return km.load(HERE / "store")


@pytest.mark.parametrize("name", NAMES)
def test_the_store_opens_whole_and_resumes_without_computing(studies, stored, name, tmp_path):
    assert (stored[name]["status"] < 2).all()
    copy = shutil.copytree(HERE / "store" / "studies" / name, tmp_path / "store")
    resumed = studies[name].run(store=copy)
    assert resumed.provenance == stored[name].provenance
    assert resumed["excess"].equals(stored[name]["excess"])


@pytest.mark.parametrize("name", NAMES)
def test_a_fresh_run_gives_the_stored_values_and_facts(studies, stored, name):
    released, fresh = stored[name], studies[name].run()
    if name == "families":
        # A smoother has flat spots, where the processor's rounding decides a tie. The release's
        # own KS distance moves by a point or two of the integration between machines.
        smoother = {"estimator": "nadaraya_watson"}
        gap = abs(fresh["ks"] - released["ks"]).sel(smoother)
        assert gap.max() < 3 / 1024 and (gap > 1e-10).sum() <= 2
        fresh["ks"].loc[smoother] = released["ks"].sel(smoother)
    for variable in released.data_vars:
        xr.testing.assert_allclose(fresh[variable], released[variable], rtol=1e-7, atol=1e-10)
