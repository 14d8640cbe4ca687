import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import karmic_sim as km

VALUES = ["excess", "utility", "threshold", "status", "l1", "ks"]


@pytest.fixture(scope="module")
def whole(declare):
    study = declare(
        distributions=[km.GaussianMargin(2, 0.3, 2), km.HolderMargin(1)],
        estimators=[km.GLM(), km.NadarayaWatson("y ~ x1")],
        threshold_rules=["bisection", "oracle", "empirical"],
        metrics=["accuracy", "f1", "g_mean"],
        alpha=[0.5, 1],
        measures=["l1", "ks"],
    )
    return study, study.run()


def test_the_dataset_has_the_dimensions_of_the_design(whole):
    _, results = whole
    dims = ("distribution", "estimator", "threshold_rule", "n", "alpha", "metric", "seed")
    assert set(results.dims) == set(dims)
    assert {results[name].dims for name in ("excess", "utility", "threshold", "status")} == {dims}
    assert set(results["l1"].dims) == set(dims) - {"threshold_rule"}
    assert all(variable.attrs["long_name"] for variable in results.variables.values())
    assert abs(results["bayes_utility"] - results["utility"] - results["excess"]).max() < 1e-15
    assert (results["excess"] > 0).all()


def test_values_are_identical_on_two_workers(whole):
    study, results = whole
    assert study.run(workers=2)[VALUES].equals(results[VALUES])


@pytest.mark.parametrize(
    "cut",
    [
        {"n": [512]},
        {"metrics": ["g_mean"]},
        {"seeds": 2},
        {"estimators": [km.NadarayaWatson("y ~ x1")], "measures": ["ks", "l1"]},
        {
            "threshold_rules": ["empirical", "bisection"],
            "metrics": ["f1", "accuracy"],
            "alpha": [1],
        },
    ],
)
def test_values_do_not_depend_on_what_else_the_study_holds(whole, cut):
    study, results = whole
    part = study.replace(**cut).run()
    assert part[VALUES].equals(results[VALUES].sel(part.indexes))


def test_mcc_alone_is_recorded_as_not_quasi_concave(declare):
    results = declare(metrics=["f1", "g_mean", "tpr * tnr", "mcc"], seeds=1).run()
    assert list(results["quasi_concave"].values.ravel()) == [1, 1, 1, 0]


def test_another_root_seed_gives_other_values(declare):
    assert (declare().run()["excess"] != declare(root_seed=1).run()["excess"]).all()


def test_replay_gives_the_stored_value_from_the_named_stream(whole):
    study, results = whole
    labels = {"distribution": "gaussian_margin", "estimator": "glm", "threshold_rule": "bisection"}
    labels |= {"n": 512, "alpha": 1, "metric": "f1", "seed": 3}
    replication = study.replay(**labels)
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(512, 3, 0)))
    features, positive = km.Gaussian(2, 0.3, 2).sample(512, rng)
    theirs = sm.Logit(positive[:256], sm.add_constant(features[:256])).fit(disp=False)
    assert replication.excess == results["excess"].sel(labels)
    assert np.array_equal(replication.data, np.column_stack([positive, features]))
    np.testing.assert_allclose(replication.fit.params, theirs.params, rtol=1e-7)
    with pytest.raises(km.KarmicError, match="say which distribution"):
        study.replay(seed=0)


def test_mean_excess_agrees_with_the_reference_simulation(declare, reference_values):
    reference = reference_values("excess").query("n <= 16384")
    results = declare(
        distributions=[km.GaussianMargin(2, 0.3, 5)],
        threshold_rules=["oracle", "bisection", "empirical"],
        alpha=[0.5, 1, 2],
        n=[1024, 4096, 16384],
        seeds=400,
    ).run()
    scores = []
    for row in reference.itertuples():
        values = results["excess"].sel(alpha=row.alpha, n=row.n, threshold_rule=row.threshold_rule)
        scores.append((values.mean() - row.mean_excess) / np.hypot(values.std() / 20, row.se))
    assert np.abs(scores).max() < 3.5
    assert np.mean(np.square(scores)) < 2


def test_equal_laws_share_one_sample_and_one_fit(declare):
    fits = []

    class Counted:
        def fit(self, frame, *, rng=None):
            fits.append(len(frame))
            return km.GLM().fit(frame)

    declare(
        distributions=[km.GaussianMargin(2, 0.3, 2), km.Gaussian(2, 0.3, 2)],
        estimators=[Counted()],
        metrics=["f1", "mcc", "g_mean"],
        threshold_rules=["bisection", "oracle"],
        n=[256],
    ).run()
    assert fits == [128] * 4


def test_one_class_and_separation_are_recorded_and_not_redrawn(declare):
    study = declare(distributions=[km.Gaussian(3, 0.05)], n=[60], seeds=60)
    results = study.run().squeeze()
    for seed, status in enumerate(results["status"].values):
        data = study.replay(seed=seed).data
        train, tune = data[:30], data[30:]
        negative, positive = (train["x1"][train["y"] == label] for label in (0, 1))
        if positive.empty or not tune["y"].any():
            expected = 3
        elif negative.max() < positive.min() or positive.max() < negative.min():
            expected = -1
        else:
            expected = 0
        assert status == expected
    assert set(results["status"].values) == {-1, 0, 3}
    assert (results["excess"].isnull() == (results["status"] >= 2)).all()


class Moody:
    def fit(self, frame, *, rng=None):
        mood = rng.integers(4)
        if mood == 1:
            raise RuntimeError("no fit today")
        if mood == 2:
            warnings.warn("a rough fit", stacklevel=1)
        self.mood = mood
        return self

    def predict(self, frame):
        return np.full(len(frame), np.nan if self.mood == 3 else 0.4)


