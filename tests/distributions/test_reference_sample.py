"""Laws that are known only by a sampler: the error of their reference sample, and clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, ndtr

import karmic_sim as km
from karmic_sim.claims.view import cells
from karmic_sim.distributions.integrals import population
from karmic_sim.distributions.user_law import UserLaw
from karmic_sim.measures.built_in import MEASURES
from karmic_sim.results.view import Results

EXACT = km.Gaussian(2.0, 0.3, 2)
FIXED = {"split": 0.5, "threshold_rules": [0.4], "integration_points": 2048}


@dataclass(frozen=True)
class Sampled:
    """`EXACT` without its closed forms. Each salt gives it another reference sample."""

    salt: int = 0

    def sample(self, n, rng):
        return EXACT.sample(n, np.random.default_rng([self.salt, rng.integers(2**62)]))

    def eta(self, X):
        return EXACT.eta(X)


class WithConfusion(Sampled):
    def confusion(self, threshold):
        return EXACT.confusion(threshold)


@dataclass(frozen=True)
class Tilted:
    """A model that ignores its rows, so that only the integration can err."""

    tilt: float

    def fit(self, frame, *, rng=None):
        return self

    def predict(self, frame):
        return expit(2 * frame["x1"] + self.tilt * frame["x2"] + logit(0.3)).to_numpy()

    def exact(self):
        spread, cut = np.hypot(2, self.tilt), logit(0.4) - logit(0.3)
        tp, fp = 0.3 * ndtr((2 - cut) / spread), 0.7 * ndtr((-2 - cut) / spread)
        f1 = 2 * tp / (tp + fp + 0.3)
        return {
            "utility": f1,
            "f1": f1,
            "auc": ndtr(8**0.5 / spread),
            "sensitivity": tp / 0.3,
            "calibration_slope": 4 / spread**2,
        }


def f1(replication):
    tp, fp, fn, _ = replication.confusion
    return 2 * tp / (2 * tp + fp + fn)


@pytest.fixture(scope="module")
def small_reference():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(population, "REFERENCE_ROWS", 2**13)
        yield
    population._kept.cache_clear()


@pytest.fixture(scope="module")
def many_references(declare, small_reference):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(UserLaw, "is_clustered", False)  # The trial is slow, and is tested below.
        return declare(
            distributions=[Sampled()],
            vary={"salt": list(range(60))},
            estimators={"near": Tilted(0.8), "far": Tilted(1.0)},
            measures=["auc", "sensitivity", "calibration_slope", f1],
            outcomes=["excess", km.Outcome("net_benefit", at=0.4)],
            n=[64],
            seeds=6,
            **FIXED,
        ).run(workers=0)


def assert_calibrated(errors, stated):
    """Over 60 references, 95% limits cover at least 51 times, and are not twice too wide."""
    assert (np.abs(errors) < 1.96 * stated).sum() >= stats.binom.ppf(0.001, 60, 0.95)
    assert np.mean(stated**2) < 4 * np.mean(errors**2)


@pytest.mark.parametrize("name", [*Tilted(0).exact(), "excess"])
def test_means_and_differences_cover_their_closed_forms(many_references, name):
    best = EXACT.bayes_rule("f1").utility
    near, far = (
        exact.get(name, best - exact["utility"])
        for exact in (Tilted(0.8).exact(), Tilted(1).exact())
    )
    table = km.summarize(many_references, name).query("estimator == 'near'")
    assert_calibrated(table["mean"] - near, table["se"])
    pairs = km.compare(many_references, "estimator", "near", name)
    assert_calibrated(pairs["difference"] - (far - near), pairs["se"])
    covers = (pairs["ratio_low"] < far / near) & (far / near < pairs["ratio_high"])
    assert covers.sum() >= stats.binom.ppf(0.001, 60, 0.95)
    bias = km.performance(many_references, name, truth=near).query("estimator == 'near'")
    assert_calibrated(bias["bias"], bias["bias_se"])


def test_a_curve_covers_its_closed_form(many_references):
    exact = Tilted(0.8).exact()
    tp = 0.3 * exact["sensitivity"]
    fp = 2 * tp / exact["utility"] - tp - 0.3
    table = km.summarize(many_references, "net_benefit").query("estimator == 'near'")
    assert_calibrated(table["mean"] - (tp - fp * 0.4 / 0.6), table["se"])


def test_every_measure_that_is_an_integral_has_a_value_on_each_part(declare, small_reference):
    names = [name for name in MEASURES if name not in ("slack", "cutpoint", "bayes_cutpoint")]
    results = declare(distributions=[Sampled()], measures=names, n=[200], seeds=1, **FIXED).run()
    parts = [name for name in results.data_vars if name.startswith("part__")]
    assert "part__roc_curve__7" in parts and "part__auc__0" in parts
    for name in parts:
        assert (results[name].isnull() == results[name.split("__")[1]].isnull()).all(), name


def test_a_truth_from_the_reference_brings_its_error(many_references):
    table = km.performance(many_references, "threshold", truth="bayes_threshold")[:60]
    exact = 0.4 - EXACT.bayes_rule("f1").threshold
    assert_calibrated(table["bias"] - exact, table["bias_se"])
    shortfall = km.performance(many_references, "utility", truth="bayes_utility")
    assert_allclose(shortfall["bias_se"], km.summarize(many_references)["se"])


def test_a_claim_has_the_error_in_a_level_and_not_in_a_slope_that_shares_it(
    declare, small_reference
):
    study = declare(distributions=[Sampled()], estimators=[Tilted(1.0)], seeds=30, **FIXED)
    results = study.run(workers=0)
    (cell,), row = cells(Results(results), "utility"), km.summarize(results, "utility").iloc[0]
    series = cell.series("utility")
    level, slope = series.combine(np.array([1.0, 0])), series.combine(np.array([1.0, -1]))
    assert level.margin() == pytest.approx(1.96 * row["se"] / row["mean"], rel=0.05)
    values = cell.values("utility")
    of_seeds = np.hypot(*stats.sem(values, axis=1) / values.mean(axis=1))
    assert slope.error < 1.5 * of_seeds < level.error


def test_results_without_parts_take_the_utilitys_error_from_the_bayes_utility(many_references):
    older = many_references.drop_vars([name for name in many_references if "part__" in name])
    table = km.summarize(older, "utility").query("estimator == 'near'")
    assert_calibrated(table["mean"] - Tilted(0.8).exact()["utility"], table["se"])


def test_precision_stops_although_the_reference_rules_it_out(declare, small_reference):
    study = declare(
        distributions=[Sampled()],
        estimators=[Tilted(1.0)],
        outcomes=["utility"],
        n=[64],
        seeds=1000,
        precision=0.002,
        **FIXED,
    )
    row = km.summarize(study.run(workers=0), "utility", precision=0.002).iloc[0]
    assert row["n_used"] < 1000 and row["seeds_needed"] == np.inf
    assert row["se"] > row["reference_se"] > 0.002 * row["mean"]


def test_just_the_laws_that_are_scored_on_a_reference_have_its_error(declare, small_reference):
    sampled = {
        "confusion": WithConfusion(),
        "formula": km.FormulaLaw("y ~ x1 * x2", [1, 0.5, 0.3], 2),
        "test": km.Shifted(EXACT, Sampled()),
        "noisy": km.LabelNoise(Sampled(), 0.1),
    }
    exact = {"exact": EXACT, "train": km.Shifted(Sampled(), EXACT)}
    study = declare(
        distributions=sampled | exact, estimators=[Tilted(1.0)], n=[64], seeds=20, **FIXED
    )
    table = km.summarize(study.run(workers=0), "utility")
    assert table.query("reference_se > 0")["distribution"].tolist() == list(sampled)


@dataclass(frozen=True)
class Centres:
    spread: float = 1.0
    size: int | None = None
    """Of a centre. Without it there are ten."""

    def sample(self, n, rng):
        centre = np.arange(n) // self.size if self.size else rng.integers(10, size=n)
        effect = self.spread * rng.normal(size=centre.max() + 1)[centre]
        X = np.column_stack([rng.normal(size=n), effect])
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return expit(np.asarray(X).sum(axis=1) - 1.5)


class NamedCentres(Centres):
    def sample(self, n, rng):
        X, y = super().sample(n, rng)
        return pd.DataFrame(X, columns=["x", "effect"]), y


class EqualClasses:
    def sample(self, n, rng):
        labels = np.arange(n) < n // 2
        return (rng.normal(size=n) + 2 * labels - 1)[:, None], labels

    def eta(self, X):
        return expit(2 * X[:, 0])


class Awkward:
    def sample(self, n, rng):
        X = pd.DataFrame(
            {
                "heavy": rng.standard_cauchy(n),
                "rare": rng.random(n) < 1e-4,
                "text": rng.choice(["a", "b", "c"], n),
                "holed": np.where(rng.random(n) < 0.3, np.nan, 1.0),
            }
        )
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return expit(X["heavy"]).to_numpy()


def test_clusters_are_told_from_fixed_class_sizes_and_independent_rows():
    assert all(UserLaw(law).is_clustered for law in (Centres(), Centres(0.01), Centres(size=3)))
    assert not any(UserLaw(law).is_clustered for law in (EqualClasses(), Awkward(), Sampled()))


def test_a_law_with_centre_effects_is_scored_on_the_population_of_centres(declare, monkeypatch):
    monkeypatch.setattr(population, "REFERENCE_ROWS", 2**18)
    grid = np.linspace(-7, 7, 701)
    mass = stats.norm.pdf(grid) / stats.norm.pdf(grid).sum()
    risk = expit(grid[:, None] + grid - 1.5) @ mass
    cases, controls = mass * risk / (mass @ risk), mass * (1 - risk) / (mass @ (1 - risk))
    study = declare(
        distributions=[NamedCentres()],
        estimators=[km.GLM("y ~ x", engine="newton")],
        outcomes=["auc"],
        n=[1000],
        seeds=10,
    )
    results = study.run(workers=0)
    row = km.summarize(results, "auc").iloc[0]
    assert abs(row["mean"] - cases @ (controls.cumsum() - controls / 2)) < 4 * row["se"] < 0.01
    assert results["positive_rate"].item() == pytest.approx(mass @ risk, abs=0.007)


def test_values_that_were_scored_on_one_draw_are_not_reused(declare, small_reference, tmp_path):
    changes = {"distributions": [Centres()], "n": [200], "seeds": 2, **FIXED}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(UserLaw, "is_clustered", False)
        one_draw = declare(**changes).run(store=tmp_path, workers=0)
    resumed = declare(**changes).run(store=tmp_path, workers=0)
    assert resumed["utility"].equals(declare(**changes).run(workers=0)["utility"])
    assert (resumed["utility"] != one_draw["utility"]).all()
