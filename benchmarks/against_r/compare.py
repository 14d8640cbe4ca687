"""Fit random formulas here and in R, and count the differences. It needs Rscript on the PATH.

    python benchmarks/against_r/compare.py --seed 1 --formulas 4000

The sample that the tests use is from `--formulas 120 --rows 160 --freeze tests/formulas/r_answers`.

A model matrix is compared through each column's product with sin(1), sin(2), …, which changes if
any entry does. It exits with 1 if a difference came with no warning.
"""

import argparse
import io
import json
import random
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import karmic_sim as km
from karmic_sim.base.errors import SeparationError

HERE = Path(__file__).parent
GENERATOR = runpy.run_path(str(HERE / "generate.py"))
NEW_ROWS = 8
FORMULAS_A_FRAME = 250


def read_frames(csv):
    """The rows to fit, and the new rows."""
    rows = pd.read_csv(io.StringIO(csv), dtype={"digits": str})
    for name, levels in GENERATOR["FACTORS"].items():
        rows[name] = pd.Categorical(rows[name], levels, ordered=name == "o")
    return rows.iloc[NEW_ROWS:], rows.head(NEW_ROWS)


def ask_r(csv, models):
    with tempfile.TemporaryDirectory() as folder:
        frame, table = Path(folder, "frame.csv"), Path(folder, "models.tsv")
        frame.write_text(csv)
        lines = ["\t".join(models[0]), *("\t".join(model.values()) for model in models)]
        table.write_text("\n".join(lines) + "\n")
        said = subprocess.check_output(["Rscript", HERE / "answers.R", frame, table], text=True)
    return [json.loads(line) for line in said.splitlines()]


def our_answers(model, train, new):
    """Each part of the answer in turn, so that those before a refusal are compared too."""
    glm = km.GLM(model["formula"], link=model["link"], weights=model["weights"] or None)
    data = glm.parsed_formula().model_data(train, counts=True)
    kept = np.arange(len(train)) if data.kept is None else np.flatnonzero(data.kept)
    yield "kept", [len(kept), np.sin(kept + 1).sum()], 1e-7
    yield "matrix", np.sin(kept + 1) @ data.matrix, 1e-7
    fit = glm.fit(train)
    summary = fit.summary()
    yield "params", fit.params, 1e-5
    yield "errors", summary.table.std_error, 1e-5
    deviance, _, freedom, *_ = summary.facts["Deviance"].replace(",", "").split()
    yield "fit", [float(deviance), float(freedom), float(summary.facts["AIC"])], 1e-5
    yield "fitted", fit.predict(train.iloc[kept[:4]]), 1e-6
    if model["answer"]["new"] is not None:
        yield "new", fit.predict(new), 1e-6


def judge(model, train, new):
    """The outcome for one model that R fits, and a detail."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for part, ours, tolerance in our_answers(model, train, new):
                ours, theirs = np.asarray(ours), np.array(model["answer"][part], dtype=float)
                if ours.shape != theirs.shape or not np.allclose(
                    ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True
                ):
                    # Only a warning that speaks of R excuses a difference.
                    told = any(" R " in f"{one.message} ".replace(".", " ") for one in caught)
                    outcome = "differs, with a warning" if told else "DIFFERS IN SILENCE"
                    return outcome, f"{part}: {ours.round(6)}, and R has {theirs.round(6)}"
        except SeparationError as error:
            return "refused as separated", str(error)
        except km.KarmicError as error:
            return "refused otherwise", str(error)
    return "same, under a documented option" if model["answer"]["documented"] else "same", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--formulas", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--freeze", type=Path, help="keep the last frame and its answers here")
    options = parser.parse_args()
    choices, rng, counts = (
        random.Random(options.seed),
        np.random.default_rng(options.seed),
        Counter(),
    )
    seen = set()
    while len(seen) < options.formulas:
        csv, models = GENERATOR["frame_as_csv"](options.rows, rng), []
        while len(models) < FORMULAS_A_FRAME and len(seen) < options.formulas:
            if (model := GENERATOR["model"](choices))["formula"] not in seen:
                seen.add(model["formula"])
                models.append(model)
        answers = zip(models, ask_r(csv, models), strict=True)
        fitted = [model | {"answer": answer} for model, answer in answers if answer]
        counts["R fits"] += len(fitted)
        counts["R predicts new rows stably"] += sum(m["answer"]["new"] is not None for m in fitted)
        frames = read_frames(csv)
        for model in fitted:
            model["outcome"], detail = judge(model, *frames)
            counts[model["outcome"]] += 1
            if detail:
                print(f"{model['outcome']}: {model['formula']} ({model['link']})\n    {detail}")
    if options.freeze:
        options.freeze.with_suffix(".csv").write_text(csv)
        lines = (json.dumps(model, separators=(",", ":")) + "\n" for model in fitted)
        options.freeze.with_suffix(".jsonl").write_text("".join(lines))
    print(f"\n{len(seen):>6,} formulas")
    for outcome, count in counts.most_common():
        print(f"{count:>6,} {outcome}")
    return int("DIFFERS IN SILENCE" in counts)


if __name__ == "__main__":
    sys.exit(main())