def test_exceptions_and_warnings_are_data_and_spare_the_other_estimators(declare):
    results = declare(estimators=[km.GLM(engine="newton"), Moody()], seeds=12).run()
    failed = km.failures(results)
    assert set(failed["estimator"]) == {"moody"}
    messages = failed["message"].str.partition(" for ")[0]
    assert set(zip(failed["status"], messages, strict=True)) == {
        (5, "RuntimeError: no fit today"),
        (1, "UserWarning: a rough fit"),
        (5, "DataError: the model predicts NaN"),
    }
    assert results["excess"].sel(estimator=["glm"]).equals(declare(seeds=12).run()["excess"])


def test_a_measure_that_fails_keeps_the_excess(declare):
    results = declare(measures={"odd": lambda run: 1 / (run.seed % 2)}).run()
    assert results["excess"].equals(declare().run()["excess"])
    assert km.failures(results)["message"].str.contains("ZeroDivisionError").sum() == 4
    assert list(results["odd"].isnull().values.ravel()) == [True, False] * 4


def test_a_measure_spans_the_rules_only_if_it_reads_the_threshold(declare):
    def miss(run):
        return abs(run.threshold - run.bayes_threshold)

    def brier(run):
        return run.expect(lambda eta, estimate: np.abs(eta - estimate))

    results = declare(measures=[miss, brier, "l1"], threshold_rules=["bisection", 0.5]).run()
    assert (results["miss"] == abs(results["threshold"] - results["bayes_threshold"])).all()
    assert "threshold_rule" not in results["brier"].dims
    np.testing.assert_allclose(results["brier"], results["l1"], rtol=2e-3)


def test_own_rules_get_the_truth_the_features_and_a_fresh_generator(declare):
    class Jittered:
        def bind(self, truth):
            self.centre = truth.bayes_threshold
            return self

        def choose(self, sample, metric):
            assert list(sample.features) == ["x1", "x2"]
            sample.scores[:] = 0
            return self.centre + sample.rng.random() / 100

    rules = {"one": Jittered(), "bisection": "bisection"}
    results = declare(threshold_rules=rules, metrics=["f1", "accuracy"]).run()
    jitter = results["threshold"].sel(threshold_rule="one") - results["bayes_threshold"]
    np.testing.assert_allclose(jitter.sel(metric="f1"), jitter.sel(metric="accuracy"), atol=1e-15)
    assert len(np.unique(jitter.sel(metric="f1"))) == 8
    untouched = results["excess"].sel(threshold_rule=["bisection"], metric=["f1"])
    assert untouched.equals(declare().run()["excess"])


def test_global_seeds_neither_freeze_nor_loosen_the_replications(declare):
    class Careless:
        def fit(self, frame, *, rng=None):
            rows = np.random.choice(len(frame), len(frame))  # noqa: NPY002
            np.random.seed(0)  # noqa: NPY002
            return km.GLM().fit(frame.iloc[rows])

    study = declare(estimators=[Careless(), RandomForestClassifier(n_estimators=3)], n=[256])
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = study.run()
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert first["excess"].equals(study.run()["excess"])
    assert len(np.unique(first["excess"])) == 8


def test_code_edited_after_the_declaration_is_not_served_old_values(declare, tmp_path):
    chosen = {"threshold": 0.2}

    class Constant:
        def choose(self, sample, metric):
            return chosen["threshold"]

    study = declare(threshold_rules=[Constant()])
    study.run(store=tmp_path / "store")
    chosen["threshold"] = 0.6
    assert (study.run(store=tmp_path / "store")["threshold"] == 0.6).all()


def test_a_misspecified_model_and_an_unknown_law_predict_nothing(declare):
    class Unknown(km.Gaussian):
        def eta(self, X):
            return super().eta(X)

    study = declare(
        distributions=[km.HolderMargin(), Unknown()],
        n=[256, 512, 1024],
        seeds=12,
        claims=["plug_in_rate"],
    )
    verdicts = study.judge(study.run())
    assert verdicts["predicted"].isna().all() and verdicts["estimate"].notna().all()
    assert set(verdicts["verdict"]) == {"inconclusive"}
    assert not verdicts["assumptions_met"].any()


@pytest.mark.parametrize("fitted", [False, True])
def test_the_excess_on_a_law_from_a_data_frame_is_an_exact_sum(declare, fitted):
    frame = sm.datasets.anes96.load_pandas().data[["vote", "selfLR", "age"]]
    frame = frame.rename(columns={"selfLR": "left-right"})
    model = (
        LogisticRegression().fit(frame.iloc[:, 1:], frame["vote"]) if fitted else km.GLM("vote ~ .")
    )
    gaps = pd.concat([frame, frame.head(2).assign(age=np.nan)])
    with pytest.warns(UserWarning, match="2 rows with missing values"):
        law = km.EmpiricalLaw(gaps, model, response="vote")
    run = declare(distributions=[law], n=[400]).replay(seed=0)

    eta = (
        model.predict_proba(frame.iloc[:, 1:])[:, 1] if fitted else model.fit(frame).predict(frame)
    )

    def f1(called):
        return 2 * eta[called].sum() / (called.sum() + eta.sum())

    best = max(f1(eta >= cut) for cut in eta)
    assert run.excess == pytest.approx(best - f1(run.fit.predict(frame) > run.threshold), abs=1e-13)
    assert list(run.data) == ["y", "left-right", "age"]
