"""Changes that reading a user's code cannot see."""

import os
import time
import warnings
from pathlib import Path

import pytest
import statsmodels.formula.api as smf

import karmic_sim as km
from karmic_sim.formulas import formula

pytestmark = pytest.mark.filterwarnings("error:.*(reads the same|differs each time)")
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
        earlier.setattr(formula, "expand", lambda text, names: expand("y ~ x1 * x2", names))
        misread = study.run(store=tmp_path)
    with pytest.warns(UserWarning, match=EDITED):
        corrected = study.run(store=tmp_path)
    assert corrected.equals(study.run()) and not corrected.equals(misread)
