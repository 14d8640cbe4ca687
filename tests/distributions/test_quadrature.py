"""The measures and curves of a linear fit, against closed forms and a brute-force integration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, special, stats
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import karmic_sim as km
from karmic_sim.base.links import LinearIndex
from karmic_sim.distributions.integrals.comparison import Points
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.distributions.integrals.normal import NormalComparison
from karmic_sim.distributions.integrals.performance import scores_at
from karmic_sim.distributions.integrals.points import Nodes
from karmic_sim.distributions.integrals.population import Population

ERRORS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
RISKS, RATES = (0.002, 0.05, 0.3, 0.9), (0.001, 0.05, 0.5, 0.95)
LEGENDRE = special.roots_legendre(500)
CLOSE = {"rtol": 1e-8, "atol": 1e-8}


def compared(law, link, intercept, slope, noise):
    kind = LinearComparison if isinstance(law, km.Gaussian) else NormalComparison
    index = LinearIndex(intercept, {"x1": slope, "x2": noise}, link)
    return kind(Points(Population(law), None, 0, 1), None, index)


def root(function, reach):
    """Sought on a scale that is logarithmic far from 0."""
    end = np.arcsinh(reach)
    return np.sinh(optimize.brentq(lambda t: function(np.sinh(t)), -end, end))


def on_a_grid(z, positive, negative, link, index):
    """Each measure from the densities of the two classes on a fine grid."""
    errors = ERRORS[link]
    log_risk, log_rest = errors.logcdf(index), errors.logsf(index)
    logit, risk = log_risk - log_rest, np.exp(log_risk)
    ones, zeros = (z[1] - z[0]) * np.array([positive, negative])
    tp, fp = (
        integrate.cumulative_simpson(density[::-1], x=-z[::-1], initial=0)[::-1]
        for density in (positive, negative)
    )

    def residuals(fitted):
        return ones - (ones + zeros) * special.expit(fitted)

    scale = np.sqrt((ones + zeros) @ logit**2)
    shift = root(lambda a: residuals(a + logit).sum(), 1e60)
    terms, start = np.array([np.ones(len(z)), logit / scale]), [special.logit(ones.sum()), 0]
    slope = optimize.root(lambda b: terms @ residuals(b @ terms), start, method="lm", tol=1e-14).x[
        1
    ]
    slope /= scale
    if link == "cloglog" and 1e3 < scale < 1e40:  # Such heavy tails defeat that search.

        def profile(log_slope):
            tilt = np.exp(log_slope) * logit
            return residuals(root(lambda a: residuals(a + tilt).sum(), 1e3) + tilt) @ logit

        slope = np.exp(optimize.brentq(profile, -100, 0, xtol=1e-9))
    return {
        "auc": zeros @ tp / (ones.sum() * zeros.sum()),
        "average_precision": ones @ (tp / np.maximum(tp + fp, 1e-300)) / ones.sum(),
        "brier": ones @ (1 - risk) ** 2 + zeros @ risk**2,
        "log_loss": -ones @ log_risk - zeros @ log_rest,
        "calibration_slope": slope,
        "calibration_intercept": shift,
    }


def fits(centre, slope):
    """A good fit, a steep one, a nearly separated one, a reversed one, and one of one feature."""
    return [
        (centre + 0.2, 1.1 * slope, 0.3),
        (4 * centre + 1.8, 4 * slope, 1.6),
        (20 * centre + 9, 20 * slope, 8),
        (centre, -0.3, 0.5),
        (centre - 0.7, 1.2 * slope, 0),
    ]


@pytest.mark.parametrize("prevalence", [0.3, 0.001])
@pytest.mark.parametrize(
    ("truth", "link", "slope"),
    [
        ("logit", "logit", 1.8),
        ("logit", "logit", 8),
        ("probit", "probit", 1),
        ("cloglog", "cloglog", 1.2),
        ("logit", "probit", 1.5),
        ("cloglog", "logit", 3),
    ],
)
def test_on_normal_features_each_measure_equals_a_fine_sum(truth, link, slope, prevalence):
    law = km.FormulaLaw("y ~ x1", [slope], features=2, prevalence=prevalence, link=truth)
    centre = law.params.iloc[0]
    rest, weights = 8 * LEGENDRE[0], LEGENDRE[1] * stats.norm.pdf(8 * LEGENDRE[0])
    for intercept, along, across in fits(centre, slope):
        found, spread = compared(law, link, intercept, along, across), np.hypot(along, across)
        z = np.linspace(-9, 9, 80_001 if spread > 10 else 8001)
        coarse = np.linspace(-9, 9, int(150 * slope) + 300)
        index = centre + slope * np.add.outer(along * coarse, across * rest) / spread
        given = spline(coarse, ERRORS[truth].cdf(index) @ weights / weights.sum())
        eta = given(z).clip(0, 1)
        densities = np.array([eta, 1 - eta]) * stats.norm.pdf(z)
        expected = on_a_grid(z, *densities, link, intercept + spread * z)
        if link == "cloglog" and spread > 10:
            # The log odds grow as exp(index), so these two rest on rows over 9 deviations out.
            del expected["log_loss"], expected["calibration_slope"]
        for name, exact in expected.items():
            assert_allclose(found.integral(name).value, exact, **CLOSE, err_msg=name)

        step = len(z) // 4000
        above = [spline(z[::step], it[::step]).antiderivative() for it in densities]
        cuts = np.clip((ERRORS[link].ppf(RISKS) - intercept) / spread, -9, 9)
        tp, fp = (total(9) - total(cuts) for total in above)
        benefit = tp - fp * np.divide(RISKS, np.subtract(1, RISKS))
        assert_allclose(found.integral("net_benefit", RISKS).value, benefit, **CLOSE)
        curve = found.integral("calibration_curve", RISKS).value
        assert_allclose(curve[curve >= 0], given(cuts)[curve >= 0], **CLOSE)
        for rate, power in zip(RATES, found.integral("roc_curve", RATES).value, strict=True):
            level = (1 - rate) * (1 - prevalence)
            cut = optimize.brentq(lambda t, f=above[1], level=level: f(t) - level, -9, 9)
            assert_allclose(power, 1 - above[0](cut) / prevalence, **CLOSE)


def spline(x, y):
    return interpolate.make_interp_spline(x, y, k=7)


@pytest.mark.parametrize("prevalence", [0.3, 0.001])
@pytest.mark.parametrize(
    ("truth", "link"),
    [("logit", "logit"), ("probit", "probit"), ("cloglog", "logit"), ("logit", "cloglog")],
)
def test_l1_equals_an_integral_over_the_plane(truth, link, prevalence):
    law = km.FormulaLaw("y ~ x1", [1.5], features=2, prevalence=prevalence, link=truth)
    centre = law.params.iloc[0]
    for line in [*fits(centre, 1.5), (centre, 0, 0)]:
        exact = l1_over_the_plane(truth, centre, 1.5, link, *line)
        assert_allclose(compared(law, link, *line).l1(), exact, **CLOSE)


@pytest.mark.parametrize("prior", [0.3, 0.001])
@pytest.mark.parametrize("link", ERRORS)
def test_l1_on_the_gaussian_law_equals_that_integral_in_each_class(link, prior):
    law = km.Gaussian(2, prior, 2)
    for intercept, along, across in fits(law.intercept, 2):
        ones, zeros = (
            l1_over_the_plane(
                "logit", law.intercept + 2 * mean, 2, link, intercept + along * mean, along, across
            )
            for mean in (1, -1)
        )
        found = compared(law, link, intercept, along, across).l1()
        assert_allclose(found, prior * ones + (1 - prior) * zeros, **CLOSE)


def l1_over_the_plane(truth, centre, slope, link, intercept, along, across):
    errors = ERRORS[link]
    if not across:
        t = np.linspace(-8, 8, 200_001)
        gaps = abs(errors.cdf(intercept + along * t) - ERRORS[truth].cdf(centre + slope * t))
        return np.trapezoid(gaps * stats.norm.pdf(t), t)
    # On each side of the kink the inner integrand is smooth.
    x, (nodes, weights) = np.linspace(-8, 8, 801)[:, None], special.roots_sh_legendre(150)
    eta = ERRORS[truth].cdf(centre + slope * x)
    kink = np.clip((errors.ppf(eta) - intercept - along * x) / across, -8, 8)
    turn = np.clip((-intercept - along * x) / across, -8, 8)
    edges = np.sort(np.hstack([0 * x - 8, kink, turn, 0 * x + 8]))[:, :, None]
    v = edges[:, :-1] + np.diff(edges, axis=1) * nodes
    gaps = abs(errors.cdf((intercept + along * x)[:, None] + across * v) - eta[:, None])
    inner = (gaps * np.exp(-v * v / 2) * np.diff(edges, axis=1) @ weights).sum(axis=1)
    return np.trapezoid(inner * np.exp(-(x[:, 0] ** 2) / 2), x[:, 0]) / (2 * np.pi)


@pytest.mark.parametrize("prior", [0.3, 0.001])
@pytest.mark.parametrize("separation", [0.5, 2, 6])
@pytest.mark.parametrize("steepness", [1, 3, 1e4])
def test_on_the_gaussian_law_the_binormal_formulas_hold(prior, separation, steepness):
    intercept, slope, noise = steepness * np.array([special.logit(prior) + 0.3, separation, 0.4])
    found = compared(km.Gaussian(separation, prior, 2), "logit", intercept, slope, noise)
    spread, shift = np.hypot(slope, noise), slope * separation / 2
    ones, zeros = (stats.norm(intercept + side * shift, spread) for side in (1, -1))
    cuts = special.logit(RISKS)
    positive, negative = prior * ones.pdf(cuts), (1 - prior) * zeros.pdf(cuts)
    near = sum(
        share * (law.cdf(cuts + 0.25) - law.cdf(cuts - 0.25))
        for share, law in ((prior, ones), (1 - prior, zeros))
    )

    def surplus(a):
        """The mean of expit(a + index) is the chance that a logistic error is below it."""
        error = np.linspace(-40, 40, 801)
        above = prior * ones.sf(error - a) + (1 - prior) * zeros.sf(error - a)
        return np.trapezoid(above * stats.logistic.pdf(error), error) - prior

    exact = {
        ("auc",): special.ndtr(2**0.5 * shift / spread),
        ("calibration_slope",): 2 * shift / spread**2,
        ("calibration_intercept",): optimize.brentq(surplus, -1e6, 1e6),
        ("roc_curve", RATES): ones.sf(zeros.isf(RATES)),
        ("net_benefit", RISKS): prior * ones.sf(cuts) - (1 - prior) * zeros.sf(cuts) * np.exp(cuts),
        ("calibration_curve", RISKS): positive / np.where(near > 1e-3, positive + negative, np.nan),
    }
    for statistic, value in exact.items():
        assert_allclose(found.integral(*statistic).value, value, **CLOSE, err_msg=statistic[0])


@pytest.mark.parametrize("slope", [1, 300, 1e7])
def test_on_a_probit_law_of_any_steepness_the_true_risk_has_its_closed_form(slope):
    law = km.FormulaLaw("y ~ x1", [slope], features=2, intercept=-slope / 2, link="probit")
    found = compared(law, "logit", -1.0, 1.2, 1.6).integral("calibration_curve", RISKS[1:]).value
    z = (special.logit(RISKS[1:]) + 1) / 2
    assert_allclose(
        found, special.ndtr(slope * (0.6 * z - 0.5) / np.hypot(1, 0.8 * slope)), **CLOSE
    )


def test_scores_that_separate_the_classes_have_no_slope():
    eta = np.repeat([0.0, 1.0], 8)
    nodes = Nodes(None, eta, np.full(16, 1 / 16), 1)
    [apart], [mixed] = (scores_at(nodes, np.roll(np.arange(16.0), by)) for by in (0, 1))
    assert np.isnan(apart.calibration_slope()) and mixed.calibration_slope() > 0


def test_a_constant_fit_ranks_at_chance_and_has_no_slope():
    found = compared(km.Gaussian(2, 0.3, 2), "logit", 0.0, 0.0, 0.0)
    names = ["auc", "average_precision", "brier", "calibration_slope", "calibration_intercept"]
    values = [found.integral(name).value for name in names]
    assert_allclose(values, [0.5, 0.3, 0.25, np.nan, special.logit(0.3)])
    assert_allclose(found.integral("roc_curve", RATES).value, RATES)
    assert_allclose(found.integral("calibration_curve", (0.2, 0.5)).value, [np.nan, 0.3])


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_on_a_tilted_law_the_measures_are_those_of_a_large_sample(alpha):
    law, names = km.GaussianMargin(2, 0.3, 3), ["auc", "brier", "log_loss"]
    given = {"distributions": [law], "estimators": [km.GLM()], "metrics": ["f1"], "alpha": [alpha]}
    study = km.Study("s", outcomes=names, n=[60], seeds=1, **given)
    results, run = study.run(), study.replay(seed=0)
    X, y = law.at(alpha, "f1").sample(400_000, np.random.default_rng(0))
    risks = run.fit.predict(pd.DataFrame(X, columns=["x1", "x2", "x3"]))
    known = [f(y, risks) for f in (roc_auc_score, brier_score_loss, log_loss)]
    assert_allclose([results[name].item() for name in names], known, atol=0.003)
