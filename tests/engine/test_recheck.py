"""Changes that reading a user's code cannot see."""

import os
import time
import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial, partialmethod
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression

import karmic_sim as km
from karmic_sim.distributions.law import ClosedForms
from karmic_sim.formulas import formula
from karmic_sim.grid.job import SampleJob
from karmic_sim.store import provenance

pytestmark = pytest.mark.filterwarnings("error:.*(reads the same|differs each time|under NumPy)")
POWER = 1
EDITED = "reads the same as before"


class FromEnvironment:
    def choose(self, sample, metric):
        return float(os.environ["LEVEL"])


class FromFile:
    def choose(self, sample, metric):
        return float(Path("level.txt").read_text())


class FromFormula:
    def fit(self, frame, *, rng=None):
        return smf.logit("y ~ I(x1 ** POWER)", frame).fit(disp=0)


class StretchedLaw:
    def sample(self, n, rng):
        X = rng.random((n, 1))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return X[:, 0] ** float(os.environ["LEVEL"])


@pytest.fixture
def set_level(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def set_to(level):
        monkeypatch.setenv("LEVEL", str(level))
        monkeypatch.setitem(globals(), "POWER", round(10 * level))
        Path("level.txt").write_text(str(level))

    set_to(0.1)
    return set_to


def runs_in(results):
    return results.attrs["provenance"].count('"id"')


@pytest.mark.parametrize(
    "own",
    [
        {"threshold_rules": [FromEnvironment()]},
        {"threshold_rules": [FromFile()]},
        {"estimators": [FromFormula()]},
        {"distributions": [StretchedLaw()]},
        {"measures": {"level": lambda replication: float(os.environ["LEVEL"])}},
    ],
    ids=["environment", "file", "formula", "law", "measure"],
)
def test_a_change_that_the_code_does_not_show_is_an_edit(declare, set_level, own):
    study = declare(**own)
    before = study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match=EDITED):
        after = study.run(store="store")
    assert after.equals(declare(**own).run()) and not after.equals(before)
    assert km.load("store").equals(after)
    assert study.run(store="store").attrs["provenance"] == after.attrs["provenance"]


def test_the_old_results_stay_and_serve_again_when_the_change_is_undone(declare, set_level):
    study = declare(threshold_rules={"own": FromEnvironment()})
    before = study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match="the threshold rule 'own' " + EDITED):
        study.run(store="store")
    thresholds = km.load("store", everything=True)["threshold"]
    assert (thresholds.sel(threshold_rule="own") == 0.3).all()
    assert (thresholds.sel(threshold_rule="own (earlier 1)") == 0.1).all()
    set_level(0.1)
    with pytest.warns(UserWarning, match=EDITED):
        assert study.run(store="store").attrs["provenance"] == before.attrs["provenance"]


def test_only_the_changed_item_is_computed_again(declare, set_level):
    study = declare(threshold_rules={"own": FromEnvironment(), "built in": "bisection"})
    study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match=EDITED):
        after = study.run(store="store")
    assert runs_in(after) == 2


def test_results_of_every_earlier_run_are_checked(declare, set_level):
    study = declare(threshold_rules=[FromEnvironment()], seeds=2)
    study.run(store="store")
    set_level(0.3)
    mixed = study.replace(seeds=4).run(store="store", recheck=False)
    assert mixed["threshold"].sel(n=256).values.ravel().tolist() == [0.1, 0.1, 0.3, 0.3]
    set_level(0.1)
    with pytest.warns(UserWarning, match=EDITED):
        assert (study.replace(seeds=4).run(store="store")["threshold"] == 0.1).all()


def test_a_difference_of_rounding_is_no_edit(declare, set_level):
    study = declare(threshold_rules=[FromEnvironment()])
    before = study.run(store="store")
    set_level(0.1 + 1e-15)
    assert study.run(store="store").equals(before)


@pytest.mark.parametrize("where", [{"workers": 1}, {"time_limit": 60}], ids=str)
def test_the_check_is_made_where_the_run_is(declare, set_level, where):
    class Rule:
        def choose(self, sample, metric):
            return float(os.environ["LEVEL"])

    study = declare(threshold_rules=[Rule()])
    study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match=EDITED):
        assert (study.run(store="store", **where)["threshold"] == 0.3).all()


def test_a_timing_is_reused_with_a_warning(declare, set_level):
    study = declare(measures={"clock": lambda replication: time.time_ns() % 10**9})
    before = study.run(store="store")
    with pytest.warns(UserWarning, match="differs each time"):
        assert study.run(store="store").equals(before)


def test_code_that_now_raises_is_an_edit(declare, set_level):
    study = declare(threshold_rules=["bisection", FromFile()])
    study.run(store="store")
    Path("level.txt").unlink()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        after = study.run(store="store")
    assert any(EDITED in str(warning.message) for warning in caught)
    assert (after["status"].sel(threshold_rule="from_file") == 5).all()


def test_a_formula_that_was_once_read_otherwise_is_computed_again(declare, tmp_path, monkeypatch):
    study, expand = declare(estimators=[km.GLM("y ~ x1 %in% x2")]), formula.expand
    with monkeypatch.context() as earlier:
        earlier.setattr(formula, "expand", lambda _, *names: expand("y ~ x1 * x2", *names))
        misread = study.run(store=tmp_path)
    with pytest.warns(UserWarning, match=EDITED):
        corrected = study.run(store=tmp_path)
    assert corrected.equals(study.run()) and not corrected.equals(misread)


