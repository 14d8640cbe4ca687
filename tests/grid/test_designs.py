"""by_n, Shifted, LabelNoise, exclude, and vary on rules."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit, ndtr
from sklearn.svm import LinearSVC

import karmic_sim as km

GLM = km.GLM(engine="newton")


@dataclass
class Costly:
    cost: float = 1.0

    def choose(self, sample, metric):
        return 1 / (1 + self.cost)


def accuracy(cut, prior):
    """Of x1 > cut on the Gaussian law whose class means are at ±1."""
    return prior * ndtr(1 - cut) + (1 - prior) * ndtr(1 + cut)


def test_the_excess_under_a_shift_of_prior_has_its_closed_form(declare):
    law = km.Shifted(train=km.Gaussian(prior=0.5), test=km.Gaussian())
    study = declare(
        distributions=[law], metrics=["accuracy"], threshold_rules=[0.5], n=[200_000], seeds=2,
        vary={"test.prior": [0.1]},
    )  # fmt: skip
    results, run = study.run(), study.replay(seed=0)
    best, (intercept, slope) = accuracy(-logit(0.1) / 2, 0.1), run.fit.params
    assert run.data["y"].mean() == pytest.approx(0.5, abs=0.005)
    assert run.excess == pytest.approx(best - accuracy(-intercept / slope, 0.1), abs=1e-12)
    assert_allclose(results["excess"], best - accuracy(0, 0.1), atol=0.003)
    assert results["positive_rate"].item() == pytest.approx(0.1)
    assert results["fixed_problem"].item() == 0


def test_the_excess_under_label_noise_has_its_closed_form(declare):
    @dataclass
    class Noisy:
        """The exact η of the noisy labels, so that a cut at 0.5 is one at η = 2/3."""

        def fit(self, frame, *, rng=None):
            return self

        def predict(self, frame):
            return 0.1 + 0.6 * expit(2 * frame["x1"] + logit(0.3))

    study = declare(
        distributions=[km.LabelNoise(km.Gaussian(prior=0.3), rate={0: 0.1, 1: 0.3})],
        estimators=[Noisy(), GLM], metrics=["accuracy"], threshold_rules=[0.5], n=[200_000],
        seeds=1,
    )  # fmt: skip
    best = accuracy(-logit(0.3) / 2, 0.3)
    run = study.replay(seed=0, estimator="noisy")
    assert run.excess == pytest.approx(
        best - accuracy((logit(2 / 3) - logit(0.3)) / 2, 0.3), rel=0.01
    )
    for half in (run.data[:100_000], run.data[100_000:]):
        assert half["y"].mean() == pytest.approx(0.3 * 0.7 + 0.7 * 0.1, abs=0.005)
    run = study.replay(seed=0, estimator="glm")
    intercept, slope = run.fit.params
    assert run.excess == pytest.approx(best - accuracy(-intercept / slope, 0.3), abs=1e-12)


def test_noise_flips_the_labels_of_the_clean_laws_own_rows(declare):
    clean = km.Gaussian()
    twice = km.LabelNoise(km.LabelNoise(clean, 0.2), 0.2)
    laws = {"clean": clean, "none": km.LabelNoise(clean, 0), "once": twice.law, "twice": twice}
    study = declare(distributions=laws, n=[40_000])
    data = {name: study.replay(seed=0, distribution=name).data for name in laws}
    assert data["none"].equals(data["clean"]) and data["once"]["x1"].equals(data["clean"]["x1"])
    flipped = [(data[name]["y"] != data["clean"]["y"]).mean() for name in ("once", "twice")]
    assert_allclose(flipped, [0.2, 0.32], atol=0.01)


def test_by_n_gives_at_each_size_the_cells_of_what_it_returns(declare):
    def parts(n):
        return {
            "distributions": km.Gaussian(prior=4 * n**-0.5, dim=n // 128),
            "estimators": km.GLM("y ~ ." if n > 256 else "y ~ x1", engine="newton"),
            "threshold_rules": 100 / n,
            "methods": LinearSVC(C=1 / n),
        }

    sized = {field: [km.by_n(lambda n, field=field: parts(n)[field])] for field in parts(256)}
    results = declare(**sized, vary={"separation": [1.5]}, seeds=2).run()
    assert results["threshold_rule"].values.tolist() == ["fixed", "own"]
    for n in (256, 512):
        alone = declare(**parts(n), vary={"separation": [1.5]}, n=[n], seeds=2).run()
        assert "n" not in alone["bayes_utility"].dims
        assert_array_equal(results["excess"].sel(n=[n]), alone["excess"])
        assert results["bayes_utility"].sel(n=n).item() == alone["bayes_utility"].item()
    assert not results["fixed_problem"].any()


def test_a_claim_of_the_paper_is_outside_its_assumptions_where_the_problem_moves(declare):
    laws = {
        "fixed": km.Gaussian(),
        "moving": km.by_n(lambda n: km.Gaussian(dim=n // 64)),
        "noisy": km.LabelNoise(km.Gaussian(), 0.2),
    }
    study = declare(
        distributions=laws, n=[256, 512, 1024], claims=["plug_in_rate", "bayes_threshold"]
    )
    verdicts = study.judge(study.run()).query("claim == 'plug_in_rate'")
    assert verdicts["assumptions_met"].tolist() == [True, False, False]


def test_an_excluded_cell_has_status_8_and_changes_no_other(declare, tmp_path):
    estimators = {"glm": GLM, "wide": km.GLM("y ~ x1 + x3", engine="newton")}
    study = declare(
        estimators=estimators,
        vary={"dim": [2, 3]},
        measures=["l1"],
        exclude=lambda estimator, dim, n: estimator == "wide" and (dim < 3 or n > 256),
    )
    results = study.run(store=tmp_path)
    wide = results["status"].sel(estimator="wide", seed=0).squeeze().transpose("dim", "n")
    assert wide.values.tolist() == [[8, 8], [0, 8]]
    assert_array_equal(results["excess"].sel(estimator=["glm"], dim=2), declare().run()["excess"])
    for table in (km.summarize(results), km.summarize(results, "l1")):
        assert len(table) == 5 and not table["n_failed"].any()
    assert km.compare(results, "estimator", "glm")[["dim", "n", "n_failed"]].values.tolist() == [
        [3, 256, 0]
    ]
    assert km.failures(results).empty and km.load(tmp_path).equals(results)
    with pytest.raises(km.KarmicError, match="not part of the design"):
        study.replay(seed=0, estimator="wide", dim=2, n=256)


@pytest.mark.parametrize(
    "exclude",
    [
        lambda prior, n: prior * n < 100,
        lambda cell: cell.positive_rate * cell["n"] < 100,
        lambda **known: known["distribution_prior"] * known["n"] < 100,
        lambda n, cost=1: n * cost < 300,
    ],
)
def test_exclude_names_what_it_needs(declare, exclude):
    assert declare(exclude=exclude, seeds=1).run()["status"].values.ravel().tolist() == [8, 0]


def test_vary_reaches_a_rule_and_warns_where_an_estimator_has_the_name(declare):
    @dataclass
    class Weighted:
        cost: float = 1.0

        def fit(self, frame, *, rng=None):
            return GLM.fit(frame)

    def thresholds(name, estimator):
        study = declare(
            estimators=[estimator],
            threshold_rules=[Costly()],
            vary={name: [1, 3]},
            n=[256],
            seeds=1,
        )
        return study.run()["threshold"].values.ravel().tolist()

    assert thresholds("cost", GLM) == thresholds("threshold_rule.cost", Weighted()) == [0.5, 0.25]
    with pytest.warns(UserWarning, match="only the estimator's is varied"):
        assert thresholds("cost", Weighted()) == [0.5, 0.5]


class Remembering:
    def sample(self, n, rng):
        self.slope = 20 / np.sqrt(n)
        X = rng.standard_normal((n, 1))
        return X, rng.random(n) < self.eta(X)

    def eta(self, X):
        return expit(self.slope * X[:, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"distributions": [Remembering()]}, "km.by_n"),
        ({"distributions": [km.LabelNoise(Remembering(), 0.1)]}, "km.by_n"),
        ({"distributions": [km.Observed(Remembering(), test=lambda rows, rng: rows)]}, "km.by_n"),
        (
            {"distributions": [km.by_n(lambda n: km.Gaussian(prior=n / 300))]},
            "by_n at n=512: prior",
        ),
        ({"estimators": [km.by_n(lambda n: {256: GLM}[n])]}, "by_n at n=512 raised KeyError"),
        (
            {"distributions": [km.by_n(lambda n: GLM if n > 300 else km.Gaussian())]},
            "n=512: GLM is not a distr",
        ),
        ({"threshold_rules": [km.by_n(lambda n: 0.5 if n > 300 else "oracle")]}, "changes kind"),
        ({"distributions": [km.Shifted(km.Gaussian(dim=2), km.Gaussian(dim=3))]}, "same features"),
        ({"exclude": lambda n: n > 0}, "removes every cell"),
        ({"exclude": lambda estimater: estimater == "glm"}, "Did you mean 'estimator'"),
        ({"exclude": lambda n, size: n > size}, "unknown parameter of a cell: 'size'"),
        ({"exclude": ["glm"]}, "must be a function"),
    ],
)
def test_a_bad_design_is_refused_at_declaration(declare, changes, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(**changes)


@pytest.mark.parametrize("rate", [-0.1, 1, "a lot", {2: 0.1}, (0.1, 0.2)])
def test_a_bad_rate_of_noise_is_refused(rate):
    with pytest.raises(km.KarmicError, match="rate must be"):
        km.LabelNoise(km.Gaussian(), rate)


def test_every_piece_is_bit_identical_on_two_workers(declare):
    class Coin:
        def fit(self, frame, *, metric, rng):
            self.cut = rng.normal()
            return self

        def predict(self, frame):
            return frame["x1"] > self.cut

    def both(run):
        return {"tp": run.confusion[0], "draw": run.rng.random()}

    skewed = {"x1": stats.gamma(2), "site": ["a", "b"]}
    study = declare(
        distributions={
            "formula": km.FormulaLaw("y ~ x1 * site", [1, 0.5, -0.3], skewed, prevalence=0.3),
            "growing": km.by_n(lambda n: km.FormulaLaw("y ~ x1", [1], n // 64, correlation=0.2)),
            "shifted": km.Shifted(km.Gaussian(), km.Gaussian(prior=0.2)),
            "noisy": km.LabelNoise(km.Gaussian(), 0.1),
        },
        threshold_rules=[Costly()],
        methods={
            "crossed": km.TwoStep(GLM, cv=2),
            "svm": LinearSVC(),
            "made": lambda metric: km.TwoStep(GLM, metric, threshold_rule="empirical"),
            "coin": Coin(),
        },
        measures=[both],
        outcomes=["auc", "calibration_slope", "ppv"],
        vary={"cost": [1, 2]},
        exclude=lambda distribution, estimator: (distribution, estimator) == ("formula", "svm"),
        seeds=2,
        integration_points=1024,
    )
    here = study.run()
    assert ((here["status"] <= 1) | (here["status"] == 8)).all()
    assert here.equals(study.run(workers=2))
