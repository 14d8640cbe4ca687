import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

import karmic_sim as km
from karmic_sim.base.errors import SeparationError, SpecificationError

pytestmark = pytest.mark.filterwarnings("error")

# x separates y, and q is 0 wherever g is "c".
SMALL = pd.DataFrame(
    {
        "x": range(1, 13),
        "g": ["a", "b", "c"] * 4,
        "y": [0] * 6 + [1] * 6,
        "q": [0, 1, 0, 0, 0, 0, 1, 1, 0, 1, 1, 0],
        "w": np.repeat([1, 2, 3], 4),
    }
)
# R's brglm2 0.9.2: glm(response ~ x + g, binomial(link), method = "brglmFit"), with
# type = "AS_mean" for the logit and "MPL_Jeffreys" otherwise. Coefficients, then standard errors.
BRGLM2 = {
    ("y", "logit"): (
        [-3.8713681971, 0.70388512675, -0.70388512675, -1.4077702535],
        [2.5134411312, 0.37021136693, 2.1165806141, 2.2115792694],
    ),
    ("q", "logit"): (
        [-1.5295344912, 0.27809718021, 0.72001878316, -3.0578571218],
        [1.7188581775, 0.23997625162, 1.613513748, 2.268831583],
    ),
    ("y", "probit"): (
        [-2.3204355198, 0.42189736724, -0.42189736724, -0.84379473448],
        [1.3651909325, 0.19530092046, 1.2074836715, 1.2539713576],
    ),
    ("q", "cloglog"): (
        [-1.2875332348, 0.20686606015, 0.28487599123, -2.5743737375],
        [1.2186810254, 0.15523468496, 1.0043054274, 1.7141234316],
    ),
}


@pytest.mark.parametrize(("response", "link"), BRGLM2)
def test_firths_fit_of_separated_data_is_that_of_brglm2(response, link):
    with pytest.raises(SeparationError, match=r"penalty='firth'.*penalty='ridge'"):
        km.GLM(f"{response} ~ x + g", link=link).fit(SMALL)
    table = km.GLM(f"{response} ~ x + g", link=link, penalty="firth").fit(SMALL).summary().table
    assert_allclose([table.estimate, table.std_error], BRGLM2[response, link], rtol=1e-6)


def test_firths_fit_takes_weights_and_offsets_as_brglm2_does():
    fit = km.GLM("y ~ x + offset(w / 2)", weights="w", penalty="firth").fit(SMALL)
    assert_allclose(fit.params, [-13.5037035785, 1.9198215705], rtol=1e-6)


def test_firths_fit_of_a_table_adds_a_half_to_each_cell():
    table = pd.DataFrame({"g": ["a", "b"], "s": [0, 7], "f": [9, 2]})
    fit = km.GLM("cbind(s, f) ~ g", penalty="firth").fit(table)
    assert_allclose(fit.predict(table), [0.5 / 10, 7.5 / 10], rtol=1e-8)


def firths_loss(params, frame):
    matrix = np.column_stack([np.ones(len(frame)), frame.drop(columns="y")])
    fitted = special.expit(matrix @ params)
    information = matrix.T * (fitted * (1 - fitted)) @ matrix
    likelihood = np.log(np.where(frame.y, fitted, 1 - fitted)).sum()
    return -likelihood - np.linalg.slogdet(information)[1] / 2


def test_firths_fit_is_the_higher_of_two_peaks():
    frame = pd.DataFrame({"x": [*np.linspace(-1, 1, 10), 12], "y": [0] * 5 + [1] * 6})
    peaks = [optimize.minimize(firths_loss, [0, slope], (frame,), tol=1e-9) for slope in (0.1, 3)]
    best = min(peaks, key=lambda peak: peak.fun)
    assert_allclose(km.GLM(penalty="firth").fit(frame).params, best.x, atol=1e-5)


def test_firths_fit_reaches_a_peak_that_is_nearly_flat():
    study = km.Study(
        name="flat",
        distributions=[km.Gaussian(separation=4.0, prior=0.3, dim=2)],
        estimators=[km.GLM(penalty="firth")],
        metrics=["f1"],
        n=[256],
        seeds=2500,
        root_seed=1,
    )
    replication = study.replay(seed=2485)  # One of 20,000 samples needs over 2,000 steps.
    frame = replication.data[: replication.n_train]
    best = optimize.minimize(firths_loss, [-7, 4, 1], (frame,), method="Nelder-Mead", tol=1e-10)
    assert_allclose(replication.fit.params, best.x, atol=1e-4)


@pytest.mark.parametrize(("rows", "width"), [(60, 3), (15, 40)])
@pytest.mark.parametrize("strength", [None, 0.01, 30])
def test_ridge_is_scikit_learns_even_with_repeated_or_too_many_columns(rows, width, strength):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(5, 2, size=(rows, width))).add_prefix("x")
    X, y, weights = X.assign(again=X.x0), X.x0 > 5, rng.uniform(0.5, 2, rows)
    theirs = LogisticRegression(C=1 / (strength or 1), solver="newton-cholesky", tol=1e-12)
    theirs.fit(X, y, sample_weight=weights)
    fit = km.GLM(penalty="ridge", strength=strength).fit(X.assign(y=y), weights=weights)
    assert_allclose(fit.params, [*theirs.intercept_, *theirs.coef_[0]], rtol=1e-6, atol=1e-8)
    assert list(fit.summary().table) == ["estimate"]


def test_a_penalised_fit_has_the_exact_excess_of_a_linear_rule():
    estimators = {"firth": km.GLM(penalty="firth"), "ridge": km.GLM(penalty="ridge", strength=2)}
    study = {"distributions": [km.Gaussian(dim=3)], "metrics": ["f1"], "n": [24], "seeds": 6}
    results = km.Study("penalised", estimators=estimators, **study).run()
    coarse = km.Study("penalised", estimators=estimators, integration_points=1024, **study).run()
    assert (results["status"] == 0).all() and (results["excess"] > 0).all()
    assert_allclose(results["excess"], coarse["excess"], rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "lasso"}, "Choose from: firth, ridge"),
        ({"strength": 1}, "for penalty='ridge' only"),
        ({"penalty": "ridge", "strength": 0}, "greater than 0"),
        ({"weights": [1, 2]}, r"fit\(frame, weights=...\)"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, message):
    with pytest.raises(SpecificationError, match=message):
        km.GLM(**options)
