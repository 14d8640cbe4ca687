import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import karmic_sim as km

NOISE = km.FormulaLaw("y ~ .", [1e-6, 0], 2)


def study(*outcomes, **changes):
    given = {"distributions": [km.Gaussian(separation=1, prior=0.4, dim=4)], "metrics": ["f1"]}
    if "methods" not in changes:
        given["estimators"] = [km.GLM(engine="newton")]
    return km.Study("s", outcomes=outcomes, **given | {"n": [80], "seeds": 1} | changes)


class Memory:
    """It is right on the rows that it saw, and calls all others negative."""

    def fit(self, frame):
        self.positives = set(frame.loc[frame["y"] == 1, "x1"])
        return self

    def predict(self, frame):
        return frame["x1"].isin(self.positives)


def test_the_apparent_values_are_scikit_learns():
    names = "auc average_precision brier log_loss calibration_slope utility ppv npv specificity"
    declared = study(*(km.Validation(name, "apparent") for name in names.split()))
    results, run = declared.run(), declared.replay(seed=0)
    y, risks = run.data["y"], run.fit.predict(run.data)
    called = risks > run.threshold
    known = {
        "auc": metrics.roc_auc_score(y, risks),
        "average_precision": metrics.average_precision_score(y, risks),
        "brier": metrics.brier_score_loss(y, risks),
        "log_loss": metrics.log_loss(y, risks),
        "calibration_slope": 1,  # By the MLE's own equations.
        "utility": metrics.f1_score(y, called),
        "ppv": metrics.precision_score(y, called),
        "npv": metrics.precision_score(y, called, pos_label=0),
        "specificity": metrics.recall_score(y, called, pos_label=0),
    }
    assert {name: results[f"{name}_apparent"].item() for name in known} == pytest.approx(known)


def test_a_method_that_memorises_shows_which_rows_each_way_scores():
    ways = [km.Validation("sensitivity", how) for how in ("apparent", "split", "cv", "bootstrap")]
    results = study(*ways, methods=[Memory()]).run()
    found = [results[way.name].item() for way in ways]
    assert found[:3] == [1, 0, 0]
    assert found[3] == pytest.approx(1 - (1 - 1 / 80) ** 80, abs=0.025)  # The share in a resample.


def test_the_bootstrap_tunes_the_threshold_again():
    # The one feature is noise and the model ranks by it, so only the cut can be optimistic.
    class Ranking:
        def fit(self, frame, *, rng):
            return self

        def predict(self, frame):
            return 1 / (1 + np.exp(-frame["x2"]))

    ways = km.Validation("utility", "apparent"), km.Validation("utility", "bootstrap", resamples=10)
    declared = study(
        *ways,
        distributions=[NOISE],
        estimators=[Ranking()],
        threshold_rules=["empirical"],
        metrics=["balanced_accuracy"],
        split=0.2,
        seeds=25,
    )
    results = declared.run()
    apparent, corrected = (km.performance(results, way.name).iloc[0] for way in ways)
    assert apparent["bias"] > 4 * apparent["bias_se"]
    assert corrected["bias"] < 0.75 * apparent["bias"]


def test_a_method_without_risks_has_an_auc_and_no_brier_score():
    ways = km.Validation("auc", "apparent"), km.Validation("brier", "bootstrap", resamples=2)
    declared = study(*ways, methods=[LinearSVC()])
    results, run = declared.run(), declared.replay(seed=0)
    margins = run.fit.model.decision_function(run.data.drop(columns="y"))
    assert results["auc_apparent"].item() == pytest.approx(
        metrics.roc_auc_score(run.data.y, margins)
    )
    assert results["brier_bootstrap"].isnull().all() and km.failures(results).empty


def test_a_value_does_not_depend_on_the_other_outcomes():
    alone, others = km.Validation("auc", "bootstrap", resamples=3), km.Validation("utility", "cv")
    assert study(alone).run()[alone.name].equals(study(others, alone).run()[alone.name])


def test_a_refit_is_the_fit_of_those_rows():
    run = study("excess").replay(seed=0)
    rows = np.random.default_rng(0).integers(80, size=60)
    refit, part = run.refit(rows), run.data.iloc[rows]
    known = LogisticRegression(C=1e12, tol=1e-10).fit(part.drop(columns="y"), part["y"])
    assert_allclose(refit.fit.params.iloc[1:], known.coef_[0], atol=1e-4)
    assert refit.n == 60 and refit.threshold != run.threshold and refit.excess > 0
    assert run.refit(part).threshold == pytest.approx(refit.threshold)
    assert run.refit(np.ones(80, dtype=bool)).excess == pytest.approx(run.excess)
    for bad in ([80], [0.5], part.drop(columns="x1"), part.assign(y=2)):
        with pytest.raises(km.KarmicError, match="refit takes positions"):
            run.refit(bad)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (("excess", "cv"), {}, "unknown measure for Validation"),
        (("auc", "jackknife"), {}, "unknown way to validate"),
        (("auc", "cv"), {"resamples": 10}, "resamples is for 'bootstrap'"),
        (("auc", "cv"), {"folds": 1}, "at least 2"),
        (("auc", "split"), {"split": 1}, "between 0 and 1"),
    ],
)
def test_a_bad_validation_is_refused(given, options, message):
    with pytest.raises(km.KarmicError, match=message):
        km.Validation(*given, **options)


def test_risks_that_round_to_one_keep_a_finite_log_loss():
    law = km.Gaussian(separation=3, prior=0.4, dim=4)
    declared = study(km.Validation("log_loss", "split"), distributions=[law], n=[40], seeds=10)
    losses = declared.run()["log_loss_split"]
    assert np.isfinite(losses).all() and losses.max() > 1
