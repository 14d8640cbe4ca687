"""The built-in curves through a study: their values, errors and reference lines."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import karmic_sim as km

CURVES = ["calibration_curve", "net_benefit", "roc_curve"]
LAW = km.Gaussian(2.0, 0.3, 2)


class Hidden:
    """A logistic fit that does not say that it is linear."""

    def fit(self, frame, *, rng=None):
        self.predict = km.GLM().fit(frame).predict
        return self


class Sampled:
    """`LAW`, without its closed forms."""

    def sample(self, n, rng):
        return LAW.sample(n, rng)

    def eta(self, X):
        return LAW.eta(X)


def study_of(law, estimator, n=200, outcomes=(*CURVES, "average_precision")):
    return km.Study(
        "curves", distributions=[law], estimators=[estimator], n=[n], seeds=1, outcomes=outcomes
    )


def binormal(results, intercept, slope, noise):
    """The curves on `LAW` of a logit that is normal in each class."""
    ones, zeros = (stats.norm(intercept + side * slope, np.hypot(slope, noise)) for side in (1, -1))
    cuts, fine = special.logit(results["risk"].values), np.linspace(-20, 20, 4001)
    precision = special.expit(special.logit(0.3) + ones.logsf(fine) - zeros.logsf(fine))
    return {
        "calibration_curve": 1 / (1 + 0.7 * zeros.pdf(cuts) / (0.3 * ones.pdf(cuts))),
        "net_benefit": 0.3 * ones.sf(cuts) - 0.7 * zeros.sf(cuts) * np.exp(cuts),
        "roc_curve": ones.sf(zeros.isf(results["false_positive_rate"].values)),
        "average_precision": np.trapezoid(precision * ones.pdf(fine), fine),
    }


@pytest.mark.parametrize(
    ("law", "estimator", "smoothing"),
    [(LAW, km.GLM(), 1e-8), (LAW, Hidden(), 1e-3), (Sampled(), km.GLM(), 1e-3)],
)
def test_each_curve_has_its_closed_form_on_the_gaussian_law(law, estimator, smoothing):
    study = study_of(law, estimator)
    found, params = study.run().squeeze(), km.GLM().fit(study.replay(seed=0).data).params
    for name, exact in binormal(found, *params).items():
        error = found[f"{name}_error"]
        bias = smoothing if name == "calibration_curve" else 1e-8
        assert (abs(found[name] - exact) < 5 * error + bias).all(), name
        assert error.max() < 0.01, name
    of_eta = binormal(found, special.logit(0.3), 2, 0)
    for name in CURVES:
        assert_allclose(found[f"{name}__true"], of_eta[name], atol=1e-8 if law is LAW else 3e-3)
    risk = found["risk"]
    assert_allclose(found["net_benefit__all"], 0.3 - 0.7 * risk / (1 - risk), atol=0.01)


def test_each_curve_of_a_forest_is_scikit_learns_on_a_large_test_set():
    law = km.FormulaLaw("y ~ x1 * x2", [1, 0.5, -0.7], features=2, correlation=0.3, prevalence=0.3)
    study = study_of(law, RandomForestClassifier(10, min_samples_leaf=20), n=1000)
    found, fit = study.run().squeeze(), study.replay(seed=0).fit
    risks = found["risk"].values

    def on_test_rows(seed):
        X, y = law.sample(50_000, np.random.default_rng(seed))
        scores = fit.predict(pd.DataFrame(X, columns=law.columns))
        treated = scores > risks[:, None]
        near = abs(special.logit(scores) - special.logit(risks)[:, None]) < 0.25
        return {
            "calibration_curve": [
                np.polyfit(scores[rows] - risk, y[rows], 1)[1] if rows.mean() > 0.01 else np.nan
                for risk, rows in zip(risks, near, strict=True)
            ],
            "net_benefit": (treated & y).mean(1) - (treated & ~y).mean(1) * risks / (1 - risks),
            "roc_curve": np.interp(found["false_positive_rate"], *metrics.roc_curve(y, scores)[:2]),
            "average_precision": [metrics.average_precision_score(y, scores)],
        }

    tests = [on_test_rows(seed) for seed in range(10)]
    for name in tests[0]:
        values = np.array([test[name] for test in tests])
        error = np.hypot(np.ravel(found[f"{name}_error"]), stats.sem(values))
        gap, seen = abs(np.ravel(found[name]) - values.mean(0)), np.isfinite(values.mean(0))
        assert seen.mean() > 0.6 and (gap <= 4 * error + 1e-12)[seen].all(), name


def test_a_calibration_curve_has_no_value_where_the_fit_never_predicts():
    at = km.Outcome("calibration_curve", at=[0.2, 0.3, 0.4])
    found = study_of(LAW, KNeighborsClassifier(5), outcomes=[at]).run().squeeze()
    assert found["calibration_curve"].notnull().values.tolist() == [True, False, True]
    assert found["status"] == 0


def test_reference_lines_follow_the_law_and_each_curves_own_points(tmp_path):
    outcomes = [km.Outcome("net_benefit", at=[0.1]), km.Outcome("calibration_curve", at=[0.2])]
    study = study_of(LAW, km.GLM(), outcomes=outcomes).replace(vary={"prior": [0.1, 0.4]})
    study.run(store=tmp_path)
    found = km.load(tmp_path).squeeze()
    assert_allclose(found["net_benefit__all"], [[0, np.nan], [1 / 3, np.nan]], atol=1e-12)
    assert_allclose(found["calibration_curve__true"], [[np.nan, 0.2]] * 2)
    assert found["calibration_curve"].attrs["diagonal"] == "perfect calibration"
