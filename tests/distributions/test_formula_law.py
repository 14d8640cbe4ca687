import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, logit, ndtr
from sklearn.metrics import roc_auc_score

import karmic_sim as km
from karmic_sim.identity.fingerprint import fingerprint

CLINIC = {
    "age": stats.norm(50, 10),
    "smoker": stats.bernoulli(0.2),
    "dose": stats.lognorm(0.5),
    "site": {"north": 0.5, "east": 0.3, "south": 0.2},
}


def frame_of(law, n):
    X, y = law.sample(n, np.random.default_rng(0))
    return pd.DataFrame(X, columns=law.columns).assign(y=y)


@pytest.mark.parametrize(
    ("formula", "coefficients", "features", "link"),
    [
        ("y ~ x1 * x2 + x3", [1, 0.5, 0.3, -0.4], 3, "logit"),
        ("y ~ .", [0.04, 0.7, -0.3, 0.2, -0.4], CLINIC, "probit"),
    ],
)
def test_a_glm_on_a_million_rows_recovers_the_law(formula, coefficients, features, link):
    law = km.FormulaLaw(
        formula, coefficients, features, correlation=0.3, prevalence=0.05, link=link
    )
    frame = frame_of(law, 10**6)
    table = km.GLM(formula, link=link, engine="newton").fit(frame).summary().table
    assert law.params.iloc[1:].tolist() == coefficients
    assert list(table.index) == list(law.params.index)
    assert (abs(table["estimate"] - law.params) < 3.5 * table["std_error"]).all()
    assert abs(frame["y"].mean() - 0.05) < 3.5 * np.sqrt(0.05 * 0.95 / len(frame))


def test_the_features_have_their_margins_and_the_copulas_rank_correlation():
    frame = frame_of(km.FormulaLaw("y ~ age", [0.01], CLINIC, correlation=0.5), 100_000)
    assert stats.kstest(frame["dose"], CLINIC["dose"].cdf).pvalue > 0.001
    assert frame["smoker"].mean() == pytest.approx(0.2, abs=0.005)
    assert frame["site"].value_counts(normalize=True).to_dict() == pytest.approx(
        CLINIC["site"], abs=0.006
    )
    ranks = stats.spearmanr(frame["age"], frame["dose"]).statistic
    assert ranks == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "x3, x1, x2\n1,0.1,0.2\n0.1,1,0.8\n0.2,0.8,1",
        ",x3,x1,x2\nx2,0.2,0.8,1\nx3,1,0.1,0.2\nx1,0.1,1,0.8",
        "x3,x1,x2,\n1,0.1,0.2,\n0.1,1,0.8,\n0.2,0.8,1,\n,,,",
        "x3,x1,x2,other\n1,0.1,0.2,0\n0.1,1,0.8,0\n0.2,0.8,1,0\n0,0,0,1",
    ],
)
def test_a_correlation_table_is_matched_by_its_labels(text):
    law = km.FormulaLaw("y ~ .", [1, 1, 1], 3, correlation=pd.read_csv(io.StringIO(text)))
    assert_allclose(law.correlation, [[1, 0.8, 0.1], [0.8, 1, 0.2], [0.1, 0.2, 1]])


def test_repeated_categories_count():
    law = km.FormulaLaw("y ~ smoker", [1], {"smoker": ["no", "no", "yes", "no"]})
    assert (frame_of(law, 50_000)["smoker"] == "yes").mean() == pytest.approx(0.25, abs=0.007)


def test_a_discrete_feature_keeps_its_probabilities_at_a_fractional_loc():
    values = frame_of(km.FormulaLaw("y ~ a", [0.1], {"a": stats.poisson(3, loc=0.1)}), 50_000)["a"]
    shares = [np.isclose(values, count + 0.1).mean() for count in range(9)]
    assert_allclose(shares, stats.poisson(3).pmf(range(9)), atol=0.007)


@pytest.mark.parametrize(
    "margin",
    [
        stats.Normal(mu=1, sigma=2),
        stats.truncate(stats.Normal(), 0, 2),
        stats.exponnorm(1.5, loc=100, scale=10),
        stats.vonmises(4),
    ],
)
def test_newer_distributions_and_those_without_a_quantile_formula_are_drawn(margin):
    law = km.FormulaLaw("y ~ a", [0.1], {"a": margin})
    key = fingerprint(law)
    assert stats.kstest(frame_of(law, 20_000)["a"], margin.cdf).pvalue > 0.001
    assert key == fingerprint(pickle.loads(pickle.dumps(law)))


