"""Each statement of a conclusion, held against a planted truth."""

import numpy as np
import pytest
from scipy import stats

import karmic_sim as km
from karmic_sim.claims.statements import Answer, shared_level
from karmic_sim.results.view import Results

SEEDS, DRAWS = 100, 40
NORMAL, SKEWED, HEAVY = stats.norm(), stats.lognorm(0.8, loc=-np.exp(0.32)), stats.t(3)
"""Each has a mean of 0."""

# By contender and size, the true summaries; then the noise, the aim and the share that is missing.
DESIGNS = {
    "ties": (np.zeros((3, 3)), NORMAL, {"better": "lower"}, 0),
    "many ties": (np.zeros((6, 5)), SKEWED, {"better": "higher"}, 0),
    "one setting": (np.zeros((2, 1)), NORMAL, {"better": "lower"}, 0),
    "near tie": ([[0, 0], [0.05, 0.05], [1, 1]], NORMAL, {"better": "lower"}, 0),
    "crossing": ([[0, 0.5, 1], [1, 0.5, 0]], NORMAL, {"better": "higher"}, 0),
    "heavy tails": ([[0, 0], [0, 0], [0.1, 0.1]], HEAVY, {"better": "lower"}, 0),
    "missing": (np.zeros((3, 2)), NORMAL, {"better": "lower"}, 0.04),
    "either side": ([[0.5, -0.3], [-0.5, 0.3]], NORMAL, {"target": 0}, 0),
    "alone on target": (np.zeros((1, 4)), SKEWED, {"target": 0}, 0),
    "alone and level": (np.ones((1, 3)), SKEWED, {}, 0),
    "winner": ([[1, 1, 1], [0, 0, 0], [1.2, 1, 3]], NORMAL, {"better": "lower"}, 0),
    "winner at a target": ([[1, -1], [0.1, 0], [-1, 2]], NORMAL, {"target": 0}, 0),
}


def conclusions(planted, name, summary):
    """For each draw, the statements and the true summary of each row."""
    truth, noise, aim, missing = DESIGNS[name]
    truth, rng = np.array(truth, dtype=float), np.random.default_rng(len(name))
    centre = noise.median() if summary == "median" else 0
    for _ in range(DRAWS):
        # Contenders share part of their noise, as they share their samples.
        own, shared = (noise.rvs((rows, truth.shape[1], SEEDS), rng) for rows in (len(truth), 1))
        values = truth[..., None] + np.where(rng.random(own.shape) < 0.5, own, shared) - centre
        values[rng.random(values.shape) < missing] = np.nan
        answer = Answer(Results(planted(values, **aim)[1]), km.Outcome("score", summary=summary))
        yield answer, answer.statements(shared_level([answer])), truth.ravel()


def is_true(statement, answer, truth):
    rows, others, settings = statement.rows, statement.others, answer.settings
    loss = {"higher": -truth, None: np.abs(truth)}.get(answer.about.better, truth)
    ranked = np.flatnonzero(answer.is_stated)

    def rivals(row):
        return loss[
            [other for other in ranked if settings[other] == settings[row] and other != row]
        ]

    return {
        "best": lambda: all((loss[row] < rivals(row)).all() for row in rows),
        "tie": lambda: all(
            loss[rows[settings[rows] == settings[it]]].min() <= rivals(it).min() for it in rows
        ),
        "behind": lambda: (loss[rows] > loss[others]).all(),
        "above": lambda: (truth[rows] > 0).all(),
        "below": lambda: (truth[rows] < 0).all(),
        "rises": lambda: truth[others] > truth[rows],
        "falls": lambda: truth[others] < truth[rows],
        "missing": lambda: (answer.frame["n_failed"].iloc[rows] > 0.05 * SEEDS).all(),
    }.get(statement.kind, lambda: is_near(answer.frame.iloc[rows], truth[rows]))()


def is_near(frame, truth):
    return (np.abs(frame["estimate"] - truth) < 5 * frame["se"]).all()


@pytest.mark.parametrize("summary", ["mean", "median"])
def test_few_conclusions_hold_a_false_statement_and_a_clear_winner_is_named(planted, summary):
    false, named = [], []
    for name in DESIGNS:
        for answer, statements, truth in conclusions(planted, name, summary):
            assert statements
            false.append(not all(is_true(it, answer, truth) for it in statements))
            if name.startswith("winner"):
                first = statements[0]
                named.append(first.kind == "best" and 1 in answer.contenders[first.rows])
    print(f"{summary}: {np.mean(false):.1%} of {len(false)} false, {np.mean(named):.1%} named")
    assert np.mean(false) <= 0.05 and np.mean(named) >= 0.95


def kinds(planted, values, outcome="score", **aim):
    answer = Answer(Results(planted(values, **aim)[1]), km.Outcome(outcome))
    return [(it.kind, it.rows.tolist()) for it in answer.statements(shared_level([answer]))]


def test_the_best_must_beat_the_runner_up_and_each_rival_is_judged_alone(planted):
    noise = np.random.default_rng(0).normal(size=(4, 1, SEEDS))
    noise[2] = noise[1][:, ::-1]
    values = noise + np.array([2.0, 0, 0, 5])[:, None, None]
    assert kinds(planted, values, better="lower") == [
        ("tie", [1, 2]),
        ("behind", [0]),
        ("behind", [3]),
    ]


def test_a_rate_of_zero_is_not_nearer_to_a_target_than_the_target(planted):
    values = np.zeros((2, 1, 400))
    values[1, 0, ::10] = 1
    assert kinds(planted, values, target=0.1) == [("best", [1])]


def test_a_summary_that_lacks_many_replications_is_not_ranked(planted):
    values = (
        np.random.default_rng(0).normal(size=(3, 1, SEEDS)) + np.array([-9, 0, 3])[:, None, None]
    )
    values[0, 0, :6] = np.nan
    assert kinds(planted, values, better="lower") == [("best", [1]), ("missing", [0])]


def test_a_difference_that_only_rounding_makes_is_a_tie(planted):
    values = np.ones((2, 1, SEEDS)) + np.array([0, 1e-15])[:, None, None]
    assert kinds(planted, values, better="lower") == [("tie", [0, 1])]
