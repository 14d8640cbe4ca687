import dataclasses
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from karmic_sim import FormulaLaw, LocalPolynomial, NadarayaWatson
from karmic_sim.base.errors import DataError, OneClassError, SpecificationError
from karmic_sim.base.truth import Truth
from karmic_sim.formulas.array_frame import ArrayFrame

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((256, 2)), columns=["x1", "x2"])
    return data.assign(y=(rng.random(256) < data.x1).astype(int))


def truth(smoothness=math.nan, **others):
    stated = {"smoothness": smoothness, "strong_density": 1} | others
    return Truth(columns=("x1", "x2"), relevant=("x1",), **stated)


def test_nadaraya_watson_is_the_weighted_share_of_positives():
    data = pd.DataFrame({"x": [0.0, 0.5, 3.0], "y": [1, 0, 1]})
    fit = NadarayaWatson(bandwidth=1, method="exact").fit(data)
    assert fit.predict(data[:1]) == pytest.approx(1 / (1 + 0.75))


def test_a_local_line_is_clipped_to_probabilities():
    fit = LocalPolynomial(bandwidth=9).fit(pd.DataFrame({"x": [0, 1], "y": [0, 1]}))
    assert fit.predict(pd.DataFrame({"x": [-1, 0.25, 2]})) == pytest.approx([0, 0.25, 1])


def test_degree_zero_is_nadaraya_watson(frame):
    expected = NadarayaWatson().fit(frame).predict(frame)
    np.testing.assert_array_equal(LocalPolynomial(degree=0).fit(frame).predict(frame), expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bandwidth": 0.25}, (0.25, 0.25)),
        ({"bandwidth": np.array([0.25, 2])}, (0.25, 2)),
        ({"bandwidth": lambda n: n**-0.25}, (0.25, 0.25)),
        ({"bandwidth": lambda n: [1, 64 / n]}, (1, 0.25)),
        ({"bandwidth": [1, 2], "scale": 0.5}, (0.5, 1)),
    ],
)
def test_each_form_of_bandwidth_gives_one_number_a_column(frame, options, expected):
    assert NadarayaWatson(**options).fit(frame).bandwidth == expected


def test_the_default_outside_a_study_is_cross_validation(frame):
    default, chosen = (LocalPolynomial(bandwidth=b).fit(frame) for b in (None, "cv"))
    assert default.bandwidth == chosen.bandwidth


@pytest.mark.parametrize(
    ("model", "smoothness", "bandwidth", "rate"),
    [
        (NadarayaWatson(), 2, 0.5 * 256 ** (-1 / 4), 1 / 2),
        (NadarayaWatson(bandwidth="theory"), 0.5, 256 ** (-1 / 3), 1 / 3),
        (LocalPolynomial("y ~ x1"), math.inf, 0.5 * 256 ** (-1 / 5), 4 / 5),
        (LocalPolynomial(degree=3, scale=2), 3, 2 * 256 ** (-1 / 8), 3 / 4),
    ],
)
def test_theory_follows_the_smoothness_that_the_degree_can_use(
    frame, model, smoothness, bandwidth, rate
):
    assert model.bind(truth(smoothness)).fit(frame).bandwidth[0] == pytest.approx(bandwidth)
    assert model.rate(truth(smoothness)) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("model", "smoothness"),
    [
        (NadarayaWatson(), math.nan),
        (NadarayaWatson(bandwidth="theory"), math.nan),
        (NadarayaWatson(bandwidth="cv"), 1),
        (NadarayaWatson(bandwidth=0.1), 1),
        (NadarayaWatson("y ~ x2"), 1),
        (NadarayaWatson("y ~ I(x1^2)"), 1),
    ],
)
def test_no_rate_is_predicted_where_none_is_known(model, smoothness):
    assert math.isnan(model.rate(truth(smoothness)))


def test_bound_estimators_are_equal_when_their_fits_would_be():
    model = NadarayaWatson()
    bound = model.bind(truth(1, bayes_threshold=0.3))
    assert {bound, pickle.loads(pickle.dumps(bound))} == {model.bind(truth(2))}
    assert bound != model.bind(truth(0.5)) == bound.bind(truth(0.5))
    assert model.bind(truth()) == NadarayaWatson(bandwidth="cv")
    assert NadarayaWatson(bandwidth=[1, 2]).bind(truth(1)) == NadarayaWatson(bandwidth=(1.0, 2.0))


def test_the_default_bandwidth_does_not_depend_on_a_features_units(declare):
    laws = {
        f"sd {sd}": FormulaLaw("y ~ age", [1.5 / sd], {"age": stats.norm(0, sd)}) for sd in (1, 64)
    }
    study = declare(
        distributions=laws,
        estimators=[NadarayaWatson()],
        measures=["l1"],
        n=[400],
        seeds=2,
        threshold_rules=[0.5],
    )
    narrow, wide = study.run()["l1"].values
    np.testing.assert_allclose(wide, narrow, rtol=1e-6)


