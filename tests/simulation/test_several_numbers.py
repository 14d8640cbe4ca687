"""A user's measure that gives several numbers or a curve, of which the run finds out."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import karmic_sim as km

GLM = km.GLM(engine="newton")


def coef(run):
    return run.fit.params


def late(run):
    return {"always": run.seed} | ({"rare": run.n} if run.seed == 6 else {})


def quantiles_at(*levels):
    return lambda run: run.data["x1"].quantile(list(levels)).rename_axis("level")


def declarations(store):
    return len(list((store / "declarations").iterdir()))


@pytest.mark.parametrize(
    "design",
    [
        {"vary": {"dim": [1, 3]}},
        {"distributions": [km.by_n(lambda n: km.Gaussian(dim=n // 160))]},
        {"estimators": [km.GLM("y ~ x1"), GLM], "distributions": km.Gaussian(dim=3)},
    ],
)
def test_numbers_that_only_some_cells_have_are_kept(declare, design):
    study = declare(measures=[coef], **design)
    results = study.run()
    last = {dim: results[dim].values[-1] for dim in results["excess"].dims}
    assert (
        results["coef_x3"].sel({k: v for k, v in last.items() if k != "threshold_rule"})
        == (study.replay(**last).fit.params["x3"])
    )
    assert 0 < results["coef_x3"].count() < results["coef_x1"].count()
    assert km.failures(results).empty


def test_a_number_that_first_appears_at_a_late_seed_survives_the_store(declare, tmp_path):
    def study(seeds):
        return declare(measures=[late], seeds=seeds)

    assert "late_rare" not in study(3).run(store=tmp_path)
    results = study(9).run(store=tmp_path)
    assert (results["late_rare"].sel(seed=6) == results["n"]).all()
    assert results["late_rare"].count() == 2 and declarations(tmp_path) == 2
    declare().run(store=tmp_path)
    assert study(9).run(store=tmp_path, recheck=False).equals(results)
    assert study(9).run().equals(results) and declarations(tmp_path) == 3


def test_numbers_are_kept_where_the_first_fits_fail(declare):
    class Picky:
        def fit(self, frame, *, rng=None):
            assert len(frame) > 200
            return GLM.fit(frame)

    for about in ({"measures": [coef]}, {"measures": [coef], "outcomes": ["coef_x2"]}):
        results = declare(estimators=[Picky()], **about).run()
        assert results["coef_x2"].count(["seed"]).values.ravel().tolist() == [0, 4]


def test_a_declaration_calls_no_measure_and_a_crash_stays_in_its_process(declare):
    def fatal(run):
        if run.n == 256:
            os._exit(1)
        return {"a": 1.0, "b": 1.0}

    results = declare(measures=[fatal], seeds=1).run(time_limit=60)
    assert results["fatal_b"].sel(n=512).item() == 1 and results["excess"].count() == 2
    assert km.summarize(results, "fatal_a")["n_failed"].tolist() == [1, 0]


def test_a_declaration_that_names_one_number_is_checked(declare):
    claim = km.BoundClaim("coef_x3", at_most=1)
    study = declare(measures=[coef], vary={"dim": [1, 3]}, claims=claim, names={"coef_x1": "b"})
    assert "coef_x2" in study.run()
    with pytest.raises(km.KarmicError, match=r"unknown outcome 'coef_x9'.*Did you mean"):
        declare(measures=[coef], outcomes=["coef_x9"])


def test_a_study_that_has_not_run_reads_stored_numbers_as_its_outcomes(declare, tmp_path):
    declare(outcomes=[coef]).run(store=tmp_path)
    [part] = declare(outcomes=[coef]).subject(km.load(tmp_path)).parts
    assert not part.mismatch
    assert [it.variable for it in part.results.outcomes] == ["coef_Intercept", "coef_x1", "coef_x2"]


def test_any_text_may_name_a_number(declare, tmp_path):
    odd = {"I(age/10)": 1.0, "scaled__age": 2.0, "x ": 3.0}
    declare(measures={"a": lambda run: odd}).run(store=tmp_path)
    assert {name: km.load(tmp_path)[f"a_{name}"].mean() for name in odd} == odd


def test_a_series_with_a_named_numeric_index_is_one_variable(declare, tmp_path):
    study = declare(measures={"q": quantiles_at(0.9, 0.1 + 0.2)})
    results = study.run(store=tmp_path)
    assert results["level"].values.tolist() == [0.3, 0.9] and "q_0.9" not in results
    expected = np.quantile(study.replay(seed=2, n=512).data["x1"], [0.3, 0.9])
    assert_allclose(results["q"].sel(seed=2, n=512).squeeze(), expected)
    assert km.load(tmp_path).identical(results)
    table = km.summarize(results, km.Outcome("q", at=0.9))
    assert_allclose(table["estimate"], results["q"].sel(level=0.9).mean("seed").squeeze())


def test_curves_whose_points_differ_between_declarations_are_all_loaded(declare, tmp_path):
    runs = [
        declare(
            outcomes=["q", km.Outcome("net_benefit", at=levels)],
            measures={"q": quantiles_at(*levels)},
        ).run(store=tmp_path)
        for levels in [(0.1, 0.5), (0.5, 0.9)]
    ]
    joined = km.load(tmp_path, everything=True)
    for name, axis in {"q": "level", "net_benefit": "risk"}.items():
        assert joined[axis].values.tolist() == [0.1, 0.5, 0.9]
        for variable, run in zip((f"{name}_earlier_1", name), runs, strict=True):
            assert_array_equal(joined[variable].sel({axis: run[axis]}), run[name])
            assert_allclose(km.summarize(joined, variable)["mean"], km.summarize(run, name)["mean"])


def test_precision_waits_for_the_noisiest_point_of_a_curve(declare, tmp_path):
    def noisy(run):
        sds = np.array([0.01, 0.25 if run.n == 256 else 0.01])
        return pd.Series(run.rng.normal(1, sds), pd.Index([1, 2], name="k"))

    study = declare(outcomes=[noisy], precision=0.02, seeds=400)
    table = km.summarize(results := study.run(store=tmp_path), "noisy")
    assert (table["se"] <= 0.02 * table["mean"]).all()
    many, few = (table.query(f"n == {n}")["n_used"] for n in (256, 512))
    assert (few == 70).all() and many.between(100, 250).all()  # (0.25 / 0.02)² is 156.
    assert km.load(tmp_path).identical(results)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (lambda run: pd.Index([0, run.rng.random()], name="cut"), "index of the measure 'c' chan"),
        (lambda run: pd.Index([0, run.n], name="cut"), r"\(0, 256\), and also .* \(0, 512\)"),
        (lambda run: pd.Index([0, 1], name="cut" if run.seed < 3 else None), "named numbers"),
        (lambda run: pd.Index([0, 1], name="threshold"), "named 'threshold', which the results"),
    ],
)
def test_a_curve_without_a_fixed_axis_of_its_own_is_refused(declare, index, message):
    with pytest.raises(km.KarmicError, match=message):
        declare(measures={"c": lambda run: pd.Series([1.0, 2.0], index(run))}).run()


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (2.0, "one number here"),
        (pd.Series([1.0, 2.0], ["a", "a"]), "two numbers under one name"),
        (pd.Series([1.0, 2.0], pd.Index([0, np.inf], name="k")), "must be finite"),
    ],
)
def test_a_number_that_can_have_no_place_counts_as_failed(declare, odd, message):
    results = declare(measures={"m": lambda run: odd if run.seed == 1 else {"a": 1}}).run()
    assert km.summarize(results, "m_a")["n_failed"].tolist() == [1, 1]
    assert km.failures(results)["message"].str.contains(message).all()


@pytest.mark.parametrize("precision", [None, 0.5])
def test_a_measure_reads_its_cell_with_the_real_varied_values(declare, precision):
    def where(run):
        is_plain = run.cell["penalty"] is None
        return {"plain": is_plain, "glm": run.cell["estimator"] == "glm", "n": run.cell["n"]}

    def curve(run):
        return pd.Series([run.cell["penalty"] is None, 2], pd.Index([0, 1], name="k"))

    class Unpenalised:
        def fit(self, frame, *, rng=None):
            return GLM.fit(frame)

    results = declare(
        estimators={"glm": GLM, "own": Unpenalised()},
        vary={"penalty": [None, "firth"]},
        measures=[where, curve],
        n=[100],
        seeds=80 if precision else 2,
        precision=precision,
    ).run()
    run = results.isel(seed=slice(70))
    assert (run["where_plain"] == (run["penalty"] == "None")).all()
    assert (run["curve"].sel(k=0) == run["where_plain"]).all()
    assert (run["where_glm"] == (run["estimator"] == "glm")).all() and (run["where_n"] == 100).all()
    assert results["where_n"].isel(seed=slice(70, None)).isnull().all()


def test_an_integrand_of_three_arguments_gets_the_features(declare):
    def moments(run):
        return {
            "square": run.expect(lambda eta, estimate, features: features["x2"] ** 2),
            "positive": run.expect(lambda eta, estimate, features: eta * features["x1"]),
        }

    results = declare(measures=[moments], seeds=1).run()
    # The positives, 30% of the law, have a mean of 1 on x1.
    assert_allclose(results["moments_square"], 1, atol=0.01)
    assert_allclose(results["moments_positive"], 0.3, atol=0.003)
