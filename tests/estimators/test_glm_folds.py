"""A GLM's fits to subsets of its rows, against fits that start afresh."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import karmic_sim as km

FOLDS = [np.flatnonzero(np.arange(300) % 5 != fold) for fold in range(5)]


@pytest.fixture(scope="module")
def frame():
    X, y = km.Gaussian(2.0, 0.3, 2).sample(300, np.random.default_rng(0))
    sites = np.resize(["a", "b", "c"], 300)
    return pd.DataFrame({"y": y.astype(int), "u": X[:, 0], "v": 50 * X[:, 1] + 20, "site": sites})


@pytest.mark.parametrize("formula", ["y ~ u + v", "y ~ u * v + site", "y ~ u - 1"])
def test_each_subsets_log_odds_are_those_of_statsmodels(frame, formula):
    subsets = [*FOLDS, np.arange(240), np.append(FOLDS[0], FOLDS[0][:30])]
    found = km.GLM(formula).fit(frame).refitted(subsets)
    for rows, scores in zip(subsets, found, strict=True):
        fit = smf.logit(formula, frame.iloc[rows]).fit(disp=0)
        log_odds = special.logit(scores(np.arange(300)))
        assert_allclose(log_odds, fit.predict(frame, which="linear"), atol=2e-7)


@pytest.mark.parametrize(
    "model",
    [km.GLM("y ~ bs(u, df = 4)"), km.GLM("y ~ u", link="probit"), km.GLM("y ~ u", penalty="ridge")],
)
def test_a_model_without_the_quick_way_is_fitted_anew(frame, model):
    assert model.fit(frame).refitted(FOLDS) is None


def test_a_subset_that_is_separated_or_lacks_a_category_is_fitted_anew(frame):
    fit, y = km.GLM("y ~ u + site").fit(frame), frame["y"]
    for kept in ((frame["u"] > 0) == y, (frame["site"] != "c") | (y == 0), frame["site"] != "c"):
        assert fit.refitted([FOLDS[0], np.flatnonzero(kept)]) is None


def test_a_study_has_the_thresholds_of_folds_that_are_fitted_anew():
    class Anew:
        def fit(self, frame, *, rng=None):
            self.predict = km.GLM(engine="newton").fit(frame).predict
            return self

    thresholds = km.Study(
        "folds",
        distributions=[km.Gaussian(2.0, 0.3, 5)],
        estimators={"quick": km.GLM(), "anew": Anew()},
        threshold_rules=["smooth", "empirical"],
        metrics=["f1"],
        n=[60, 1024],
        seeds=8,
    ).run()["threshold"]
    assert_allclose(thresholds.sel(estimator="quick"), thresholds.sel(estimator="anew"), rtol=1e-6)


def test_a_study_without_a_metric_fits_no_folds(tmp_path):
    log = tmp_path / "fits"

    class Logged:
        def fit(self, frame, *, rng=None):
            with log.open("a") as file:
                file.write(f"{len(frame)} ")
            return km.GLM().fit(frame)

    study = km.Study(
        "auc", distributions=[km.Gaussian()], estimators=[Logged()], n=200, seeds=2, outcomes="auc"
    )
    assert study.run()["auc"].notnull().all()
    assert set(log.read_text().split()) == {"200"}
