import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from karmic_sim.base.errors import DataError, OneClassError, SpecificationError
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.formula import Formula

NEW = pd.DataFrame(
    {
        "x": [0, 4.5, 15],
        "z": [3, 5, 10],
        "g": ["C", "a", "b"],
        "h": ["v", "u", "v"],
        "k": [2, 2, 10],
        "flag": [True, False, True],
    }
)

# R 4.5.3, with d the `frame` below and the levels of g being a, b, C:
#   mf <- model.frame(formula, d); tt <- delete.response(terms(mf))
#   model.matrix(tt, model.frame(tt, NEW, xlev = .getXlevels(tt, mf)))
R_MATRICES = {
    "y ~ .": [[1, 0, 3, 0, 1, 1, 2, 1], [1, 4.5, 5, 0, 0, 0, 2, 0], [1, 15, 10, 1, 0, 1, 10, 1]],
    "y ~ . - x - g": [[1, 3, 1, 2, 1], [1, 5, 0, 2, 0], [1, 10, 1, 10, 1]],
    "y ~ x * g": [[1, 0, 0, 1, 0, 0], [1, 4.5, 0, 0, 0, 0], [1, 15, 1, 0, 15, 0]],
    "y ~ g:x": [[1, 0, 0, 0], [1, 4.5, 0, 0], [1, 0, 15, 0]],
    "y ~ g * h": [[1, 0, 1, 1, 0, 1], [1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 1, 0]],
    "y ~ g:h": [[1, 0, 0, 0, 0, 0, 1], [1, 1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 1, 0]],
    "y ~ g/x": [[1, 0, 1, 0, 0, 0], [1, 0, 0, 4.5, 0, 0], [1, 1, 0, 0, 15, 0]],
    "y ~ x %in% h + h": [[1, 1, 0, 0], [1, 0, 4.5, 0], [1, 1, 0, 15]],
    "y ~ 0 + g + h": [[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1]],
    "y ~ x + flag - 1": [[0, 0, 1], [4.5, 1, 0], [15, 0, 1]],
    "y ~ (x + z + h)^2": [
        [1, 0, 3, 1, 0, 0, 3],
        [1, 4.5, 5, 0, 22.5, 0, 0],
        [1, 15, 10, 1, 150, 15, 10],
    ],
    "y ~ x:z + x^2": [[1, 0, 0], [1, 4.5, 22.5], [1, 15, 150]],
    "y ~ factor(k) + log(z) + I(x^2)": [
        [1, 0, 1.09861229, 0],
        [1, 0, 1.60943791, 20.25],
        [1, 1, 2.30258509, 225],
    ],
    "y ~ I(-x^2 + z %% 3) + I(x > 3 & !z > 4 | k == 10)": [[1, 0, 0], [1, -18.25, 0], [1, -224, 1]],
    "y ~ I(flag + flag) + I(g %in% c('a', 'b'))": [[1, 2, 0], [1, 0, 1], [1, 2, 1]],
    "y ~ relevel(g, ref = 'b') + log(z, 2)": [
        [1, 0, 1, 1.5849625],
        [1, 1, 0, 2.32192809],
        [1, 0, 0, 3.32192809],
    ],
    "y ~ poly(x, 3)": [
        [1, -0.47823145, 0.74957502, -1.24518146],
        [1, -0.11704966, -0.19468339, 0.31069922],
        [1, 0.72570786, 1.24871321, 2.22684967],
    ],
    "y ~ poly(x, 2, raw = TRUE):h": [[1, 0, 0, 0, 0], [1, 4.5, 20.25, 0, 0], [1, 0, 0, 15, 225]],
    "y ~ scale(x)": [[1, -1.58611428], [1, -0.38820979], [1, 2.40690069]],
    "y ~ bs(x, df = 5)": [
        [1, -1.80879393, 0.21411877, -0.00493421, 0, 0],
        [1, 0.15465248, 0.64013456, 0.20340116, 0.0018118, 0],
        [1, 0, -0.01260504, 0.28239531, -1.74628121, 2.47649094],
    ],
    "y ~ bs(x, knots = c(3, 7), degree = 1)": [
        [1, -0.5, 0, 0],
        [1, 0.625, 0.375, 0],
        [1, 0, -0.33333333, 1.33333333],
    ],
    "y ~ ns(x, df = 3)": [
        [1, 0.09761445, -0.2583912, 0.16077675],
        [1, -0.01600403, 0.58259025, -0.36137325],
        [1, -0.57779212, 0.47062621, 1.10716591],
    ],
    "y ~ ns(log(z), knots = 1, Boundary.knots = c(0.5, 2))": [
        [1, 0.54124735, -0.21111304],
        [1, 0.5069203, 0.24306021],
        [1, 0.12488564, 1.28817073],
    ],
}


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "y": [0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 1, 0],
            "x": [1, 2, 3, 5, 8, 13, 4, 6, 7, 9, 11, 2.5],
            "z": [2, 1, 4, 3, 6, 5, 8, 7, 1, 9, 2, 3],
            "g": ["b", "a", "C"] * 4,
            "h": ["u"] * 6 + ["v"] * 6,
            "k": [10, 2] * 6,
            "flag": [True, True, False, False] * 3,
        }
    )


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return ArrayFrame(rng.normal(size=(3, 40)).T, ("x1", "x2", "x3"), rng.random(40) < 0.5)