def test_a_polars_frame_is_the_same_law_as_a_pandas_one():
    polars, rows = pytest.importorskip("polars"), {"a": [-1.0, 0, 1, 2], "b": list("uvuv")}
    first, second = (
        km.FormulaLaw("y ~ .", [1, 2], it.DataFrame(rows), prevalence=0.3) for it in (polars, pd)
    )
    assert_allclose(first.eta(polars.DataFrame(rows)), second.eta(pd.DataFrame(rows)))


def test_a_term_that_is_rarely_undefined_is_named():
    law = km.FormulaLaw("y ~ log(age)", [2], {"age": stats.norm(60, 10)})
    assert np.isnan(law.eta(pd.DataFrame({"age": [40, np.nan]}))).tolist() == [False, True]
    with pytest.raises(km.KarmicError, match=r"log\(age\) is undefined in 1 of 2"):
        law.eta(pd.DataFrame({"age": [40, -1]}))


def test_learned_terms_are_frozen():
    law = km.FormulaLaw("y ~ poly(x1, 2) + scale(x2)", [100, 50, 1], features=2)
    X, _ = law.sample(50, np.random.default_rng(0))
    assert_allclose(law.eta(X[:3]), law.eta(X)[:3], rtol=1e-12)


def test_an_offset_has_a_coefficient_of_one():
    offset, plain = (
        km.FormulaLaw(formula, coefficients, features=2, prevalence=0.2)
        for formula, coefficients in (("y ~ x1 + offset(x2)", [0.5]), ("y ~ .", [0.5, 1]))
    )
    X, _ = plain.sample(20, np.random.default_rng(0))
    assert_allclose(offset.eta(X), plain.eta(X), atol=1e-4)
    assert offset.closed_forms().linear_index is None


@pytest.mark.parametrize("features, is_pearsons", [(3, True), (CLINIC, False)])
def test_a_laws_words_say_when_its_correlation_is_only_the_copulas(features, is_pearsons):
    law = km.FormulaLaw("y ~ .", features=features, correlation=0.2, auc=0.7)
    assert ("copula" not in " ".join(law.words(()))) == is_pearsons


def test_a_laws_words_keep_its_offset_and_give_no_value_to_what_is_varied():
    law = km.FormulaLaw("y ~ x1 + offset(x2)", [0.5], features=2)
    assert "= 0.5\u00a0x1 + offset(x2)." in law.words(()).sentences
    assert "x1" not in law.words({"formula"}).sentences
    equal = km.FormulaLaw("y ~ .", features=2, auc=0.8)
    assert "are equal" in equal.words(()).sentences
    assert "are equal" not in equal.words({"x1"}).sentences


def test_the_rows_of_a_frame_are_the_whole_population(declare):
    rows = pd.DataFrame({"odd name": [0.0, 1, 2, 3], "group": list("abab"), "y": [1, 0, 0, 1]})
    law = km.FormulaLaw("y ~ .", [1.0, -0.5], rows, prevalence=0.3)
    assert law.eta(rows).mean() == pytest.approx(0.3, abs=1e-12)
    assert_allclose(np.diff(logit(law.eta(rows))), [0.5, 1.5, 0.5])
    results = declare(distributions=[law], seeds=1).run()
    assert results["positive_rate"].item() == pytest.approx(0.3)
    assert not results["excess_error"].any()


