"""Random streams, named by what they are for and never by a place in the grid or a worker."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import IntEnum
from typing import Any

import numpy as np

from karmic_sim.base.items import Item


class Purpose(IntEnum):
    DATA = 0
    ESTIMATOR = 1
    RULE = 2
    INTEGRATION = 3
    MEASURE = 4
    FOLDS = 5


class Stream:
    """The random numbers of one estimator or rule on real data, where nothing is guarded."""

    def __init__(self, generator: Callable[[], np.random.Generator]) -> None:
        self.generator = generator

    def seeded(self) -> AbstractContextManager[None]:
        """The context in which a user's code is called."""
        return nullcontext()

    def lend(self, item: Item) -> Any:
        """The user's object, to be called."""
        return item.declared


class ReplicationStream(Stream):
    """The random numbers of one purpose in one replication, which a user's code cannot disturb."""

    def __init__(self, root_seed: int, n: int, seed: int, purpose: Purpose) -> None:
        self._root_seed, self._key = root_seed, (n, seed, int(purpose))

    def generator(self) -> np.random.Generator:
        """A fresh generator, in its first state."""
        sequence = np.random.SeedSequence(self._root_seed, spawn_key=self._key)
        return np.random.Generator(np.random.PCG64(sequence))

    @contextmanager
    def seeded(self) -> Iterator[None]:
        state = np.random.SeedSequence(self._root_seed, spawn_key=(*self._key, 0)).generate_state(2)
        with globals_kept():
            np.random.seed(state)  # noqa: NPY002
            random.seed(state.tobytes())
            yield

    def lend(self, item: Item) -> Any:
        return item.private_copy()


@contextmanager
def globals_kept() -> Iterator[None]:
    """Leave the caller's global generators as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