@pytest.mark.parametrize("text", R_MATRICES)
def test_new_rows_are_coded_as_r_codes_them(frame, text):
    design = Formula(text).model_data(frame)
    encoder = pickle.loads(pickle.dumps(design.encoder))
    assert_allclose(encoder.transform(NEW), R_MATRICES[text], atol=1e-8)
    assert_allclose(encoder.transform(NEW.tail(1)), R_MATRICES[text][-1:], atol=1e-8)
    assert_array_equal(encoder.transform(frame), design.matrix)
    assert len(set(design.columns)) == design.matrix.shape[1]


def test_columns_are_named_in_the_order_of_the_matrix(frame):
    design = Formula("y ~ g * h + poly(x, 2) + factor(k)").model_data(frame)
    assert design.columns == (
        *("Intercept", "g[T.b]", "g[T.C]", "h[T.v]", "poly(x, 2)[1]", "poly(x, 2)[2]"),
        *("factor(k)[T.10]", "g[T.b]:h[T.v]", "g[T.C]:h[T.v]"),
    )
    crossed = Formula("y ~ g:h").model_data(frame)
    cell = crossed.matrix[:, crossed.columns.index("g[b]:h[v]")]
    assert_array_equal(cell, (frame.g == "b") & (frame.h == "v"))


def test_leaving_out_the_intercept_changes_no_other_column(frame):
    formula = Formula("y ~ x + g")
    assert_array_equal(
        formula.model_data(frame, intercept=False).matrix, formula.model_data(frame).matrix[:, 1:]
    )


def test_statistics_come_from_the_fitted_rows_and_each_fit_learns_its_own(frame):
    formula = Formula("y ~ I(x - mean(x)) - 1")
    first, second = formula.model_data(frame), formula.model_data(frame.assign(x=frame.x + 100))
    assert_allclose(first.encoder.transform(NEW)[:, 0], NEW.x - frame.x.mean())
    assert_allclose(second.encoder.transform(NEW)[:, 0], NEW.x - frame.x.mean() - 100)


@pytest.mark.parametrize(
    "name",
    [
        *("my var", "a:b", "a + b", "x^2", "~", ".", "1", "", "log", "lambda", "TRUE", "Größe α"),
        *("it's", 'say "no"', "back`tick", "back\\slash", "line\nbreak", "Intercept", "_0", "v0"),
        *("__import__('sys').exit(3)", "{1/0}", "I(1/0)", 7, 2.5, ("a", 1)),
    ],
    ids=repr,
)
def test_a_column_name_is_only_a_name(frame, name):
    clean = frame[["y", "x", "z", "g"]]
    odd = clean.set_axis(pd.Index(["y", name, "z", "g"], tupleize_cols=False), axis=1)
    quoted = "`" + str(name).replace("\\", "\\\\").replace("`", "\\`") + "`"
    for text in ("y ~ .", "y ~ . - g", "y ~ .^2", "y ~ log({0}) + {0}:g", "y ~ . - {0}"):
        if name != "" or "{" not in text:
            design = Formula(text.format(quoted)).model_data(odd)
            assert_array_equal(design.matrix, Formula(text.format("x")).model_data(clean).matrix)
            assert_array_equal(design.encoder.transform(odd), design.matrix)
            assert len(set(design.columns)) == len(design.columns)


def test_names_with_dots_or_of_functions_need_no_backticks(frame):
    odd = frame.rename(columns={"x": "Sepal.Length", "z": "log", "y": "class"})
    design = Formula("class ~ Sepal.Length + log(log) + np.sqrt(log)").model_data(odd)
    assert_allclose(design.matrix.T[1:], [frame.x, np.log(frame.z), np.sqrt(frame.z)])


