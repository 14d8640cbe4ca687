import os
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
