import math

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import karmic_sim as km
from karmic_sim.metrics import checks
from karmic_sim.metrics.registry import METRICS

TPR, TNR = "(tp/(tp+fn))", "(tn/(tn+fp))"
FORMULAS = {
    "accuracy": "tp + tn",
    "balanced_accuracy": f"({TPR} + {TNR})/2",
    "f1": "2*tp/(2*tp + fp + fn)",
    "f2": "5*tp/(5*tp + 4*fn + fp)",
    "f0.5": "5*tp/(5*tp + fn + 4*fp)",
    "jaccard": "tp/(tp + fp + fn)",
    "cohen_kappa": "2*(tp*tn - fp*fn)/((tp+fp)*(fp+tn) + (tp+fn)*(fn+tn))",
    "g_mean": f"sqrt({TPR}*{TNR})",
    "h_mean": f"2*{TPR}*{TNR}/({TPR} + {TNR})",
    "q_mean": f"1 - sqrt(((1 - {TPR})^2 + (1 - {TNR})^2)/2)",
    "mcc": "(tp*tn - fp*fn)/sqrt((tp+fp)*(tp+fn)*(tn+fp)*(tn+fn))",
}
MATRICES = tuple(np.random.default_rng(0).dirichlet(np.ones(4), 50).T)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("accuracy", sk.accuracy_score),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("f1", sk.f1_score),
        ("f2", lambda *pair, **options: sk.fbeta_score(*pair, beta=2, **options)),
        ("jaccard", sk.jaccard_score),
        ("cohen_kappa", sk.cohen_kappa_score),
        ("mcc", sk.matthews_corrcoef),
    ],
)
@pytest.mark.parametrize("confusion", [(0.2, 0.15, 0.1, 0.55), (0.0, 0.0, 0.3, 0.7)])
def test_values_equal_scikit_learns(name, theirs, confusion):
    expected = theirs([1, 0, 1, 0], [1, 1, 0, 0], sample_weight=np.array(confusion))
    assert km.metric(name)(confusion) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", FORMULAS)
def test_gradients_equal_symbolic_ones_for_the_name_and_for_its_expression(name):
    shares, formula = sympy.symbols("tp fp fn tn"), sympy.sympify(FORMULAS[name])
    value = sympy.lambdify(shares, formula)(*MATRICES)
    slopes = [sympy.lambdify(shares, formula.diff(share))(*MATRICES) for share in shares]
    for metric in (km.metric(name), km.metric(FORMULAS[name])):
        np.testing.assert_allclose(metric(MATRICES), value, atol=1e-13)
        expected = np.broadcast_arrays(*slopes, value)[:4]
        np.testing.assert_allclose(metric.gradient(MATRICES), expected, rtol=1e-9, atol=1e-12)


def with_math(tp, fp, fn, tn):
    return math.sqrt(tp / (tp + fn) * tn / (tn + fp))


def with_a_guard_and_other_order(tn, fn, fp, tp):
    if tp == 0:
        return 0
    return (tp / (tp + fn) * tn / (tn + fp)) ** 0.5


def with_numpy(a, b, c, d):
    return np.exp(np.where(a > 0, np.log(a / (a + c)) + np.log(d / (d + b)), -np.inf) / 2)


@pytest.mark.parametrize("function", [with_math, with_a_guard_and_other_order, with_numpy])
def test_a_function_as_people_write_it_has_the_exact_gradient(function):
    own, built_in = km.metric(function), km.metric("g_mean")
    np.testing.assert_allclose(own(MATRICES), built_in(MATRICES), rtol=1e-13)
    np.testing.assert_allclose(own.gradient(MATRICES), built_in.gradient(MATRICES), rtol=1e-9)
    assert own.direction(0.9, (0.0, 0.0, 0.3, 0.7)) == -1