def test_a_repeated_column_name_matters_only_if_it_is_used(frame):
    doubled = pd.concat([frame, frame.z], axis=1)
    assert Formula("y ~ x").model_data(doubled).columns == ("Intercept", "x")
    with pytest.raises(DataError, match="2 columns are named 'z'"):
        Formula("y ~ .").model_data(doubled)


@pytest.mark.parametrize("text", ["y ~ w", "y ~ log(w)", "y ~ . - w", "w ~ x", "y ~ np", "y ~ pi"])
def test_a_missing_column_is_never_looked_for_elsewhere(frame, text, monkeypatch):
    monkeypatch.setitem(globals(), "w", frame.x)
    with pytest.raises(DataError, match="there is no column"):
        Formula(text).model_data(frame)


@pytest.mark.parametrize(
    "convert",
    [
        lambda z: z.astype("int8"),
        lambda z: z.astype("Int64"),
        lambda z: z.astype("float32"),
        lambda z: z.astype(object),
        lambda z: z.map(Decimal),
        lambda z: pd.to_datetime(z, unit="s"),
        lambda z: pd.to_timedelta(z, unit="s"),
    ],
)
def test_numbers_of_any_type_give_the_same_matrix(frame, convert):
    matrix = Formula("y ~ z + I(z^3) + I(z^-1)").model_data(frame.assign(z=convert(frame.z))).matrix
    assert_allclose(matrix.T[1:], [frame.z, frame.z**3, 1 / frame.z])


def test_declared_levels_keep_their_order_and_unused_ones_are_dropped(frame):
    declared = frame.assign(g=pd.Categorical(frame.g, ["unused", "C", "a", "b"]))
    assert Formula("y ~ g").model_data(declared).columns == ("Intercept", "g[T.a]", "g[T.b]")


def test_rows_missing_a_used_value_are_dropped_and_counted(frame):
    holed = frame.astype({"y": "Int64", "flag": "boolean", "z": float})
    for row, name in enumerate(["y", "x", "g", "flag", "z"]):
        holed.loc[row, name] = None
    holed.index = [0] * len(holed)
    formula = Formula("y ~ log(x) + g + flag")
    design, clean = formula.model_data(holed), formula.model_data(frame.iloc[4:])
    assert design.n_dropped == 4
    assert_array_equal(design.matrix, clean.matrix)
    assert_array_equal(design.labels, frame.y[4:] == 1)


@pytest.mark.parametrize("text", ["y ~ x + z", "y ~ bs(x, df = 4) * h", "y ~ I(x > 3)"])
def test_new_rows_with_a_missing_value_are_nan_throughout(frame, text):
    encoder = Formula(text).model_data(frame).encoder
    matrix = encoder.transform(NEW.assign(x=[0, None, 15]))
    assert np.isnan(matrix[1]).all()
    assert_array_equal(matrix[[0, 2]], encoder.transform(NEW)[[0, 2]])
    assert np.isnan(encoder.transform(NEW.assign(x=None))).all()
    assert encoder.transform(NEW.head(0)).shape == (0, matrix.shape[1])


def test_rows_where_a_function_is_undefined_are_dropped_with_a_warning(frame):
    with pytest.warns(UserWarning, match=r"log\(x - 2.2\), 2\) is undefined in 2 rows"):
        design = Formula("y ~ poly(log(x - 2.2), 2)").model_data(frame)
    assert (design.n_dropped, len(design.matrix)) == (2, 10)
    assert_array_equal(design.kept, frame.x > 2.2)


@pytest.mark.parametrize(
    ("text", "change", "message"),
    [
        ("y ~ x", {"x": [np.inf] + [1] * 11}, "'x' is infinite in 1 of 12 rows"),
        ("y ~ log(z - 1)", {}, r"'log\(z - 1\)' is infinite in 2"),
        ("y ~ x", {"y": [0, 1, 2] * 4}, "two classes, and it has 3: 0, 1, 2"),
        ("y ~ .", {"z": np.nan}, "no row is complete: 'z' is missing in 12"),
        ("y ~ log(g)", {}, "needs numbers, not categories"),
        ("y ~ .", {"id": list("abcdefghijkl")}, "'id' has a different category in every row"),
        ("y ~ poly(k, 2)", {}, "less than the number of distinct values"),
        ("y ~ bs(k, knots = 2)", {}, "knots must lie strictly inside"),
        ("y ~ poly(x, z)", {}, "poly takes one column"),
        ("y ~ factor(k)", {"k": [2**60, 2**60 + 1] * 6}, "cannot be told apart"),
        ("y ~ mean(x)", {}, "one value for each row"),
        ("y ~ x", {"x": [[1]] * 12}, "neither real numbers nor categories"),
        ("y ~ bs(x, df = 99):bs(z, df = 99)", {"z": range(12)}, "the limit is 5,000"),
    ],
)
def test_unusable_data_get_an_error_that_names_the_cause(frame, text, change, message):
    with pytest.raises(DataError, match=message):
        Formula(text).model_data(frame.assign(**change))


