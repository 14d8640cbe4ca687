"""Tiny studies that cross the features at random, and what must hold of every one."""

import random
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import karmic_sim as km
from karmic_sim.reporting.page.contents import Contents

GLM = km.GLM(engine="newton")
GAUSSIAN = km.Gaussian(prior=0.3, dim=2)
ROWS = pd.DataFrame({"x1": np.linspace(-2, 2, 30), "x2": np.resize([0.0, 1.0, 3.0], 30)})


def mean_of_x1(run):
    return run.data["x1"].mean()


def several(run):
    return {name: run.rng.random() for name in "abc"[: 1 + run.seed % 3]}


def curve(run):
    return run.data["x1"].quantile([0.25, 0.75]).rename_axis("level")


def of_the_rule(run):
    return {"tp": run.confusion[0], "labels": len(run.cell)}


def fragile(run):
    return 1 / (run.seed % 2)


def unrelated(run):
    return {"seed": run.seed}


LAWS = {
    "gaussian": GAUSSIAN,
    "rare": km.Gaussian(3, 0.06, 2),
    "noisy": km.LabelNoise(GAUSSIAN, 0.1),
    "shifted": km.Shifted(GAUSSIAN, km.Gaussian(prior=0.5, dim=2)),
    "growing": km.by_n(lambda n: km.Gaussian(prior=0.3, dim=2 + n // 60)),
    "formula": km.FormulaLaw("y ~ x1 + x2", [1, 0.5], 2),
    "rows": km.FormulaLaw("y ~ x1 + x2", [1, -0.3], ROWS),
}
ESTIMATORS = {
    "glm": GLM,
    "short": km.GLM("y ~ x1", link="probit"),
    "ridge": km.by_n(lambda n: km.GLM(penalty="ridge", strength=n / 50)),
    "tree": DecisionTreeClassifier(max_depth=2),
}
METHODS = {
    "tuned": km.TwoStep(GLM, cv=2),
    "labels": LinearSVC(),
    "made": lambda metric: km.TwoStep(GLM, metric, split=0.5, threshold_rule="empirical"),
}
RULES = ["smooth", "bisection", "empirical", "oracle", 0.4]
MEASURES = [mean_of_x1, several, curve, of_the_rule, fragile, "l1"]
OUTCOMES = [
    "auc",
    "calibration_slope",
    "sensitivity",
    km.Outcome("net_benefit", at=[0.2, 0.4]),
    km.Outcome("brier", summary=0.9),
    km.Outcome("specificity", within=(0.8, None)),
    km.Outcome(mean_of_x1, truth=0),
    several,
    curve,
]
OF_A_METRIC = ["excess", "utility", km.Outcome("threshold", truth="bayes_threshold")]
CLAIMS = [
    "two_step_rate",
    km.RateClaim("l1", lambda n_features: -1 / n_features, min_n=1),
    km.RateClaim(fragile, 0, min_n=1),
    km.BoundClaim("auc", at_least=0.5),
    km.BoundClaim(curve, at_most=5),
    km.BeatsClaim({"n": 60}, {"n": 30}, outcome="brier"),
]
VARY = {
    "prior": [0.2, 0.4],
    "split": [0.5, 1],
    "link": ["logit", "probit"],
    "max_depth": [1, None],
}
EXCLUDE = [
    lambda n, estimator: n == 30 and estimator in ("glm", "tuned"),
    lambda prior=0: prior > 0.35,
    lambda cell: cell.threshold_rule == "smooth" and cell.n == 60,
]


def arguments(rng):
    def some(choices, least, most):
        chosen = rng.sample(list(choices), rng.randint(least, most))
        return {name: choices[name] for name in chosen} if isinstance(choices, dict) else chosen

    estimators, metrics = some(ESTIMATORS, 0, 2), some(["f1", "mcc", "accuracy"], 0, 2)
    return {
        "distributions": some(LAWS, 1, 2),
        "estimators": estimators,
        "methods": some(METHODS, 0 if estimators else 1, 1),
        "threshold_rules": some(RULES, 1, 2) if estimators else None,
        "metrics": metrics,
        "measures": some(MEASURES, 0, 2),
        "outcomes": some(OUTCOMES + OF_A_METRIC * 2 if metrics else OUTCOMES, 1, 2),
        "claims": some(CLAIMS, 0, 1),
        "vary": some(VARY, 0, 1),
        "exclude": rng.choice([None, None, *EXCLUDE]),
        "split": rng.choice([None, 0.5]),
        "precision": rng.choice([None, None, 0.2]),
        "variance_reduction": rng.random() < 0.3,
        "n": rng.choice([[30], [30, 60]]),
        "seeds": rng.choice([1, 3, 3]),
        "integration_points": 256,
    }


def a_study(rng):
    """The first that is accepted. A refusal is a KarmicError."""
    for _ in range(50):
        try:
            study = km.Study("crossed", **arguments(rng))
        except km.KarmicError:
            continue
        return study
    raise AssertionError("every declaration was refused")


def assert_replayed(study, results, rng):
    point = rng.choice(list(study.plan().points())) | {"seed": study.seeds - 1}
    stored, replayed = results.sel(point), study.replay(**point)
    if "mean_of_x1" in results and stored["mean_of_x1"].notnull():
        assert stored["mean_of_x1"] == mean_of_x1(replayed)
    if stored["status"] < 2:
        for name in ("excess", "utility", "threshold"):
            assert_allclose(getattr(replayed, name), stored[name], rtol=0, atol=0)


def assert_unchanged_by_more(study, results):
    wider = study.replace(
        distributions={"other": km.Gaussian(1, 0.2, 3)} | study.distributions,
        measures=[unrelated, *study.measures],
    ).run()
    part = wider.sel({dim: results[dim].values for dim in results.dims if dim in results.coords})
    for name, variable in results.variables.items():
        if "seed" in variable.dims and name != "message":
            assert part.variables[name].equals(variable), name


@pytest.mark.parametrize("seed", range(8))
def test_a_random_study_is_consistent_and_can_be_reported(seed, tmp_path):
    rng = random.Random(seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.filterwarnings("error", "the results do not match")
        study = a_study(rng)
        results = study.run()
        study.replace(seeds=1).run(store=tmp_path / "store")
        assert study.run(store=tmp_path / "store").equals(results)
        assert (stored := km.load(tmp_path / "store")).equals(results)
        assert_replayed(study, results, rng)
        assert_unchanged_by_more(study, results)
        if seed % 8:
            assert Contents(study.subject(stored))
        else:
            assert study.report(stored, tmp_path / "report").exists()