@pytest.mark.parametrize("dim", [1, 60])
def test_a_linear_fit_has_the_utility_of_a_double_integral(declare, dim):
    slopes = np.linspace(1, -0.5, dim) / np.sqrt(dim)
    features = {f"v{at}": stats.norm(at / dim, 1 + at % 2) for at in range(dim)}
    law = km.FormulaLaw("y ~ .", slopes, features, correlation=0.2, prevalence=0.2)
    study = declare(distributions=[law], n=[2000], seeds=1)
    run = study.replay(seed=0)
    mean, scale = np.array([(each.mean(), each.std()) for each in features.values()]).T
    covariance = np.outer(scale, scale) * (0.2 + 0.8 * np.eye(dim))
    params = np.array([law.params, run.fit.params])
    centres = params[:, 0] + params[:, 1:] @ mean - [0, logit(run.threshold)]
    (true, both), (_, fitted) = params[:, 1:] @ covariance @ params[:, 1:].T
    slope, noise = both / np.sqrt(true), np.sqrt(max(fitted - both**2 / true, 1e-24))

    def share(weight):
        def integrand(z):
            called = ndtr((centres[1] + slope * z) / noise)
            return stats.norm.pdf(z) * called * weight(centres[0] + np.sqrt(true) * z)

        return integrate.quad(integrand, -9, 9, points=[-centres[1] / slope], epsabs=1e-13)[0]

    results = study.run()
    assert results["utility"].item() == pytest.approx(
        2 * share(expit) / (share(lambda _: 1) + 0.2), abs=1e-10
    )
    assert results["excess_error"].item() == 0
    assert results["positive_rate"].item() == pytest.approx(0.2, abs=1e-12)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_closed_forms_agree_with_a_sample(link):
    law = km.FormulaLaw("y ~ .", [-0.5, 0.3, 0.4], 3, correlation=-0.3, intercept=-1, link=link)
    forms, rng = law.closed_forms(), np.random.default_rng(0)
    X, y = law.sample(400_000, rng)
    called = law.eta(X) > 0.3
    counted = [(called & y).mean(), (called & ~y).mean(), (~called & y).mean()]
    assert_allclose(forms.confusion(0.3)[:3], counted, atol=0.003)
    above = [sum(forms.confusion(at)[:2]) for at in (0.3 - 1e-5, 0.3 + 1e-5)]
    assert forms.density(0.3) == pytest.approx((above[0] - above[1]) / 2e-5, rel=1e-6)
    points = rng.random((100_000, 3))
    rows = forms.from_uniform(points)
    assert_allclose(np.cov(rows.T), np.cov(X.T), atol=0.02)
    assert (np.diff(law.eta(rows)[points[:, 0].argsort()]) > -1e-12).all()
    densest = forms.density(np.linspace(1e-4, 1 - 1e-4, 9999)).max()
    assert link == "cloglog" or law.facts(0.3).density_bound == pytest.approx(densest, rel=1e-3)


def test_the_rate_claims_have_their_assumptions(declare):
    law = km.FormulaLaw("y ~ .", [1, 0.5, 0], 3, correlation=0.3, prevalence=0.3)
    study = declare(distributions=[law], n=[512, 2048, 8192], seeds=60, claims=["plug_in_rate"])
    (verdict,) = study.judge(study.run()).itertuples()
    assert verdict.assumptions_met and verdict.predicted == -1
    assert verdict.low < -1 < verdict.high


def test_vary_reaches_the_prevalence_and_each_coefficient(declare):
    law = km.FormulaLaw("y ~ x1 * x2", [1, 0.5, 0.3], 2, prevalence=0.5)
    study = declare(distributions=[law], vary={"prevalence": [0.1], "x1:x2": [0, 2]}, seeds=1)
    varied = study.replay(seed=0, n=256, **{"x1:x2": 2}).law
    assert varied.params.iloc[1:].tolist() == [1, 0.5, 2]
    assert frame_of(varied, 200_000)["y"].mean() == pytest.approx(0.1, abs=0.003)


def test_an_auc_gives_the_published_design_of_samplesizedev():
    law = km.FormulaLaw("y ~ .", features=10, auc=0.85, prevalence=0.2)
    assert law.params["Intercept"] == pytest.approx(-2.0744, abs=5e-5)
    assert_allclose(law.params.iloc[1:], 0.55666, atol=5e-6)


@pytest.mark.parametrize(
    "given",
    [
        {"formula": "y ~ x1 * x2 + offset(x3 / 2)", "features": 3, "intercept": -1},
        {"formula": "y ~ x1 + x2", "features": 2, "intercept": -2, "link": "cloglog"},
        {"formula": "y ~ smoker + site", "features": CLINIC, "prevalence": 0.3, "link": "probit"},
    ],
)
def test_a_large_sample_has_the_declared_auc(given):
    law = km.FormulaLaw(**given, auc=0.8)
    X, y = law.sample(200_000, np.random.default_rng(0))
    assert roc_auc_score(y, law.eta(X)) == pytest.approx(0.8, abs=0.004)


def test_vary_reaches_the_auc_and_keeps_the_ratios_of_the_coefficients(declare):
    law = km.FormulaLaw("y ~ .", [2, -1], 2, auc=0.6, prevalence=0.3)
    varied = declare(distributions=[law], vary={"auc": [0.9]}).replay(seed=0, n=256).law
    assert varied.params["x1"] == pytest.approx(-2 * varied.params["x2"])
    X, y = varied.sample(100_000, np.random.default_rng(0))
    assert roc_auc_score(y, varied.eta(X)) == pytest.approx(0.9, abs=0.004)
    equal = km.FormulaLaw("y ~ .", features=2, auc=0.8)
    assert len(equal.with_parameters({"features": 5}).params) == 6


