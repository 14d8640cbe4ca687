"""Random streams, named by what they are for and never by a place in the grid or a worker."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    DATA = 0
    ESTIMATOR = 1
    RULE = 2
    INTEGRATION = 3
    MEASURE = 4


def stream(root_seed: int, n: int, seed: int, purpose: Purpose) -> np.random.Generator:
    """A fresh generator in its first state."""
    sequence = np.random.SeedSequence(root_seed, spawn_key=(n, seed, int(purpose)))
    return np.random.Generator(np.random.PCG64(sequence))


def seed_globals(root_seed: int, n: int, seed: int, purpose: Purpose) -> None:
    """Seed the global generators, for users' code that draws from them or resets them."""
    state = np.random.SeedSequence(root_seed, spawn_key=(n, seed, int(purpose), 0)).generate_state(
        2
    )
    np.random.seed(state)  # noqa: NPY002
    random.seed(state.tobytes())


@contextmanager
def globals_kept() -> Iterator[None]:
    """Leave the caller's global generators as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
