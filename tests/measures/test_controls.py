"""`variance_reduction`: the controls have mean zero, and take most of the noise away."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import karmic_sim as km
from karmic_sim.results import means
from karmic_sim.store.loading import store_status

NEWTON = km.GLM(engine="newton")


def control_names(results):
    return [name for name in results if name.startswith("control__")]


class Groups:
    """A frame with a factor, and an η that no GLM of it holds."""

    def sample(self, n, rng):
        X = pd.DataFrame({"x": rng.random(n), "group": rng.choice(["a", "b"], n)})
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return 0.1 + X["x"].to_numpy() ** 2 * np.where(X["group"] == "a", 0.8, 0.5)


class EqualClasses:
    def sample(self, n, rng):
        labels = rng.permutation(n) < n // 2
        return (rng.normal(size=n) + 2 * labels - 1)[:, None], labels

    def eta(self, X):
        return special.expit(2 * X[:, 0])


class Twins(EqualClasses):
    def sample(self, n, rng):
        X = rng.normal(size=(n // 2, 1))
        return X.repeat(2, axis=0), (rng.random(n // 2) < self.eta(X)).repeat(2)


CASES = {
    "rules": {"threshold_rules": ["bisection", "smooth", 0.5], "metrics": ["mcc"]},
    "cross-fitted": {"methods": [km.TwoStep(NEWTON, cv=2, threshold_rule="bisection")]},
    "wrong link, repeated term": {
        "estimators": [km.GLM("y ~ x1 + I(2 * x1)", link="cloglog", engine="newton")]
    },
    "noisy labels": {"distributions": [km.LabelNoise(km.Gaussian(prior=0.2), rate=0.2)]},
    "shifted": {"distributions": [km.Shifted(km.Gaussian(prior=0.6), km.Gaussian(prior=0.2))]},
    "a user's frame": {"distributions": [Groups()]},
}


@pytest.mark.parametrize("case", CASES)
def test_every_control_has_mean_zero(declare, case):
    study = declare(
        **CASES[case], n=200, seeds=250, variance_reduction=True, integration_points=256
    )
    results = study.run()
    table = pd.concat([km.summarize(results, name) for name in control_names(results)])
    table = table[table["n_used"] > 0]
    assert len(table) >= 12 and (table["n_used"] == 250).all()
    assert (table["mean"].abs() <= 4.5 * table["se"]).all()
    assert km.summarize(results)["gain"].max() > 1.2


@pytest.fixture(scope="module")
def study(declare):
    return declare(
        distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
        n=[1024, 4096, 16384],
        seeds=100,
        claims=["plug_in_constant", "two_step_rate"],
        variance_reduction=True,
    )


@pytest.fixture(scope="module")
def results(study):
    return study.run()


def test_the_adjusted_excess_meets_its_closed_form_to_a_per_cent(results):
    last = results.sel(n=16384, threshold_rule="oracle")
    limit = (last["karmic_constant"] * last["disagreement_constant"] / 8192).item()
    (row,) = km.summarize(last).itertuples()
    assert row.mean == pytest.approx(limit, rel=0.01) and row.gain > 100
    assert row.sd == pytest.approx(last["excess"].std(ddof=1).item())


def test_tables_differences_and_verdicts_all_gain(study, results):
    plain = results.drop_vars(control_names(results))

    def widths(of):
        verdicts, paired = study.judge(of), km.compare(of, "threshold_rule", "oracle")
        return [
            km.summarize(of, "disagreement")["se"],
            km.performance(of, "excess", truth=0)["bias_se"],
            paired["se"],
            paired["ratio_high"] - paired["ratio_low"],
            verdicts["high"] - verdicts["low"],
        ]

    for adjusted, unadjusted in zip(widths(results), widths(plain), strict=True):
        assert (adjusted <= unadjusted).all() and (adjusted / unadjusted).mean() < 0.8
    table = km.summarize(results).query("threshold_rule == 'bisection'")
    slope = np.polyfit(np.log(table["n"]), np.log(table["mean"]), 1)[0]
    assert study.judge(results)["estimate"].iloc[-1] == pytest.approx(slope)


def test_pairing_with_an_estimator_that_has_no_controls_is_kept(declare):
    class Same:
        def fit(self, frame, *, rng=None):
            return NEWTON.fit(frame)

    results = declare(estimators=[NEWTON, Same()], seeds=40, variance_reduction=True).run()
    assert km.summarize(results)["plain_because"].tolist()[2:] == [means.NO_CONTROLS] * 2
    assert km.compare(results, "estimator", "glm")["difference"].abs().max() < 1e-12


def test_the_controls_have_mean_zero_with_the_separated_samples_kept(declare):
    steep = {"distributions": [km.Gaussian(3.0, 0.5, 2)], "split": 0.5, "n": [80], "seeds": 400}
    results = declare(**steep, threshold_rules=["oracle"], variance_reduction=True).run()
    (row,) = km.summarize(results).itertuples()
    assert row.n_separated > 40 and not row.n_failed
    of_the_fit = [name for name in control_names(results) if not name.startswith("control__cut")]
    controls = np.array([results[name].values.ravel() for name in of_the_fit])
    mean, error, used = means.moments(controls)
    assert (used == 400).all() and (np.abs(mean) < 4 * error).all()


def test_a_cell_with_a_failed_fit_keeps_its_plain_mean(declare):
    results = declare(n=[8, 512], seeds=60, variance_reduction=True).run()
    small, large = km.summarize(results).itertuples()
    assert small.n_failed and small.plain_because == means.INCOMPLETE and large.gain > 2
    assert small.mean == pytest.approx(results["excess"].sel(n=8).mean().item())


def test_dropping_the_seeds_that_failed_leaves_every_mean_plain(declare):
    study = declare(
        n=[12, 80, 160], seeds=100, claims=[km.RateClaim("excess", -1)], variance_reduction=True
    )
    results = study.run()
    kept = results.dropna("seed", subset=["excess"])
    plain, table = kept.drop_vars(control_names(kept)), km.summarize(kept)
    assert table["mean"].values == pytest.approx(kept["excess"].mean("seed").values.ravel())
    assert set(table["plain_because"]) == {means.SELECTED}
    assert km.compare(kept, "n", 12).equals(km.compare(plain, "n", 12))
    assert study.judge(kept)["estimate"].equals(study.judge(plain)["estimate"])
    assert km.summarize(results.isel(seed=slice(10, None, 2)))["gain"].max() > 1


@pytest.mark.parametrize("law", [EqualClasses(), Twins()])
def test_a_law_whose_rows_are_not_independent_gets_no_controls(declare, law):
    study = declare(distributions=[law], seeds=20, variance_reduction=True, integration_points=256)
    assert set(km.summarize(study.run())["plain_because"]) == {means.NO_CONTROLS}


def test_it_can_be_turned_on_for_a_stored_study(declare, tmp_path, capsys):
    before = declare(seeds=30).run(store=tmp_path)
    study = declare(seeds=30, variance_reduction=True)
    after = study.run(store=tmp_path, progress=True)
    assert "180 results to compute, 60 already stored" in capsys.readouterr().err
    assert after[list(before)].equals(before) and after.equals(study.run())
    assert km.load(tmp_path).equals(after) and not store_status(tmp_path).missing


def test_the_option_is_true_or_false(declare):
    with pytest.raises(km.KarmicError, match="True or False"):
        declare(variance_reduction="no")


def test_they_pay_under_the_defaults_and_for_the_standard_outcomes():
    slope = km.Outcome("calibration_slope", summary="mean")
    least = {"excess": 3, "auc": 10, "brier": 10, slope: 10, "calibration_intercept": 10, "l1": 5}
    results = km.Study(
        "defaults",
        distributions=[km.FormulaLaw("y ~ .", [0.5] * 10, 10, prevalence=0.2)],
        estimators=[NEWTON],
        metrics=["f1"],
        outcomes=list(least),
        n=1000,
        seeds=150,
        variance_reduction=True,
    ).run()
    plain = results.drop_vars(control_names(results))
    for outcome, gain in least.items():
        adjusted, unadjusted = (km.summarize(it, outcome).iloc[0] for it in (results, plain))
        assert adjusted["gain"] > gain, outcome
        assert abs(adjusted["mean"] - unadjusted["mean"]) < 4 * unadjusted["se"], outcome