def test_theory_without_a_smoothness_is_refused(frame):
    with pytest.raises(SpecificationError, match="does not state"):
        NadarayaWatson(bandwidth="theory").bind(truth())
    with pytest.raises(SpecificationError, match="for studies only"):
        NadarayaWatson(bandwidth="theory").fit(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"bandwidth": b}, "bandwidth must be")
            for b in (0, -1, math.nan, math.inf, [1, 0], True)
        ),
        ({"bandwidth": []}, "empty"),
        ({"bandwidth": "CV"}, "theory, cv"),
        ({"scale": 0}, "scale"),
        ({"kernel": "normal"}, "epanechnikov, gaussian, tricube"),
        ({"method": "fast"}, "auto, exact"),
        ({"degree": 4}, "at most 3"),
        ({"degree": 0.5}, "whole number"),
    ],
)
def test_a_bad_declaration_fails_when_it_is_made(options, message):
    with pytest.raises(SpecificationError, match=message):
        dataclasses.replace(LocalPolynomial(), **options)


@pytest.mark.parametrize(
    ("bandwidth", "error", "message"),
    [
        (lambda n: -n, SpecificationError, r"bandwidth\(256\) must be"),
        ([1, 2, 3], SpecificationError, "length 3"),
        (1e-300, DataError, "out of all proportion"),
    ],
)
def test_a_bandwidth_that_does_not_suit_the_data_is_refused(frame, bandwidth, error, message):
    with pytest.raises(error, match=message):
        NadarayaWatson(bandwidth=bandwidth).fit(frame)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NadarayaWatson("y ~ z"), "'z'"),
        (NadarayaWatson(bandwidth=[1, 2]), "length 2"),
        (LocalPolynomial(degree=3), "165 coefficients"),
    ],
)
def test_a_model_that_does_not_suit_a_law_is_refused_before_any_fit(model, message):
    with pytest.raises(SpecificationError, match=message):
        model.check([f"x{k}" for k in range(1, 9)])


@pytest.mark.parametrize("bandwidth", [1e-30, 1e-9, 1e9, 1e30])
def test_extreme_bandwidths_give_the_labels_or_the_global_line(frame, bandwidth):
    design = np.column_stack([np.ones(256), frame.x1, frame.x2])
    line = np.clip(design @ np.linalg.lstsq(design, frame.y)[0], 0, 1)
    predicted = LocalPolynomial(bandwidth=bandwidth).fit(frame).predict(frame)
    np.testing.assert_allclose(predicted, frame.y if bandwidth < 1 else line, atol=1e-3)


@pytest.mark.parametrize("bandwidth", [0.3, "cv"])
def test_a_constant_column_changes_nothing(frame, bandwidth):
    model = LocalPolynomial(bandwidth=bandwidth)
    with pytest.warns(UserWarning, match="'unit' is 7.0 in every row"):
        fit = model.fit(frame.assign(unit=7.0))
    expected = model.fit(frame).predict(frame)
    np.testing.assert_array_equal(fit.predict(frame.assign(unit=8.0)), expected)
    assert "Ignored as constant  unit" in repr(fit)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ unit"])
def test_with_nothing_to_smooth_over_the_fit_is_the_sample_mean(frame, formula):
    data = frame.assign(unit=7.0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = LocalPolynomial(formula).fit(data)
    np.testing.assert_allclose(fit.predict(data), frame.y.mean())


def test_a_point_far_outside_the_data_gets_the_sample_mean(frame):
    far = pd.DataFrame({"x1": [50, -1e308, 0.5], "x2": [0.5, 1e308, 1e308]})
    np.testing.assert_allclose(LocalPolynomial().fit(frame).predict(far), frame.y.mean())


def test_untidy_data_give_the_fit_of_clean_data(frame):
    untidy = pd.concat([frame, pd.DataFrame({"x1": [np.nan], "x2": [0.5], "y": [1]})])
    untidy = untidy.assign(y=untidy.y.map({0: "no", 1: "yes"})).rename(columns={"x1": "a b"})
    fit = LocalPolynomial("y ~ `a b` + x2").fit(untidy)
    expected = LocalPolynomial().fit(frame).predict(frame)
    np.testing.assert_array_equal(fit.predict(untidy), [*expected, np.nan])
    assert (fit.n_dropped, fit.response.levels) == (1, ("no", "yes"))
    assert fit.predict(untidy[:0]).shape == (0,)


def test_a_narrow_bandwidth_on_a_category_fits_each_group_apart(frame):
    data = frame.assign(group=np.where(frame.x2 > 0.5, "b", "a"))
    both = NadarayaWatson("y ~ x1 + group", bandwidth=[0.2, 0.5]).fit(data)
    one = data[data.group == "b"]
    alone = NadarayaWatson("y ~ x1", bandwidth=0.2, method="exact").fit(one)
    np.testing.assert_allclose(both.predict(one), alone.predict(one), atol=2e-3)


def test_one_class_is_an_error(frame):
    with pytest.raises(OneClassError):
        NadarayaWatson().fit(frame.assign(y=1))


def test_a_fit_keeps_its_own_copy_of_a_table(frame):
    features = np.array(frame[["x1", "x2"]], order="F")
    model = LocalPolynomial(bandwidth=0.3, method="exact")
    fit = model.fit(ArrayFrame(features, ("x1", "x2"), frame.y.to_numpy() == 1))
    features[:] = 0
    np.testing.assert_array_equal(fit.predict(frame), model.fit(frame).predict(frame))


def test_names_stay_text_in_a_notebook(frame):
    data = frame.rename(columns={"x1": "<b>a&b</b>"})
    html = NadarayaWatson("y ~ `<b>a&b</b>`", bandwidth=0.25).fit(data)._repr_html_()
    assert "<b>" not in html
    assert "0.25 for &lt;b&gt;a&amp;b&lt;/b&gt;" in html
