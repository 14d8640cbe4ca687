"""Synthetic frames, and random formulas on them from the grammar of docs/models.md."""

import random

import numpy as np
import pandas as pd

FACTORS = {"f": ["low", "mid", "unused", "high"], "o": ["small", "medium", "large"]}
"""The declared levels. `o` is ordered. answers.R declares the same."""

# <name> stands for a random choice from that rule. A repeated choice is more likely.
GRAMMAR = {
    "column": ["x", "z", "age", "k", "tied", "gappy", "`body mass`", "Sepal.Length"],
    "smooth": ["x", "z", "age", "gappy", "`body mass`", "log(z)", "tied"],
    "category": ["g", "h", "f", "o", "digits"],
    "rm": ["", ", na.rm = TRUE", ", na.rm = T"],
    "statistic": [
        *("mean(<column>, na.rm = TRUE)", "median(<column>, na.rm = T)", "sd(<column><rm>)"),
        *("min(<column><rm>)", "max(<column><rm>)", "quantile(<column>, 0.3, na.rm = TRUE)"),
    ],
    "constant": ["2", "3", "0.5", "10", "1.5", "2L", "1e1", ".25", "pi"],
    "operand": ["<column>"] * 5 + ["<constant>", "<call>", "(<sum>)", "-<column>", "(<test>)", "b"],
    "sum": [
        *("<column> <operator> <operand>", "<operand> <operator> <column> <operator> <operand>"),
        *("<column>^2", "-<column>^2", "z^-1", "z**0.5", "2^-k^2", "<column> - <statistic>"),
        *("<constant> * age %/% <constant>", "-age %% 7 * <operand>", "<column> / z / 2"),
        *("<column> %% 2 + <operand>", "k - 1 %/% z", "b + maybe"),
    ],
    "operator": ["+", "-", "*"],
    "call": [
        *("log(z)", "log(age, 2)", "log(z, base = 3)", "log10(age)", "log2(z)", "log1p(tied)"),
        *(
            "sqrt(z)",
            "sqrt(x + 1.5)",
            "log(x + 1.7001)",
            "exp(x / 2)",
            "expm1(-z)",
            "abs(<number>)",
        ),
        *(
            "sign(<number>)",
            "floor(<number>)",
            "ceiling(<number>)",
            "trunc(<number>)",
            "tan(x / 5)",
        ),
        *("round(<number>)", "round(<column>, 1)", "round(age, -1)", "round(x, digits = 2)"),
        *("round(age / 10)", "sin(<number>)", "cos(2 * pi * z)", "tanh(x)", "atan(<number>)"),
        *("pmin(<column>, <number><rm>)", "pmax(<column>, 1<rm>)", "plogis(x)", "qlogis(age / 90)"),
        *("ifelse(<test>, <number>, <constant>)", "ifelse(<test>, 0, <column>)"),
        *("ifelse(is.na(gappy), mean(gappy<rm>), gappy)", "ifelse(<test>, <column>, NA)"),
        *("as.numeric(<factor>)", "as.numeric(<test>)", "as.integer(f)", "as.numeric(o)"),
        *("as.numeric(digits)", "as.numeric(as.character(factor(k)))", "as.integer(<column>)"),
        *("scale(<column>)", "cut(age, c(0, 30, 50, 99), labels = FALSE)"),
    ],
    "number": ["<column>", "<column>", "<sum>", "<call>"],
    "compare": ["<", "<=", ">", ">="],
    "equal": ["==", "!="],
    "condition": [
        *("x <compare> 0.2", "age <compare> 40", "gappy <compare> 5", "k <compare> 1", "z > x + 1"),
        *(
            "age <compare> median(age)",
            "gappy > mean(gappy<rm>)",
            "tied <compare> quantile(tied, .6)",
        ),
        *("k <equal> 1", "k <equal> '2'", "factor(k) <equal> '1'", "factor(k) <equal> 2"),
        *("g <equal> 'a'", 'h <equal> "yes"', "f <equal> 'mid'", "digits <equal> 10", "g < 'b'"),
        *("o <compare> 'medium'", "ordered(k) >= 2", "b <equal> TRUE", "maybe == 'TRUE'", "b == F"),
        *("k %in% 1:2", "k %in% c('0', '3')", "g %in% c('a', 'C')", "h %in% c('no', NA)"),
        *("gappy %in% c(4, 5, 6)", "age %in% 30:50", "f %in% 'low'", "digits %in% c(1, 2)"),
        *("k %in% -1:1", "age %in% seq(20, 70, by = 2)", "maybe %in% TRUE", "age %% 2 == 0"),
        *("b", "maybe", "is.na(gappy)", "is.na(h)", "b <equal> maybe"),
    ],
    "test": [
        *["<condition>"] * 4,
        *("!<condition>", "<condition> & <condition>", "<condition> | <condition>"),
        *("<condition> | <condition> & !<condition>", "!(<condition> | <condition>)"),
    ],
    "factor": [
        *("f", "factor(k)", "as.factor(k)", "factor(<category>)", "factor(<condition>)"),
        *("factor(k, levels = c(2, 0, 1, 3))", "factor(k, levels = 1:3)", "as.factor(f)"),
        *("factor(k, labels = c('a', 'b', 'c', 'd'))", "factor(k, 0:3, c('no', 'x', 'x', 'y'))"),
        *("factor(g, levels = c('C', 'b', 'a'))", "factor(k, levels = c('3', '1', '2', '0'))"),
        *("factor(b, labels = c('off', 'on'))", "factor(k, labels = 'L')", "factor(k %/% 2)"),
        *("relevel(f, ref = 'mid')", "relevel(f, 2)", "relevel(factor(k), ref = '2')"),
        *("relevel(factor(k), ref = 3)", "relevel(factor(g), 'C')", "relevel(f, ref = 'absent')"),
        *("relevel(factor(<condition>), ref = 'TRUE')", "relevel(f, ref = 4)"),
        *("cut(age, c(19, 35, 50, 70))", "cut(<smooth>, 2)", "cut(age, breaks = 3)"),
        *("cut(x, c(-Inf, 0, 0.5, Inf), right = FALSE)", "cut(age, seq(20, 60, 20))"),
        *("cut(age, c(20, 40, 69), c('young', 'old'), include.lowest = TRUE)",),
        *("cut(<smooth>, quantile(z, c(0, .5, 1)))", "cut(k, 0:3, right = F, include.lowest = T)"),
        *("cut(gappy, quantile(gappy, 0:3 / 3, na.rm = TRUE), include.lowest = TRUE)",),
        *("interaction(<category>, <condition>)", "interaction(b, h, drop = TRUE, sep = '_')"),
        *("ordered(k)", "ordered(g, levels = c('b', 'a', 'C'))", "factor(k, ordered = TRUE)"),
        *("cut(age, 3, ordered_result = TRUE)", "as.ordered(f)"),
        *("cut(z, seq(from = 0, to = 4, by = 2))", "relevel(cut(x, c(-Inf, 0, Inf)), '(0, Inf]')"),
    ],
    "basis": [
        *("poly(<smooth>, 2)", "poly(<smooth>, degree = 3)", "poly(<smooth>, 2, raw = T)"),
        *("poly(<smooth>)", "scale(<smooth>, scale = FALSE)", "scale(<smooth>, center = F)"),
        *("scale(age, 40, 10)", "ns(<smooth>, 2)", "ns(<smooth>, df = 3)", "ns(tied, 4)"),
        *("splines::ns(<smooth>, 3)", "ns(age, knots = c(35, 50))", "ns(<smooth>, 1)"),
        *("ns(age, knots = quantile(age, c(.33, .66)))", "ns(x, 3, Boundary.knots = c(-1, 1))"),
        *("bs(<smooth>)", "bs(<smooth>, df = 4)", "splines::bs(tied, df = 6)", "ns(k, 2)"),
        *("bs(age, knots = 40, degree = 1)", "bs(<smooth>, df = 4, degree = 2)", "cbind(x, z)"),
        *("bs(age, 4, Boundary.knots = c(25, 65))", "ns(z, 3, intercept = TRUE)"),
    ],
    "simple": [
        *["<column>", "<category>"] * 3,
        *("b", "maybe", "<call>", "I(<sum>)", "I(<test>)", "(age > 40)", "(k == 1 | x > 0)"),
        *("ifelse(<test>, 'p', 'q')", "ifelse(<condition>, g, 'other')", "is.na(gappy)"),
    ],
    "variable": ["<simple>", "<simple>", "<factor>", "<basis>", "<call>", "I(<test>)"],
    "term": [
        *["<variable>"] * 10,
        *(
            "<variable>:<column>",
            "<simple>:<simple>",
            "<simple> * <simple>",
            "<column> * <variable>",
        ),
        *("<category> / <column>", "<simple> %in% <category>", "(<simple> + <column>) %in% b"),
        *("x %in% (<category> + <column>)", "(<column> + <category>) / <column>", "k %% 2"),
        *(
            "(<column> + <simple> + <column>)^2",
            "(<simple> + <column>):<simple>",
            "x * z * <simple>",
        ),
        *("b / (<column> + <simple>)", "<column> * <category> - <column>", "(x + b + z)^3 - x:b"),
        *("x:z * <simple>", "x * b %in% h", "b / h / x", "(<simple> * x)^2", "(1 + <column>) * b"),
        *("offset(log(z))", "offset(0.1 * <column>)"),
    ],
    "terms": ["<term>", "<term> + <term>", "<term> + <term>", "<term> + <term> + <term>"],
    "right": [
        *["<terms>"] * 14,
        *("<terms> - 1", "0 + <terms>", "-1 + <terms>", "<terms> + 0 + 1", "1 + <terms>"),
        *("<terms> - <column>", ". - s - r - w - p - y - label - event + <term>"),
    ],
    "left": [
        *["y"] * 6,
        *(
            "event",
            "factor(label)",
            "label == 'sick'",
            "I(s > 1)",
            "cbind(s, r)",
            "cbind(y, 1 - y)",
        ),
    ],
}


