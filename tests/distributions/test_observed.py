import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import karmic_sim as km

GAUSSIAN = km.Gaussian(separation=2, prior=0.3)


def study(law, **changes):
    given = {"outcomes": ["auc"], "n": [400], "seeds": 2}
    if "methods" not in changes:
        given["estimators"] = [km.GLM(engine="newton")]
    return km.Study("s", distributions=[law], **given | changes)


def add_noise(frame, rng):
    return frame.assign(x1=frame["x1"] + rng.normal(size=len(frame)))


def lose_values(frame, rng):
    frame.loc[rng.random(len(frame)) < 0.4, "x1"] = np.nan
    return frame


def test_noise_at_scoring_gives_the_auc_and_rates_of_wider_normals():
    declared = study(
        km.Observed(GAUSSIAN, test=add_noise),
        outcomes=["auc", "sensitivity"],
        threshold_rules=[0.5],
        metrics=["accuracy"],
    )
    results, params = declared.run().isel(seed=0), declared.replay(seed=0).fit.params
    sensitivity = ndtr((1 + params["Intercept"] / params["x1"]) / np.sqrt(2))
    for name, known in (("auc", ndtr(1)), ("sensitivity", sensitivity)):
        assert abs(results[name].item() - known) < 4 * results[f"{name}_error"].item() < 0.03
    assert results["bayes_utility"].item() == pytest.approx(GAUSSIAN.bayes_rule("accuracy").utility)


def test_noise_in_training_halves_the_slope_and_leaves_the_rows_paired():
    noisy, clean = (
        study(law, n=[20_000]).replay(seed=0)
        for law in (km.Observed(GAUSSIAN, add_noise), GAUSSIAN)
    )
    assert noisy.fit.params["x1"] == pytest.approx(1, abs=0.05)  # separation / variance
    assert noisy.data["y"].equals(clean.data["y"])
    assert (noisy.data["x1"] - clean.data["x1"]).std() == pytest.approx(1, abs=0.02)


def test_two_changes_have_independent_noise():
    twice = km.Observed(km.Observed(GAUSSIAN, add_noise, add_noise), add_noise, add_noise)
    data = study(twice, n=[20_000]).replay(seed=0).data
    assert data.groupby("y")["x1"].var().tolist() == pytest.approx([3, 3], abs=0.15)
    assert_allclose(study(twice).run()["auc"], ndtr(2 / np.sqrt(6)), atol=0.015)


def test_values_that_are_missing_at_scoring_are_imputed_by_the_model():
    model = make_pipeline(SimpleImputer(strategy="constant", fill_value=0), LogisticRegression())
    law = km.Observed(km.Gaussian(), train=lose_values, test=lose_values)
    results = study(law, estimators=[model], threshold_rules=[0.5]).run()
    known = 0.6**2 * ndtr(np.sqrt(2)) + 2 * 0.6 * 0.4 * ndtr(1) + 0.4**2 / 2
    assert_allclose(results["auc"], known, atol=0.012)


def test_a_sample_that_loses_rows_is_split_in_proportion(declare):
    def some_by_class(frame, rng):
        return frame.groupby("y").head(40).sort_values("y")

    run = declare(distributions=[km.Observed(GAUSSIAN, some_by_class)]).replay(seed=0, n=256)
    assert len(run.data) == 80 and 0 < run.threshold < 1
    assert_allclose(run.fit.params, km.GLM().fit(run.data[:40]).params, rtol=1e-6)


def test_the_rows_of_a_frame_get_new_noise_each_time_that_they_are_scored():
    law = km.FormulaLaw("y ~ x1", [50], pd.DataFrame({"x1": [-1.0, 1.0]}))
    results = study(km.Observed(law, add_noise, add_noise), seeds=1).run()
    assert results["auc"].item() == pytest.approx(ndtr(np.sqrt(2)), abs=0.008)


def test_no_control_assumes_that_eta_is_known_for_changed_rows():
    results = study(km.Observed(GAUSSIAN, add_noise), variance_reduction=True).run()
    controls = [name for name in results.data_vars if name.startswith("control__")]
    assert all(results[name].isnull().all() for name in controls)
    assert results["auc"].notnull().all()


def test_the_true_curve_is_that_of_the_unchanged_law():
    noisy, clean = (
        study(law, outcomes=["roc_curve"], seeds=1).run()
        for law in (km.Observed(GAUSSIAN, test=add_noise), GAUSSIAN)
    )
    [true] = (name for name in clean.data_vars if "true" in name)
    assert_allclose(noisy[true], clean[true])


@pytest.mark.parametrize(
    "method",
    [LinearSVC(), FixedThresholdClassifier(LogisticRegression(), threshold=0.3)],
)
def test_a_method_may_learn_from_a_frame_and_be_scored_on_normal_features(method):
    rows = pd.DataFrame({"x1": np.linspace(-3, 3, 50)})
    law = km.Shifted(km.FormulaLaw("y ~ .", [2], rows), km.Gaussian())
    results = study(law, methods=[method], metrics=["f1"], outcomes=["utility"]).run()
    assert_allclose(results["utility"], results["bayes_utility"].item(), atol=0.02)


def test_a_wrapped_law_needs_no_metric():
    results = study(km.LabelNoise(GAUSSIAN, 0.1)).run()
    assert_allclose(results["auc"], ndtr(np.sqrt(2)), atol=1e-3)


@pytest.mark.parametrize(
    ("role", "function", "message"),
    [
        ("test", lambda frame, rng: frame[frame["x1"] > 0], "keep the number of rows"),
        ("test", lambda frame, rng: frame.sort_values("x1"), "keep the order"),
        ("test", lambda frame, rng: frame.sort_values("x1", ignore_index=True), "keep the order"),
        ("test", lambda frame, rng: frame.assign(x1=frame["y"]), "on the columns 'x1', raised Key"),
        ("train", lambda frame, rng: None, "must return a pandas DataFrame"),
        ("train", lambda frame, rng: frame.assign(z=1), "keep the columns"),
        ("train", lambda frame, rng: frame + 0.5, "y as 0 or 1"),
        ("train", lambda frame, rng: frame.sample(frac=0.5), "random numbers from rng"),
        ("train", 0.5, "must be a function"),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(role, function, message):
    with pytest.raises(km.KarmicError, match=message):
        study(km.Observed(GAUSSIAN, **{role: function}))
