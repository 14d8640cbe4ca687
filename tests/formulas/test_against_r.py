"""A frozen sample of R's answers, and the parser under random text. Neither needs R."""

import json
import random
import runpy
import warnings
from collections import Counter
from pathlib import Path

import pytest

import karmic_sim as km
from karmic_sim.formulas.functions import FUNCTIONS, LEARNERS
from karmic_sim.formulas.operators import BINARY
from karmic_sim.formulas.syntax import _TOKEN

HERE = Path(__file__).parent
COMPARE = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "against_r" / "compare.py"))
GENERATOR = COMPARE["GENERATOR"]
# R 4.6.1, frozen as the top of compare.py says.
MODELS = [json.loads(line) for line in (HERE / "r_answers.jsonl").read_text().splitlines()]
TRAIN, NEW = COMPARE["read_frames"]((HERE / "r_answers.csv").read_text())


def test_matrices_fits_and_predictions_are_those_of_r():
    judged = [(model["formula"], *COMPARE["judge"](model, TRAIN, NEW)) for model in MODELS]
    assert [one for one in judged if one[1] in ("DIFFERS IN SILENCE", "refused otherwise")] == []
    outcomes = Counter(outcome.startswith("same") for _, outcome, _ in judged)
    assert outcomes[True] > 0.95 * len(MODELS)


@pytest.mark.parametrize("part", ["kept", "matrix", "params", "errors", "fit", "fitted", "new"])
def test_the_comparison_sees_a_small_change_in_any_part(part):
    model = next(m for m in MODELS if m["outcome"] == "same" and m["answer"]["new"])
    changed = [None if value is None else value + 0.01 for value in model["answer"][part]]
    wrong = model | {"answer": model["answer"] | {part: changed}}
    assert COMPARE["judge"](wrong, TRAIN, NEW)[0] == "DIFFERS IN SILENCE"


PIECES = [
    *"+-*/:^~(),=<>!&|[].`'\"\\%$@#;{} \n\0\ud800é²٣",
    *("%in%", "%%", "%/%", "==", "NA", "T", "Inf", "0", "1", "-1", "1e999", "1e9", "0.5", "'a'"),
    *(
        "x",
        "g",
        "f",
        "o",
        "b",
        "maybe",
        "gappy",
        "y",
        "c(1, 2)",
        "1:3",
        "cbind(x, z)",
        "poly(x, 2)",
    ),
]


def mutated(rng):
    """A sound formula with some of its words replaced, or a function with random arguments."""

    def value(depth):
        kind = rng.random()
        if kind < 0.5 or not depth:
            return rng.choice(PIECES[-22:])
        if kind < 0.65:
            return f"({value(depth - 1)} {rng.choice(list(BINARY))} {value(depth - 1)})"
        name = rng.choice([*FUNCTIONS, *LEARNERS, "np.modf", "np.hypot", "np.isnan", "np.matmul"])
        arguments = [value(depth - 1) for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))]
        return f"{name}({', '.join(arguments)})"

    if rng.random() < 0.5:
        return f"y ~ I({value(3)})" if rng.random() < 0.8 else f"{value(2)} ~ {value(2)}"
    words = [match[0] for match in _TOKEN.finditer(GENERATOR["model"](rng)["formula"])]
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(words))
        words[at : at + rng.randint(0, 1)] = [rng.choice([*PIECES, value(1)])]
    return "".join(words)


def test_any_text_gives_a_result_or_an_error_of_ours():
    rng, fitted = random.Random(0), 0
    for _ in range(1_500):
        text = mutated(rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                km.GLM(text, engine="newton").fit(TRAIN).predict(NEW)
                fitted += 1
            except km.KarmicError:
                pass
            except Exception as error:
                pytest.fail(f"{text!r} raised {error!r}")
    assert fitted > 100
