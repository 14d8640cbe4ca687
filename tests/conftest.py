import os
from functools import cache, partial
from pathlib import Path

# Tests run side by side, so each keeps to one thread. This must come before NumPy loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pandas as pd
import pytest
from hypothesis import settings

import karmic_sim as km

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def declare():
    """A small study, with any arguments changed. It has the paper's algorithm, which is quick."""

    def make(**changes):
        arguments = {
            "name": "small",
            "distributions": [km.Gaussian(separation=2.0, prior=0.3, dim=2)],
            "estimators": [km.GLM(engine="newton")],
            "metrics": ["f1"],
            "n": [256, 512],
            "seeds": 4,
        }
        if changes.get("estimators", True):
            arguments |= {"split": 0.5, "threshold_rules": ["bisection"]}
        return km.Study(**arguments | changes)

    return make


@pytest.fixture(scope="session")
def reference_values():
    return lambda name: pd.read_csv(Path(__file__).parent / "data" / f"gaussian_margin_{name}.csv")


@pytest.fixture(scope="session")
def planted(declare):
    """A study, and its results with the values of a measure planted by rule, size and seed."""

    def score(run):
        return run.threshold

    @cache
    def skeleton(rules, sizes, seeds, aim):
        own = partial(score)
        own.__dict__.update(aim, name="score")
        cuts = {"abcdef"[at]: (at + 1) / 10 for at in range(rules)}
        n = [100 * 2**at for at in range(sizes)]
        study = declare(threshold_rules=cuts, n=n, seeds=1, measures=[own], outcomes=["score"])
        return study, study.run().isel(seed=[0] * seeds).assign_coords(seed=range(seeds))

    def plant(values, **aim):
        study, results = skeleton(*values.shape, tuple(aim.items()))
        data = values.reshape(results["score"].shape)
        return study, results.assign(score=results["score"].copy(data=data))

    return plant