def test_an_array_or_an_empty_frame_is_refused(frame):
    with pytest.raises(DataError, match="must be a pandas or polars DataFrame"):
        Formula("y ~ .").model_data(frame.to_numpy())
    with pytest.raises(DataError, match="no rows"):
        Formula("y ~ .").model_data(frame.head(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "d"}, "'g' has categories that the fit never saw: 'd'"),
        ({"k": 3}, r"'factor\(k\)' has categories that the fit never saw: 3"),
        ({"x": "high"}, "'x' was numeric in the fit"),
        ({"x": -np.inf}, "infinite"),
    ],
)
def test_unusable_new_data_get_an_error_that_names_the_cause(frame, change, message):
    encoder = Formula("y ~ x + g + factor(k)").model_data(frame).encoder
    with pytest.raises(DataError, match=message):
        encoder.transform(NEW.assign(**change))


@pytest.mark.parametrize(
    "text",
    [
        *("", "y", "~ x", "y ~", "y ~ x ~ z", "y ~ x +", "y ~ (x", "y ~ x)", "y ~ log(x", None),
        *("y ~ my var", "y ~ `x", "y ~ x | z", "y ~ 2:x", "y ~ x + 2", "y ~ x > 1", "y ~ y + x"),
        *("y ~ x^z", "y ~ x^0.5", "y ~ x^99999", "y ~ I(x[0])", "y ~ log()", "y ~ ()", "1 ~ x"),
        *("y ~ poly(x, degre = 2)", "y ~ scale(x = z)"),
        *("y ~ z * offset(x)", "y ~ exec('1')", "y ~ np.load(x)", "y ~ I(1 < x < 2)", "y ~ log(.)"),
    ],
)
def test_a_bad_formula_fails_when_it_is_made(text):
    with pytest.raises(SpecificationError, match="formula"):
        Formula(text)


@pytest.mark.parametrize(
    ("negative", "positive"), [("no", "Yes"), (-1, 1), (False, True), (2, 10), (0.0, 1.0)]
)
def test_the_second_level_is_positive_and_labels_keep_their_spelling(frame, negative, positive):
    spelled = frame.assign(y=[positive if label else negative for label in frame.y])
    for text in ("y ~ x", "factor(y) ~ x"):
        design = Formula(text).model_data(spelled)
        assert_array_equal(design.labels, frame.y == 1)
        assert repr(design.response.spell(design.labels).tolist()) == repr(spelled.y.tolist())


def test_a_response_can_be_a_condition_whose_column_the_dot_leaves_out(frame):
    holed = frame[["g", "x"]].assign(g=[None, *frame.g[1:]])
    design = Formula("g == 'a' ~ .").model_data(holed)
    assert (design.columns, design.n_dropped) == (("Intercept", "x"), 1)
    assert_array_equal(design.labels, frame.g[1:] == "a")


def test_one_class_has_an_error_of_its_own(frame, table):
    for data in (
        frame.assign(y="yes"),
        ArrayFrame(table.features, table.names, np.zeros(40, bool)),
    ):
        with pytest.raises(OneClassError):
            Formula("y ~ .").model_data(data)


@pytest.mark.parametrize("intercept", [None, False])
@pytest.mark.parametrize("text", ["y ~ .", "y ~ x3 + x1", "y ~ . - x2 - 1", "y ~ ns(x1, 3) * x2"])
def test_a_table_is_coded_as_its_frame(table, text, intercept):
    designs = [
        Formula(text).model_data(data, intercept=intercept) for data in (table, table.to_frame())
    ]
    assert designs[0].columns == designs[1].columns
    assert designs[0].response == designs[1].response
    reordered = ArrayFrame(table.features[:, ::-1], table.names[::-1])
    for design in designs:
        for data in (table, reordered, reordered.to_frame()):
            assert_array_equal(design.encoder.transform(data), designs[1].matrix)


