import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from karmic_sim.base.errors import DataError, SeparationError, SpecificationError
from karmic_sim.base.links import LINKS
from karmic_sim.base.truth import Truth
from karmic_sim.estimators.glm import newton, statsmodels_engine
from karmic_sim.estimators.glm.cases import Cases
from karmic_sim.estimators.glm.model import GLM
from karmic_sim.estimators.glm.separation import separating_direction

pytestmark = pytest.mark.filterwarnings("error")
engines = pytest.mark.parametrize("engine", ["statsmodels", "newton"])
links = pytest.mark.parametrize("link", LINKS)

# R 4.5.3: glm(GRADE ~ ., binomial(link), spector, control = list(epsilon = 1e-15))
R_FITS = {
    "logit": (
        [-13.0213468581, 2.82611259489, 0.0951576613179, 2.37868765509],
        [4.93132421299, 1.26294107553, 0.141554205665, 1.06456425441],
        25.7792684443,
    ),
    "probit": (
        [-7.45231964597, 1.62581004212, 0.0517289450767, 1.4263323416],
        [2.57155820272, 0.689731396793, 0.0811948453714, 0.586958870384],
        25.6376081378,
    ),
    "cloglog": (
        [-10.0314187543, 2.29355263918, 0.0411559749468, 1.56227588282],
        [3.43604437007, 0.917671315021, 0.0969710656091, 0.726155469932],
        26.0160073926,
    ),
}
SPELLINGS = {
    "0/1": lambda better: better.astype(int),
    "-1/1": lambda better: 2 * better - 1,
    "1/2": lambda better: better + 1.0,
    "bool": lambda better: better,
    "nullable": lambda better: better.astype("boolean"),
    "text": lambda better: better.map({False: "no", True: "yes"}),
    "category": lambda better: pd.Categorical.from_codes(better.astype(int), ["worse", "better"]),
}


@pytest.fixture(scope="module")
def spector():
    """Spector and Mazzeo's (1980) data on a teaching method, as shipped with statsmodels."""
    return sm.datasets.spector.load_pandas().data


def simulate(rows, seed=0, slope=2.0, prior=0.3):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < prior
    x = rng.normal(size=(3, rows))
    return pd.DataFrame({"y": y, "x1": x[0] + slope * (y - 0.5), "x2": x[1], "x3": x[2]})


@engines
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_published_coefficients_hold_under_every_spelling(spector, spelling, engine):
    frame = spector.assign(GRADE=SPELLINGS[spelling](spector.GRADE == 1))
    params = GLM("GRADE ~ GPA + TUCE + PSI", engine=engine).fit(frame).params
    published = {"Intercept": -13.021, "GPA": 2.826, "TUCE": 0.095, "PSI": 2.379}
    assert params.round(3).to_dict() == published
    assert_allclose(params, R_FITS["logit"][0], rtol=1e-8)


@engines
@links
def test_estimates_errors_and_deviance_are_those_of_r(spector, link, engine):
    summary = GLM("GRADE ~ .", link=link, engine=engine).fit(spector).summary()
    params, errors, deviance = R_FITS[link]
    assert_allclose(summary.table.estimate, params, rtol=1e-6)
    assert_allclose(summary.table.std_error, errors, rtol=1e-6)
    assert_allclose(summary.table.p_value, 2 * stats.norm.sf(np.abs(params) / errors), rtol=1e-5)
    assert summary.facts["Deviance"] == f"{deviance:.6g} on 28 degrees of freedom"


@links
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . - 1"])
@pytest.mark.parametrize(("rows", "prior"), [(100, 0.3), (512, 0.5), (3000, 0.01), (40_000, 0.3)])
def test_both_engines_agree_with_statsmodels_started_cold(rows, prior, formula, link):
    frame = simulate(rows, prior=prior)
    matrix = frame.drop(columns="y").to_numpy()
    matrix = sm.add_constant(matrix) if formula == "y ~ ." else matrix
    family = statsmodels_engine._FAMILIES[link]
    cold = sm.GLM(frame.y.to_numpy(float), matrix, family).fit(method="newton", tol=1e-11)
    for engine in ("statsmodels", "newton"):
        fit = GLM(formula, link=link, engine=engine).fit(frame)
        assert_allclose(fit.params, cold.params, rtol=0, atol=1e-8)
        assert_allclose(fit.predict(frame), cold.fittedvalues, rtol=0, atol=1e-8)