def sentence(rule: str, rng: random.Random) -> str:
    text = rng.choice(GRAMMAR[rule])
    while found := [(text.find(f"<{name}>"), name) for name in GRAMMAR if f"<{name}>" in text]:
        _, name = min(found)
        text = text.replace(f"<{name}>", sentence(name, rng), 1)
    return text


def model(rng: random.Random) -> dict[str, str]:
    """A formula, a link, and the column of weights or ""."""
    left, weights = sentence("left", rng), rng.choice([""] * 6 + ["w"])
    if rng.random() < 0.03:
        left, weights = "p", "w"
    link = rng.choice(["logit"] * 4 + ["probit", "cloglog"])
    return {"formula": f"{left} ~ {sentence('right', rng)}", "link": link, "weights": weights}


def frame_as_csv(rows: int, rng: np.random.Generator) -> str:
    """Numbers with ties and gaps, text, factors and logicals, and each kind of response."""

    def with_gaps(values: np.ndarray, share: float = 0.08) -> pd.Series:
        return pd.Series(values, dtype=object).mask(rng.random(rows) < share)

    x, k, w = rng.normal(size=rows).round(2), rng.integers(0, 4, rows), rng.integers(0, 5, rows)
    risk = 1 / (1 + np.exp(0.3 - 0.5 * x - 0.2 * k))
    columns = {
        "y": with_gaps(rng.binomial(1, risk), 0.02),
        "x": x,
        "z": (0.3 + 3 * rng.random(rows)).round(2),
        "age": rng.integers(20, 70, rows),
        "k": k,
        "tied": rng.integers(1, 9, rows) * (rng.random(rows) < 0.6),
        "gappy": with_gaps(rng.integers(0, 21, rows) / 2, 0.2),
        "body mass": rng.normal(25, 4, rows).round(1),
        "Sepal.Length": rng.uniform(4, 8, rows).round(1),
        "g": rng.choice(["a", "b", "C"], rows),
        "h": with_gaps(rng.choice(["no", "yes"], rows)),
        "digits": rng.choice(["1", "2", "10"], rows),
        "f": with_gaps(rng.choice(["low", "mid", "high"], rows), 0.03),
        "o": rng.choice(FACTORS["o"], rows),
        "b": rng.random(rows) < 0.5,
        "maybe": with_gaps(rng.random(rows) < 0.4),
        "event": rng.random(rows) < risk,
        "label": np.where(rng.random(rows) < risk, "sick", "Healthy"),
        "s": rng.binomial(3, risk),
        "r": rng.binomial(3, 1 - risk),
        "w": with_gaps(w, 0.02),
        "p": rng.binomial(w, risk) / np.maximum(w, 1),
    }
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")