@dataclass(frozen=True)
class SometimesFromFile:
    """Only a large sample, a rare class or the metric MCC sees the file."""

    when: str

    def choose(self, sample, metric):
        cases = {
            "n": sample.size > 1000,
            "law": np.mean(sample.labels) < 0.2,
            "metric": metric.name == "mcc",
        }
        return float(Path("level.txt").read_text()) if cases[self.when] else 0.5


@pytest.mark.parametrize("when", ["n", "law", "metric"])
def test_a_change_that_only_some_cells_see_is_an_edit(declare, set_level, when):
    study = declare(
        distributions={"even": km.Gaussian(prior=0.5), "rare": km.Gaussian(prior=0.1)},
        metrics=["f1", "mcc"],
        threshold_rules=[SometimesFromFile(when)],
        n=[256, 4096],
    )
    study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match=EDITED):
        after = study.run(store="store")
    assert after.equals(study.run()) and set(after["threshold"].values.flat) == {0.3, 0.5}


def test_an_unchanged_item_in_a_changed_cell_keeps_its_other_results(declare, set_level):
    class Plain:
        def fit(self, frame, *, rng=None):
            return km.GLM(engine="newton").fit(frame)

    rules = {"own": FromFile(), "built in": "bisection"}
    study = declare(estimators=[Plain()], threshold_rules=rules)
    before = study.run(store="store")
    set_level(0.3)
    with pytest.warns(UserWarning, match=EDITED):
        study.run(store="store")
    kept = study.replace(threshold_rules=["bisection"]).run(store="store")
    assert kept.provenance == before.provenance


def test_a_check_that_times_out_discards_nothing(declare, set_level):
    class Rule:
        def choose(self, sample, metric):
            while not Path("level.txt").exists():
                time.sleep(0.1)
            return 0.5

    study = declare(threshold_rules=[Rule()], n=[256])
    before = study.run(store="store")
    Path("level.txt").unlink()
    assert study.run(store="store", time_limit=0.5).identical(before)


@pytest.fixture
def old_numpy(monkeypatch):
    """A NumPy under which `change(job.run, seeds, cells)` gives the records."""

    @contextmanager
    def installed(change):
        run = SampleJob.run

        def changed(job, seeds, cells):
            return change(lambda *where: run(job, *where), seeds, cells)

        with monkeypatch.context() as patch:
            patch.setitem(provenance.versions(), "numpy", "1.0")
            patch.setattr(SampleJob, "run", changed)
            yield

    return installed


def other_streams(run, seeds, cells):
    return run([seed + 1000 for seed in seeds], cells)


def other_rounding(run, seeds, cells):
    records = run(seeds, cells)
    records.values *= 1 + 1e-8
    return records


def other_side_of_a_tie(run, seeds, cells):
    records = run(seeds, cells)
    records.values[:, np.array(seeds) == 0] += 0.01
    return records


def test_built_ins_are_computed_again_when_numpy_draws_otherwise(declare, tmp_path, old_numpy):
    study = declare()
    with old_numpy(other_streams):
        before = study.run(store=tmp_path)
    with pytest.warns(UserWarning, match=r"stored under NumPy 1\.0"):
        after = study.run(store=tmp_path)
    assert after.equals(study.run()) and not after.equals(before)
    assert study.run(store=tmp_path).provenance == after.provenance
    kept = km.load(tmp_path, everything=True)["excess"].sel(distribution=["gaussian (earlier 1)"])
    assert (kept.values == before["excess"].values).all()
    with old_numpy(other_streams), pytest.warns(UserWarning, match="stored under NumPy"):
        assert study.run(store=tmp_path).identical(before)


@pytest.mark.parametrize("change", [other_rounding, other_side_of_a_tie])
def test_a_store_from_a_numpy_that_agrees_is_left_as_it_is(declare, tmp_path, old_numpy, change):
    study = declare()
    with old_numpy(change):
        before = study.run(store=tmp_path)
    files = set(tmp_path.rglob("*"))
    assert study.run(store=tmp_path).identical(before) and set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("is_edited", [False, True])
def test_what_a_release_took_from_points_is_kept_unless_the_model_has_changed(
    declare, tmp_path, monkeypatch, is_edited
):
    study = declare(estimators=[LogisticRegression()], measures=["auc", "brier", "l1"])
    with monkeypatch.context() as release:
        release.setitem(provenance.versions(), "karmic_sim", "0.1.0")
        release.setattr(ClosedForms, "integrates_lines", False)
        if is_edited:
            release.setattr(SampleJob, "run", partialmethod(on_other_seeds, SampleJob.run))
        before = study.run(store=tmp_path)
    assert (before["auc_error"] > 0).all() and (study.run()["auc_error"] == 0).all()
    with pytest.warns(UserWarning, match=EDITED) if is_edited else nullcontext():
        assert study.run(store=tmp_path).equals(before) != is_edited


def on_other_seeds(job, run, seeds, cells):
    return other_streams(partial(run, job), seeds, cells)


def test_built_ins_stored_under_this_numpy_are_not_checked(declare, tmp_path, monkeypatch):
    study = declare()
    before = study.run(store=tmp_path)
    monkeypatch.delattr(SampleJob, "run")
    assert study.run(store=tmp_path).identical(before)