def test_an_auc_beyond_the_features_is_refused_with_their_largest():
    # At best every positive is exposed, as are 3 in 8 negatives: the AUC is 1 − (3/8)/2.
    rows = pd.DataFrame({"exposed": [0, 1]})
    with pytest.raises(km.KarmicError, match=r"largest AUC is 0\.8125"):
        km.FormulaLaw("y ~ .", features=rows, auc=0.9, prevalence=0.2)


def test_the_model_matrix_of_many_rows_is_never_held_whole():
    law = km.FormulaLaw("y ~ .^2", [0.05] * 136, 16)
    X = np.random.default_rng(0).normal(size=(200_000, 16))
    tracemalloc.start()
    eta, peak = law.eta(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    total = X.sum(axis=1)
    assert_allclose(eta, expit(0.05 * (total + (total**2 - (X**2).sum(axis=1)) / 2)))
    assert peak < 8 * 136 * len(X) / 3


def test_equal_laws_have_one_key_whatever_was_drawn_before():
    def made(**changes):
        features = {"age": stats.norm(50, 10), "dose": stats.gamma(2)} | changes
        return km.FormulaLaw("y ~ .", [0.1, 1], features, prevalence=0.2)

    before = fingerprint(made())
    stats.gamma.rvs(2)
    assert before == fingerprint(pickle.loads(pickle.dumps(made(age=stats.norm(loc=50, scale=10)))))
    assert before != fingerprint(made(dose=stats.gamma(3)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coefficients": [1, 2]}, r"2 number.*3 besides the intercept: 'x1', 'x2', 'x3'"),
        ({"coefficients": {"x1": 1, "x2": 1}}, "'x3' has none"),
        ({"coefficients": {"Intercept": 0, "x1": 1, "x2": 1, "x3": 1}}, "no term 'Intercept'"),
        ({"coefficients": [1, np.nan, 1]}, "'x2' must be a number"),
        ({"correlation": -0.6}, "not positive definite"),
        ({"correlation": [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]}, "not positive definite"),
        ({"correlation": np.eye(2)}, "each of the 3 features"),
        ({"correlation": 2 * np.eye(3)}, "ones on its diagonal"),
        ({"intercept": 0, "prevalence": 0.1}, "not both"),
        ({"coefficients": None}, "give coefficients, or the auc"),
        ({"auc": 0.4}, "between 0.5 and 1"),
        ({"auc": 0.7, "coefficients": [0, 0, 0]}, "largest AUC is 0.5000"),
        ({"auc": 0.6, "formula": "y ~ x1 + offset(x2)", "coefficients": None}, "offset alone"),
        ({"prevalence": 5}, "between 0 and 1"),
        ({"formula": "y ~ . - 1", "prevalence": 0.1}, "has no intercept"),
        ({"formula": "y ~ age"}, "age"),
        ({"formula": "y ~ log(x1)"}, r"log\(x1\) is undefined in 65,5.. of 131,072"),
        ({"link": "log"}, "unknown link"),
        ({"features": {"a": 3}}, "distribution of scipy.stats"),
        ({"features": {"a": stats.norm(0, -1)}}, "invalid parameters"),
        ({"features": {"a": stats.gamma}}, "invalid parameters"),
        ({"features": {"a": {"u": 0.5, "v": 0.6}}}, "sum to 1"),
        ({"features": {"a": stats.exponnorm(-1)}}, "invalid parameters"),
        ({"features": {"a": stats.Normal(mu=0, sigma=-1)}}, "invalid parameters"),
        ({"features": {"a": stats.Uniform(a=[0, 1], b=2)}}, "invalid parameters"),
        ({"features": {"a": stats.norm(0, [1, 2])}}, "invalid parameters"),
        ({"features": {"a": ["u", None]}}, "missing category"),
        (
            {"features": pd.DataFrame({"a": [1, 2], "Unnamed: 1": np.nan})},
            "'Unnamed: 1' is missing",
        ),
        ({"correlation": pd.DataFrame(np.eye(3), columns=["x1", "x2", "age"])}, "name 'x3' once"),
        ({"features": {"y": stats.norm()}}, "response's name"),
        ({"features": pd.DataFrame({"a": [1, 2]}), "correlation": 0.3}, "own correlation"),
    ],
)
def test_a_bad_law_is_refused_with_its_cause(changes, message):
    with pytest.raises(km.KarmicError, match=message):
        km.FormulaLaw(**{"formula": "y ~ .", "coefficients": [1, 1, 1], "features": 3} | changes)