@links
def test_the_default_engine_returns_what_statsmodels_computed(spector, link, monkeypatch):
    results, original = [], sm.GLM.fit

    def recorded(model, **options):
        results.append(original(model, **options))
        return results[-1]

    monkeypatch.setattr(sm.GLM, "fit", recorded)
    GLM("GRADE ~ .", link=link, engine="newton").fit(spector)
    assert not results
    fit = GLM("GRADE ~ .", link=link).fit(spector)
    assert_allclose(fit.predict(spector), results[0].mu, rtol=1e-12)
    assert results[0].mle_retvals["converged"]


@links
@pytest.mark.parametrize("factor", [0, 0.7, 1.0001, 1.3])
def test_statsmodels_reaches_the_maximum_from_a_start_that_is_off(spector, link, factor):
    cases = Cases(sm.add_constant(spector.to_numpy()[:, :3]), spector.GRADE.values > 0, link)
    exact = np.array(R_FITS[link][0])
    assert_allclose(statsmodels_engine.fit_from(exact * factor, cases), exact, rtol=1e-6)


def test_a_start_from_which_statsmodels_diverges_is_an_error(spector):
    cases = Cases(sm.add_constant(spector.to_numpy()[:, :3]), spector.GRADE.values > 0, "logit")
    with pytest.raises(DataError, match="does not converge"):
        statsmodels_engine.fit_from(np.array(R_FITS["logit"][0]) * 30, cases)


@engines
@links
@pytest.mark.parametrize(
    ("scale", "shift"), [(3600, 1.7e9), (1e-12, 0), (1e15, 0), (1e-200, 0), (1e200, 0), (1, 1e8)]
)
def test_the_units_of_a_column_do_not_change_the_fit(scale, shift, link, engine):
    frame, model = simulate(400), GLM(link=link, engine=engine)
    moved = frame.assign(x1=scale * frame.x1 + shift)
    fit, expected = model.fit(moved), model.fit(frame)
    assert_allclose(fit.predict(moved), expected.predict(frame), atol=1e-7)
    assert_allclose(fit.params.x1 * scale, expected.params.x1, rtol=1e-7)
    assert_allclose(fit.summary().table.z[1:], expected.summary().table.z[1:], rtol=1e-6)


@engines
def test_raw_powers_of_a_year_fit_as_orthogonal_ones_do(engine):
    frame = simulate(400).assign(year=lambda data: 2000 + 8 * data.x1)
    raw = GLM("y ~ year + I(year^2) + I(year^3)", engine=engine).fit(frame)
    assert_allclose(raw.predict(frame), GLM("y ~ poly(x1, 3)").fit(frame).predict(frame), atol=1e-6)


@engines
def test_a_collinear_column_is_aliased_as_in_r(spector, engine):
    fit = GLM("GRADE ~ GPA + I(2 * GPA) + PSI", engine=engine).fit(spector)
    # R 4.5.3: coef(glm(GRADE ~ GPA + I(2 * GPA) + PSI, binomial, spector))
    assert_allclose(fit.params, [-11.60156457, 3.06336715, np.nan, 2.33777557], rtol=1e-6)
    assert "collinear with earlier terms: 'I(2 * GPA)'" in repr(fit.summary())


@pytest.mark.parametrize("constant", [0.0, 7.0, [0.3, 0.1 + 0.2] * 16])
def test_a_constant_column_is_named_and_aliased(spector, constant):
    with pytest.warns(UserWarning, match="'same' is .* in every row"):
        fit = GLM("GRADE ~ .").fit(spector.assign(same=constant))
    assert_allclose(fit.params, [*R_FITS["logit"][0], np.nan], rtol=1e-8)


@pytest.mark.parametrize(("formula", "rows"), [("y ~ .^3", 6), ("y ~ 0", 50)])
def test_too_many_or_no_coefficients_are_refused(formula, rows):
    with pytest.raises(DataError, match="coefficients"):
        GLM(formula).fit(simulate(rows))


@links
def test_an_intercept_alone_predicts_the_share_of_positives(link):
    frame = simulate(50)
    assert_allclose(GLM("y ~ 1", link=link).fit(frame).predict(frame), frame.y.mean())


def classes_overlap(frame):
    """Stiemke's alternative: some strictly positive weights balance the two classes."""
    signed = sm.add_constant(frame.drop(columns="y").to_numpy(float), has_constant="add").T
    signed = signed * np.where(frame.y, 1, -1)
    balance = optimize.linprog(
        np.zeros(len(frame)), A_eq=signed, b_eq=np.zeros(len(signed)), bounds=(1, None)
    )
    return balance.status == 0


