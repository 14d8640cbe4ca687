"""Separated samples in studies and folds, which give the fit of R's glm."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import karmic_sim as km
from karmic_sim.base.errors import SeparationError, SeparationWarning
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.sklearn import TwoStepClassifier

pytestmark = pytest.mark.filterwarnings("ignore::karmic_sim.base.errors.SeparationWarning")

FRAME = pd.DataFrame(
    {
        "x": [-2, -1.5, -0.7, -0.2, 0.3, 0.9, 1.4, 2.5],
        "z": [1, 0, 3, 1, 2, 0, 2, 1],
        "y": [0, 0, 0, 0, 1, 1, 1, 1],
        "mixed": [0, 1, 0, 1, 0, 1, 1, 1],
        "g": list("aaabbbcc"),
        "w": [1, 2, 0, 3, 1, 0.5, 2, 1],
        "s": [0, 0, 0, 2, 3, 1, 4, 2],
        "f": [2, 1, 3, 1, 0, 0, 0, 0],
    }
)
# R 4.6.1: fit <- glm(formula, binomial(link), FRAME, weights = w), with or without the weights;
# then coef(fit) and tail(coef(summary(fit))[, "Std. Error"], 1).
R_FITS = [
    ("y ~ x + z", None, "logit", [-26.79848, 62.75541, 15.57632], 70634.4),
    ("y ~ x + z", None, "probit", [-7.398958, 17.34063, 4.320171], 13570.7),
    ("y ~ x + z", None, "cloglog", [-26.01937, 35.46575, 9.284232], 63605.6),
    ("mixed ~ z + g", None, "logit", [23.81149, -47.26117, 46.91182, 95.20998], 181578),
    ("mixed ~ z + g", None, "probit", [6.558941, -13.0693, 13.0125, 26.25456], 36659.6),
    ("mixed ~ z + g", None, "cloglog", [3.232137, -26.55321, 26.52915, 53.11838], 100591),
    ("y ~ x + offset(z/2)", "w", "logit", [-5.916599, 91.19919], 132030),
    ("y ~ x + offset(z/2)", "w", "probit", [-2.088759, 24.64502], 23955.3),
    ("y ~ x + offset(z/2)", "w", "cloglog", [-13.12003, 50.87547], 62674.4),
    ("cbind(s, f) ~ x", "w", "logit", [9.740851, 45.23852], 80824.5),
    ("cbind(s, f) ~ x", "w", "probit", [2.835102, 12.02187], 14068.7),
    ("cbind(s, f) ~ x", "w", "cloglog", [3.569878, 17.37915], 25344.4),
    ("y ~ x + I(2 * x)", None, "logit", [-4.517974, 90.4078, np.nan], 138786),
    ("y ~ x + I(2 * x)", None, "probit", [-1.265856, 25.34409, np.nan], 24800.3),
    ("y ~ x + I(2 * x)", None, "cloglog", [-11.87613, 50.11642, np.nan], 69411.8),
]
SMALL = {
    "distributions": [km.Gaussian(3.0, 0.4)],
    "split": 0.5,
    "threshold_rules": ["bisection"],
    "n": [40],
    "seeds": 12,
}


def is_separated(rows):
    """With one feature, the classes are separated if their ranges do not overlap."""
    negative, positive = (rows["x1"][rows["y"] == label] for label in (0, 1))
    return negative.max() < positive.min() or positive.max() < negative.min()


@pytest.mark.parametrize("engine", ["statsmodels", "newton"])
@pytest.mark.parametrize(("formula", "weights", "link", "params", "last_error"), R_FITS)
def test_a_kept_fit_is_that_of_r(formula, weights, link, params, last_error, engine):
    model = km.GLM(formula, link=link, engine=engine, weights=weights)
    with keeping_separated(), pytest.warns(SeparationWarning):
        fit = model.fit(FRAME)
    assert fit.separated
    assert fit.params.tolist() == pytest.approx(params, rel=1e-5, nan_ok=True)
    assert fit.summary().table["std_error"].dropna().iloc[-1] == pytest.approx(last_error, rel=1e-4)
    with pytest.raises(SeparationError):
        model.fit(FRAME)


class Own:
    def fit(self, frame, *, rng=None):
        return km.GLM().fit(frame)


def test_a_study_keeps_and_counts_the_separated_samples(declare):
    study = declare(
        **SMALL,
        estimators={"glm": km.GLM(), "own": Own()},
        measures=["l1"],
        claims=[km.RateClaim("l1", -0.5, min_n=1)],
    )
    results = study.run(workers=0)
    replays = [study.replay(seed=seed, estimator="own") for seed in range(12)]
    separated = np.array([is_separated(it.data[:20]) for it in replays])
    assert 0 < separated.sum() < 12
    assert (results["status"].squeeze().values == np.where(separated, -1, 0)).all()
    built_in, own = results["excess"].squeeze().transpose("estimator", "seed").values
    assert own == pytest.approx(built_in) == [it.excess for it in replays]
    assert km.failures(results)["outcome"].tolist() == ["separated"] * 2 * separated.sum()
    for table in (km.summarize(results), km.summarize(results, "l1"), study.judge(results)):
        assert table[["n_failed", "n_separated"]].values.tolist() == [[0, separated.sum()]] * 2


def test_a_measure_that_fails_on_a_separated_fit_is_heard(declare):
    def broken(replication):
        return float(replication.fit.params["x9"])

    table = km.failures(declare(**SMALL, measures=[broken]).run(workers=0))
    assert set(table["outcome"]) == {"separated", "warned"}
    assert table["message"].str.contains("KeyError").all()


@pytest.fixture
def overlapping():
    """Only the two middle rows overlap, so the rest is separated without either."""
    return pd.DataFrame({"x1": np.arange(20.0), "y": [0] * 9 + [1, 0] + [1] * 9})


@pytest.mark.filterwarnings("error")
def test_a_separated_fold_does_not_stop_a_fit_to_a_users_data(overlapping):
    fit = km.TwoStep(km.GLM(), cv=5).fit(overlapping, rng=0)
    assert fit.predict(overlapping.iloc[[0, -1]]).tolist() == [0, 1]
    X, y = overlapping[["x1"]], overlapping["y"]
    classifier = TwoStepClassifier(km.GLM(), cv=5, random_state=0).fit(X, y)
    assert classifier.predict(X.iloc[[0, -1]]).tolist() == [0, 1]
    with pytest.raises(SeparationError):
        km.TwoStep(km.GLM(), cv=5).fit(overlapping.drop(9), rng=0)


def test_a_separated_fold_marks_only_the_rules_that_read_it(declare):
    folds = {"folds": km.TwoStep(km.GLM(), cv=5)}
    study = declare(
        distributions=SMALL["distributions"], n=20, seeds=20, estimators=[], methods=folds
    )
    results = study.run(workers=0).squeeze()
    whole = np.array([is_separated(study.replay(seed=seed).data) for seed in range(20)])
    marked = results["status"].values == -1
    assert marked[whole].all() and marked[~whole].any()
    assert results["excess"].notnull().all()
    fixed = {"fixed": km.TwoStep(km.GLM(), cv=5, threshold_rule=0.5)}
    status = study.replace(methods=fixed).run(workers=0)["status"].squeeze().values
    assert ((status == -1) == whole).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    "law",
    [km.Gaussian(3.0, 0.4), km.Gaussian(3.0, 0.4, 3), km.FormulaLaw("y ~ .", [4, 1], features=2)],
    ids=["one feature", "three", "formula"],
)
def test_a_steep_fit_is_scored_as_on_a_large_test_set(declare, law, link):
    study = declare(
        **SMALL | {"distributions": [law], "n": [24], "seeds": 6},
        estimators=[km.GLM(link=link)],
        metrics=["accuracy"],
        measures=["l1", "ks", "auc", "brier"],
        integration_points=2**14,
    )
    results = study.run(workers=0).squeeze()
    X, y = law.sample(200_000, np.random.default_rng(0))
    eta, frame = law.eta(X), pd.DataFrame(X, columns=law.columns)
    separated = np.flatnonzero(results["status"] == -1)
    assert len(separated)
    for seed in separated[:2].tolist():
        fit, found = study.replay(seed=seed).fit, results.isel(seed=seed)
        estimate = fit.predict(frame)
        expected = {
            "utility": np.mean((estimate > found["threshold"].item()) == y),
            "l1": np.abs(estimate - eta).mean(),
            "brier": np.mean((estimate - y) ** 2),
            "ks": stats.ks_2samp(estimate, eta).statistic,
            # Most probabilities round to 0 or 1, and the ties would lower it.
            "auc": roc_auc_score(y, X @ fit.params.to_numpy()[1:]),
        }
        # Four standard errors of a share of the test set.
        assert {name: found[name].item() for name in expected} == pytest.approx(expected, abs=5e-3)