def test_a_plain_fit_of_a_table_imports_no_heavy_library():
    script = """
import sys, numpy as np, karmic_sim as km
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.estimators.user_estimator import as_estimator
rng = np.random.default_rng(0)
table = ArrayFrame(rng.normal(size=(99, 2)), ("x1", "x2"), rng.random(99) < 0.5)
as_estimator(km.GLM(engine="newton")).fit(table).predict(table)
print(sorted({"pandas", "formulaic", "statsmodels", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_dot_can_stand_for_thousands_of_columns():
    names = [f"x{at}" for at in range(3000)]
    assert Formula("y ~ . - x0").plain_columns(names) == tuple(names[1:])


def test_plain_columns_and_variables_tell_what_the_model_reads():
    names = ("x1", "x2", "x3")
    assert Formula("y ~ . - x2").plain_columns(names) == ("x1", "x3")
    assert Formula("y ~ x1:x3 + log(x1)").plain_columns(names) is None
    assert Formula("y ~ x1:x3 + log(x1)").variables(names) == ("x1", "x3")


@pytest.mark.parametrize(
    ("text", "message"),
    [("z ~ x1", "response of simulated data"), ("y ~ log(x9)", "'x9'"), ("y ~ . - x9", "'x9'")],
)
def test_a_formula_that_cannot_fit_a_law_is_refused(text, message):
    with pytest.raises(SpecificationError, match=message):
        Formula(text).check(("x1", "x2"))


@pytest.mark.parametrize(
    "right",
    [" * ".join(f"x{at}" for at in range(40)), ".^8", "(.^2)^20", ".:.:.:.", "(. / .)^2 * (.^2)"],
)
def test_a_formula_past_the_limit_is_refused_before_it_is_multiplied_out(right):
    with pytest.raises(SpecificationError, match="too many interactions"):
        Formula(f"y ~ {right}").variables([f"x{at}" for at in range(60)])


def test_a_long_formula_is_read_and_a_deep_one_is_refused(frame):
    design = Formula(f"y ~ I({' + '.join(['x'] * 3000)})").model_data(frame)
    assert_allclose(design.matrix[:, 1], 3000 * frame.x)
    for right in ("(" * 3000 + "x" + ")" * 3000, f"I({'-' * 3000}x)", f"I({'x^' * 3000}x)"):
        with pytest.raises(SpecificationError, match="nested"):
            Formula(f"y ~ {right}")


def test_a_column_hides_the_constant_of_its_name(frame):
    formula = Formula("y ~ I(x * T) + I(z * pi)")
    assert_allclose(formula.model_data(frame).matrix.T[1:], [frame.x, frame.z * np.pi])
    hidden = formula.model_data(frame.assign(T=2, pi=3))
    assert_allclose(hidden.matrix.T[1:], [frame.x * 2, frame.z * 3])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("relevel(g, ref = 'c')", "The levels are 'a', 'b', 'C'"),
        ("relevel(g, ref = 4)", "a position from 1 to 3"),
        ("I(x > '3')", "without quotes"),
        ("I(factor(k) > 2)", "no order"),
        ("cut(x, c(1, 1, 2))", "breaks must be different"),
        ("factor(g, labels = c('one', 'two'))", "2 labels for the levels 'a', 'b', 'C'"),
    ],
)
def test_what_r_would_refuse_or_misread_is_refused(frame, right, message):
    with pytest.raises(DataError, match=message):
        Formula(f"y ~ {right}").model_data(frame)


@pytest.mark.parametrize("right", ["I(x - mean(x))", "ifelse(flag, factor(g), 'other')"])
def test_a_kinder_answer_than_that_of_r_warns(frame, right):
    with pytest.warns(UserWarning, match=" R"):
        Formula(f"y ~ {right}").model_data(frame.assign(x=frame.x.mask(frame.x == 1)))


@pytest.mark.parametrize(
    "right",
    ["cut(x, 3)", "as.numeric(factor(k))", "I(scale(x)^2)", "relevel(factor(g), 2)", "ordered(g)"],
)
def test_a_row_is_coded_alone_as_it_was_in_the_fit(frame, right):
    design = Formula(f"y ~ {right}").model_data(frame)
    rows = [design.encoder.transform(frame.iloc[[at]])[0] for at in range(len(frame))]
    assert_allclose(rows, design.matrix)


def test_new_values_beyond_a_count_of_intervals_join_the_end_ones(frame):
    encoder = Formula("y ~ 0 + cut(x, 3)").model_data(frame).encoder
    assert_array_equal(encoder.transform(NEW), np.eye(3)[[0, 0, 2]])