@links
def test_separation_is_flagged_exactly_when_no_estimate_exists(link):
    outcomes = []
    for seed in range(120):
        # Rounding makes ties, and with them quasi-separation.
        frame = simulate(8 + seed % 25, seed, slope=2.5, prior=0.5).round(seed % 2 * 8)
        if frame.y.nunique() == 1:
            continue
        outcomes.append(classes_overlap(frame))
        models = [GLM(link=link, engine=engine) for engine in ("statsmodels", "newton")]
        if outcomes[-1]:
            first, second = (model.fit(frame).params for model in models)
            assert_allclose(first, second, rtol=1e-8, atol=1e-8)
        else:
            for model in models:
                with pytest.raises(SeparationError):
                    model.fit(frame)
    assert 0.2 < np.mean(outcomes) < 0.8


@engines
@links
def test_one_pure_category_among_many_rows_is_named(link, engine):
    frame = simulate(5000).assign(g=["a", "b"] * 2500)
    frame.loc[frame.index[frame.y][5:7], "g"] = "rare"
    with pytest.raises(SeparationError, match=r"'g\[T.rare\]' can predict 2 of 5,000 rows"):
        GLM(link=link, engine=engine).fit(frame)


@engines
@links
@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_the_thinnest_overlap_is_fitted_and_a_tie_is_not(overlap, link, engine):
    side = np.linspace(0.1, 3, 200)
    frame = pd.DataFrame({"y": [0] * 201 + [1] * 201, "x": [*-side, overlap, -overlap, *side]})
    model = GLM(link=link, engine=engine)
    intercept, slope = model.fit(frame).params

    def likelihood(slope):
        fitted = LINKS[link].to_probability(intercept + slope * frame.x)
        return np.log(np.where(frame.y, fitted, 1 - fitted)).sum()

    assert likelihood(slope) > max(likelihood(0.999 * slope), likelihood(1.001 * slope))
    with pytest.raises(SeparationError):
        model.fit(frame.assign(x=[*-side, 0, 0, *side]))


@engines
@links
@pytest.mark.parametrize("wild", [1e3, 1e9])
def test_a_wild_value_on_its_own_side_changes_nothing(wild, link, engine):
    frame, model = simulate(300), GLM(link=link, engine=engine)
    extended = pd.concat([frame, frame.head(1).assign(y=True, x1=wild)])
    assert_allclose(model.fit(extended).params, model.fit(frame).params, atol=1e-7)


@engines
def test_a_wild_value_on_the_wrong_side_still_gives_the_maximum(engine):
    frame = simulate(5000)
    frame.loc[0, ["y", "x1"]] = False, 15.0
    params = GLM("y ~ x1", link="probit", engine=engine).fit(frame).params
    signs = np.where(frame.y, 1, -1)
    best = optimize.minimize(
        lambda b: -special.log_ndtr(signs * (b[0] + b[1] * frame.x1.values)).mean(),
        [0, 1],
        tol=1e-7,
    )
    assert_allclose(params, best.x, atol=1e-5)


def test_heavy_tailed_features_are_fitted_alike_and_without_a_warning():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.standard_cauchy(size=(200, 2)))
        frame["y"] = rng.random(200) < special.expit(2 * frame[0] - frame[1])
        fit = GLM().fit(frame)
        assert_allclose(fit.params, GLM(engine="newton").fit(frame).params, rtol=0, atol=1e-8)
        assert_allclose((frame.y - fit.predict(frame)) @ frame[[0, 1]], 0, atol=1e-6)


@links
def test_an_ordinary_fit_solves_no_linear_programme(link, monkeypatch):
    monkeypatch.setattr(newton, "separating_direction", lambda *_: pytest.fail("it was called"))
    assert all(GLM(link=link).fit(simulate(256, seed)).params.x1 > 0 for seed in range(20))


def test_the_linear_programme_finds_one_row_that_its_first_sample_missed():
    x = np.linspace(-1, 1, 20_000)
    matrix, signs = sm.add_constant(x), np.sign(x)
    assert (signs * (matrix @ separating_direction(matrix, signs))).min() >= -1e-9
    signs[12_345] = -1
    assert separating_direction(matrix, signs) is None


def test_there_is_a_linear_index_only_for_plain_numeric_columns():
    frame = simulate(200).assign(g=["a", "b"] * 100)
    for formula in ("y ~ x3 + x1", "y ~ x3 + x1 - 1"):
        fit = GLM(formula, link="probit").fit(frame)
        intercept, slopes, link = fit.linear_index()
        index = intercept + frame[list(slopes)] @ list(slopes.values())
        assert link == "probit"
        assert_allclose(fit.predict(frame), stats.norm.cdf(index))
    assert all(GLM(f).fit(frame).linear_index() is None for f in ("y ~ .", "y ~ x1 * x2"))


