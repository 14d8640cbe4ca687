"""Frames as people have them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import karmic_sim as km
from karmic_sim.base.errors import DataError, OneClassError, SpecificationError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": np.resize(["yes", "no", "no", "yes", "no"], 300),
            "x": rng.normal(size=300).round(2),
            "age": rng.integers(20, 70, 300),
            "g": np.resize(["south", "north", "west"], 300),
            "flag": rng.random(300) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 300), "D"),
        }
    )


@pytest.mark.parametrize(
    ("spoil", "shown"),
    [
        (lambda ages: ages.astype(str).mask(ages == 30, "?"), r"because of '\?'"),
        (lambda ages: ages.astype(object).mask(ages == 30, "unknown"), "because of 'unknown'"),
        (lambda ages: (ages / 10).astype(str).str.replace(".", ","), "because of '2,0'"),
        (lambda ages: ages.map("${},000".format), r"because of '\$20,000'"),
        (lambda ages: ages.astype(str), "such as '20'"),
    ],
)
def test_numbers_that_arrived_as_text_are_named_with_the_cause(frame, spoil, shown):
    spoiled = frame.assign(age=spoil(frame.age))
    with pytest.raises(DataError, match=f"'age' holds numbers as text, {shown}"):
        km.GLM().fit(spoiled)
    assert len(km.GLM("y ~ factor(age)", penalty="ridge").fit(spoiled).params) == 50


def test_a_few_numbers_as_text_are_categories_and_a_gap_among_them_warns(frame):
    rooms = (frame.age % 3).astype(str)
    for sound in (rooms, rooms.replace("2", "2+"), "0" + (frame.age % 12).astype(str)):
        assert len(km.GLM("y ~ rooms").fit(frame.assign(rooms=sound)).params) == sound.nunique()
    with pytest.warns(UserWarning, match=r"'rooms' holds numbers as text, because of '\?'"):
        km.GLM("y ~ rooms").fit(frame.assign(rooms=rooms.replace("2", "?")))


def test_as_numeric_reads_text_and_warns_of_what_is_no_number(frame):
    spoiled = frame.assign(age=frame.age.astype(str).mask(frame.age == 30, "?"))
    with pytest.warns(UserWarning, match="undefined in"):
        fit = km.GLM("y ~ as.numeric(age)").fit(spoiled)
    assert_allclose(fit.params, km.GLM("y ~ age").fit(frame[frame.age != 30]).params)


@pytest.mark.parametrize("twin", [" south", "South", "south\u00a0"])
def test_levels_that_differ_only_by_case_or_spaces_are_named(frame, twin):
    frame.loc[:20, "g"] = twin
    with pytest.warns(UserWarning, match="differ only by case or spaces") as caught:
        km.GLM("y ~ g").fit(frame)
    assert repr(twin) in str(caught[0].message)


@pytest.mark.parametrize("term", ["I(age > 99)", "I(0 * x)", "factor(age > 0)"])
def test_a_constant_term_is_named(frame, term):
    with pytest.warns(UserWarning, match="in every row used") as caught:
        km.GLM(f"y ~ x + {term}").fit(frame)
    assert term in str(caught[0].message)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ I(g == 'west') + flag + log(age) + scale(day)"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": "?"}, r"'age' was numeric in the fit, and now it is text, with '\?'"),
        ({"g": 3}, "'g' was text in the fit, and now it is numeric"),
        ({"flag": "True"}, "'flag' was True or False in the fit, and now it is text"),
        ({"flag": 2}, "'flag' was True or False in the fit, and now it is numeric"),
        ({"day": 45_000}, "'day' was a date or duration in the fit, and now it is numeric"),
        ({"age": pd.Timestamp(0)}, "'age' was numeric in the fit, and now it is a date"),
    ],
)
def test_a_column_whose_type_differs_at_predict_is_named(frame, formula, change, message):
    with pytest.raises(DataError, match=message):
        km.GLM(formula).fit(frame).predict(frame.assign(**change))


def test_the_same_values_in_another_container_predict_the_same(frame):
    frame["g"] = pd.Categorical(frame.g, ["west", "south", "north"], ordered=True)
    fit = km.GLM("y ~ as.numeric(g) + I(g > 'south'):x + flag + factor(age %% 2)").fit(frame)
    other = frame.astype({"g": str, "flag": int, "age": "category"})
    assert_allclose(fit.predict(other), fit.predict(frame))
    assert_allclose(fit.predict(other[other.g == "north"]), fit.predict(frame)[frame.g == "north"])
    with pytest.raises(DataError, match=r"never saw.*'east'"):
        fit.predict(other.assign(g="east"))


def test_a_cutoff_on_dates_warns_of_its_unit_and_a_date_in_quotes_is_refused(frame):
    frame["start"] = frame.day.min()
    with pytest.warns(UserWarning, match="in seconds"):
        km.GLM("y ~ I(day - start > 45)").fit(frame)
    for text in ("y ~ I(day > '2024-02-01')", "y ~ I(day == '2024-02-01')"):
        with pytest.raises(DataError, match="numbers or dates"):
            km.GLM(text).fit(frame)


@pytest.mark.parametrize("model", [km.GLM(), km.NadarayaWatson("y ~ x + g", bandwidth=2.0)])
def test_a_polars_frame_gives_the_fit_of_a_pandas_one(frame, model):
    frame = frame.assign(x=frame.x.mask(frame.age == 30), flag=frame.flag.mask(frame.age == 31))
    polars = pl.read_csv(io.StringIO(frame.to_csv(index=False)), try_parse_dates=True)
    polars = polars.cast({"y": pl.Categorical, "g": pl.Categorical})
    fit, expected = model.fit(polars), model.fit(frame)
    assert fit.response == expected.response
    assert_allclose(fit.predict(polars), expected.predict(frame))


def test_a_polars_enum_keeps_its_order(frame):
    polars = pl.from_pandas(frame).cast({"g": pl.Enum(["west", "south", "north"])})
    assert list(km.GLM("y ~ g").fit(polars).params.index[1:]) == ["g[T.south]", "g[T.north]"]


def test_counts_and_proportions_are_the_rows_that_they_sum_up(frame):
    table = frame.assign(s=frame.y == "yes").groupby("g", as_index=False).s.agg(s="sum", n="size")
    expected = km.GLM("y ~ g").fit(frame).summary().table
    for fit in (
        km.GLM("cbind(s, n - s) ~ .").fit(table),
        km.GLM("s / n ~ g").fit(table, weights="n"),
    ):
        assert_allclose(
            fit.summary().table[["estimate", "std_error"]], expected.iloc[:, :2], atol=1e-8
        )
    with pytest.raises(DataError, match="must count successes and failures"):
        km.GLM("cbind(s, s - n) ~ g").fit(table)
    with pytest.raises(OneClassError):
        km.GLM("cbind(s, 0 * s) ~ g").fit(table)


def test_the_dot_leaves_out_the_weights_and_predict_does_not_need_them(frame):
    fit = km.GLM(weights="age").fit(frame[["y", "x", "age"]])
    assert_allclose(
        fit.predict(frame[["x"]]), km.GLM("y ~ x").fit(frame, weights=frame.age).predict(frame)
    )


@pytest.mark.parametrize("formula", ["cbind(s, f) ~ x", "y ~ x + offset(z)"])
def test_a_kernel_estimator_refuses_what_only_a_likelihood_can_use(formula):
    with pytest.raises(SpecificationError, match="for a GLM"):
        km.NadarayaWatson(formula)
