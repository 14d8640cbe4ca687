import itertools
import math

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from karmic_sim.base.text import literal
from karmic_sim.claims.decisions import holm
from karmic_sim.reporting.markup import to_html, to_latex, to_markdown
from karmic_sim.reporting.numbers import numbers, with_errors, with_typeset_numbers
from karmic_sim.results.names import where

GRID = [
    {"metric": metric, "alpha": alpha, "n": n}
    for metric, alpha, n in itertools.product(["f1", "mcc"], [0.5, 1.0, 2.0], [10, 20, 40, 80])
]


@pytest.mark.parametrize(
    ("means", "errors", "texts"),
    [
        ([6.6312e-5, 0.0123], [2.14e-6, 4e-4], ["6.63 (0.21)×10⁻⁵", "1.23 (0.04)×10⁻²"]),
        ([0.123456, 0.5], [0.000996, 0.0], ["0.1235 (0.0010)", "0.5000 (0.0000)"]),
        ([1.217, 1.0076], [0.019, 0.0032], ["1.217 (0.019)", "1.008 (0.003)"]),
        ([-1.2e-6], [3.4e-7], ["−1.20 (0.34)×10⁻⁶"]),
        ([0.999994, 0.0096], [2e-6, 4e-4], ["0.999994 (0.000002)", "0.009600 (0.000400)"]),
        ([-5e-324, 1e308], [0.0, math.inf], ["−4.94 (0.00)×10⁻³²⁴", "1.00 (–)×10³⁰⁸"]),
        ([12345.6], [271.0], ["12,346 (271)"]),
        ([0.25, math.nan], [math.nan, math.nan], ["0.250 (–)", "–"]),
    ],
)
def test_the_means_of_a_column_share_a_format_that_shows_each_error(means, errors, texts):
    assert with_errors(means, errors) == texts


def test_a_reason_has_minus_signs_and_powers_of_ten_but_keeps_its_hyphens():
    reason = "At t = 5e-06 the G-mean of top-5 is -2.02e-05, within [-0.55, -0.45]."
    typeset = "At t = 5×10⁻⁶ the G-mean of top-5 is −2.02×10⁻⁵, within [−0.55, −0.45]."
    assert with_typeset_numbers(reason) == typeset


def test_the_numbers_of_a_column_share_a_format():
    assert numbers([0.49, 13.24, math.nan]) == ["0.49", "13.24", "–"]
    assert numbers([0.02, -3e-7]) == ["2.00×10⁻²", "−3.00×10⁻⁷"]


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("# one", r"\# one"),
        ("- one\n\n    two", r"\- one two"),
        ("1. one", r"1\. one"),
        ("1.5 times", "1.5 times"),
        ("[a]: b", r"\[a]: b"),
        ("> [a](b)", r"&gt; [a]\(b)"),
    ],
)
def test_a_description_stays_one_paragraph_of_text_in_markdown(text, escaped):
    assert to_markdown(text) == escaped


@pytest.mark.parametrize(
    ("chosen", "text"),
    [
        (lambda metric, alpha, n: alpha > 0.5, "α = 1 or 2"),
        (lambda metric, alpha, n: metric == "mcc" and alpha == 1, "mcc; α = 1"),
        (lambda metric, alpha, n: metric == "f1" or n == 80, ""),
        (lambda metric, alpha, n: True, ""),
    ],
)
def test_a_set_of_cells_is_named_only_by_labels_that_pick_out_just_those(chosen, text):
    inside = [cell for cell in GRID if chosen(**cell)]
    found = where(inside, GRID)
    assert found.replace("\u00a0", " ") == text


def test_holm_rejects_what_statsmodels_rejects():
    p_values = np.random.default_rng(0).random(200) ** 8
    expected = multipletests(p_values, 0.05, "holm")[0]
    assert 0 < expected.sum() < 200
    assert holm(np.r_[np.nan, p_values]).tolist() == [False, *expected]


def test_a_users_dollars_are_text_beside_real_mathematics():
    text = literal("$a$ <i>") + " $n$"
    assert to_html(text).startswith("$a$ &lt;i&gt; <math")
    assert to_latex(text) == r"\$a\$ \textless{}i\textgreater{} $n$"
    assert to_markdown(text) == r"\$a\$ &lt;i&gt; $n$"