@given(
    st.sampled_from(list(METRICS)),
    st.lists(st.floats(0.01, 1), min_size=4, max_size=4),
    st.floats(0.01, 0.99),
)
def test_the_direction_is_that_of_moving_a_little_mass_at_the_threshold(name, weights, threshold):
    metric, confusion = METRICS[name], np.array(weights) / sum(weights)
    step = 1e-7 * np.array([-threshold, threshold - 1, threshold, 1 - threshold])
    change = metric(tuple(confusion + step)) - metric(tuple(confusion - step))
    assert metric.slope(threshold, tuple(confusion)) == pytest.approx(change / 2e-7, abs=1e-6)
    if abs(change) > 1e-12:
        assert metric.direction(threshold, tuple(confusion.tolist())) == np.sign(change)


@pytest.mark.parametrize(
    ("name", "confusion", "direction"),
    [
        ("g_mean", (0.0, 0.1, 0.3, 0.6), -1),
        ("g_mean", (0.3, 0.7, 0.0, 0.0), 1),
        ("q_mean", (0.3, 0.0, 0.0, 0.7), 0),
        ("mcc", (0.0, 0.0, 0.3, 0.7), -1),
        ("accuracy", (0.0, 0.0, 0.3, 0.7), 1),
    ],
)
def test_the_direction_at_empty_cells(name, confusion, direction):
    assert km.metric(name).direction(0.25, confusion) == direction


@pytest.mark.parametrize(
    ("specification", "cause"),
    [
        ("precision", "no interior optimum"),
        ("recall", "no interior optimum"),
        ("tp / (tp + fp)", "no interior optimum"),
        (lambda tp, fp, fn, tn: fp + fn, "negate a loss"),
        ("f_one", "Choose from: accuracy"),
        ("tp / (tp + fx)", "'fx'"),
        ("tp +", "cannot read"),
        ("__import__('os').getcwd()", "not arithmetic"),
        ("tp * 9^9^9", "not finite"),
        ("f0", "greater than 0"),
        (lambda tp, fp: tp, "function of"),
        (3, "a name, an expression or a function"),
    ],
)
def test_a_bad_metric_is_refused_with_its_cause(specification, cause):
    with pytest.raises(km.KarmicError, match=cause):
        km.metric(specification)


@pytest.mark.parametrize("name", [name for name in METRICS if name != "mcc"])
def test_the_known_metrics_pass_the_check(name):
    found = km.check_metric(name, laws=40)
    assert found.karmic and found.tqc


def test_the_witness_against_mcc_is_a_real_dip():
    from scipy import integrate, stats

    found = km.check_metric("mcc")
    law, thresholds = found.tqc_witness

    def mass(weight, low, high):
        parts = list(zip(law.weights, law.shapes, strict=True))
        return integrate.quad(
            lambda eta: weight(eta) * sum(w * stats.beta.pdf(eta, *ab) for w, ab in parts),
            low,
            high,
        )[0]

    left, middle, right = (
        km.metric("mcc")(
            [mass(w, *side) for side in ((t, 1), (0, t)) for w in (abs, lambda e: 1 - e)]
        )
        for t in thresholds
    )
    assert found.karmic and not found.tqc
    assert middle < min(left, right)
    assert "Not TQC" in str(found)


def test_the_witness_against_a_metric_that_is_not_karmic_gains_from_errors():
    found = km.check_metric("tp + tn - 4 * tp^2", laws=1)
    assert not found.karmic
    assert 2 - 8 * found.karmic_witness[0] <= 0


@pytest.mark.parametrize(
    ("name", "fractional", "concave", "bounded"),
    [
        ("f1", True, False, True),
        ("balanced_accuracy", True, True, True),
        ("cohen_kappa", True, False, True),
        ("g_mean", False, True, False),
        ("tpr * tnr", False, False, True),
        ("mcc", False, False, False),
        ("tp - abs(fp - fn)", False, True, False),
    ],
)
def test_the_shape_of_a_metric_is_found_numerically(name, fractional, concave, bounded):
    metric = km.metric(name)
    assert checks.is_linear_fractional(metric, 0.3) == fractional
    assert checks.is_concave(metric, 0.3) == concave
    assert checks.has_bounded_hessian(metric, 0.3) == bounded