@pytest.mark.parametrize(
    ("model", "known"),
    [
        (GLM(), True),
        (GLM("y ~ x1 * x2 + I(x1^2)"), True),
        (GLM("y ~ poly(x1, 2)"), True),
        (GLM("y ~ x2"), False),
        (GLM("y ~ x1:x2 + I(x1^2)"), False),
        (GLM("y ~ . - 1"), False),
        (GLM(link="probit"), False),
    ],
)
def test_the_rate_is_known_only_if_the_model_holds_the_truth(model, known):
    rate = model.rate(Truth(columns=("x1", "x2"), relevant=("x1",), link="logit"))
    assert rate == 1 if known else math.isnan(rate)


@pytest.mark.parametrize("options", [{"link": "logistic"}, {"engine": "fast"}, {"link": []}])
def test_an_unknown_option_lists_the_choices(options):
    with pytest.raises(SpecificationError, match="Choose from"):
        GLM(**options)


def test_the_notebook_display_keeps_names_as_text():
    frame = simulate(60).rename(columns={"x1": "<b>a&b</b>"})
    fit = GLM("y ~ `<b>a&b</b>`").fit(frame.assign(y=frame.y.map({False: "<i>", True: "<u>"})))
    page = fit._repr_html_()
    assert page.count("&lt;b&gt;a&amp;b&lt;/b&gt;") == 2
    assert not any(tag in page for tag in ("<b>", "<i>", "<u>"))


@engines
@links
def test_a_whole_weight_is_that_many_copies_of_the_row(link, engine):
    frame, model = simulate(80), GLM("y ~ x1 + x2", link=link, engine=engine)
    counts = np.arange(80) % 4
    copies = model.fit(frame.loc[frame.index.repeat(counts)]).summary().table
    for fit in (
        model.fit(frame, weights=counts),
        model.fit(frame.assign(w=counts), weights="w"),
        GLM(model.formula, link=link, engine=engine, weights="w").fit(frame.assign(w=counts)),
    ):
        assert_allclose(fit.summary().table, copies, rtol=1e-6)
    assert_allclose(model.fit(frame, weights=counts * 1e-12).params, copies.estimate, rtol=1e-7)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "one weight for each of 40 rows"),
        ([-1] + [1] * 39, "not negative, unlike -1"),
        ([0] * 40, "every weight is zero"),
        (["a"] * 40, "cannot read the weights"),
        ("w", "no column 'w'"),
    ],
)
def test_unusable_weights_are_named(weights, message):
    with pytest.raises(DataError, match=message):
        GLM().fit(simulate(40), weights=weights)


def test_a_baseline_of_one_class_gets_the_blame():
    frame = simulate(300).assign(g=["rare"] + ["s", "t", "u"] * 99 + ["s"] * 2)
    with pytest.raises(SeparationError, match="'g' is 'rare' in 1 of 300 rows"):
        GLM().fit(frame)


@links
def test_a_large_offset_only_moves_the_intercept(link):
    frame = simulate(200).assign(far=900.0)
    plain, moved = (GLM(f, link=link).fit(frame) for f in ("y ~ x1", "y ~ x1 + offset(far)"))
    assert_allclose(moved.params, plain.params - [900, 0], rtol=1e-7)
    assert_allclose(moved.predict(frame), plain.predict(frame), atol=1e-8)
    assert moved.linear_index() is None


def test_statsmodels_results_give_robust_errors_and_marginal_effects(spector):
    fit = GLM("GRADE ~ GPA + I(2 * GPA) + TUCE + PSI").fit(spector)
    logit = sm.Logit(spector.GRADE, sm.add_constant(spector.iloc[:, :3]))
    results, theirs = fit.to_statsmodels(cov_type="HC0"), logit.fit(cov_type="HC0", disp=0)
    assert list(results.params.index) == ["Intercept", "GPA", "TUCE", "PSI"]
    assert_allclose(results.bse, theirs.bse, rtol=1e-6)
    assert_allclose(results.get_margeff().margeff, theirs.get_margeff().margeff, rtol=1e-6)
    with pytest.raises(SpecificationError, match="penalty='firth'"):
        GLM("GRADE ~ .", penalty="firth").fit(spector).to_statsmodels()


@pytest.mark.parametrize(
    ("left", "weights"), [("y", "w"), ("cbind(s, 3 - s)", None), ("cbind(s, 3 - s)", "w")]
)
def test_statsmodels_results_keep_counts_weights_and_offsets(left, weights):
    frame = simulate(90).assign(s=lambda data: 2 * data.y + (data.x3 > 0), w=[0, 1, 3] * 30)
    fit = GLM(f"{left} ~ x1 + offset(x2 / 4)", weights=weights).fit(frame)
    results, summary = fit.to_statsmodels(), fit.summary()
    assert_allclose([results.params, results.bse], summary.table.T[:2], rtol=1e-6)
    assert_allclose(results.aic, float(summary.facts["AIC"]), rtol=1e-5)
