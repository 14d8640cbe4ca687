"""Jobs and layouts whose every value is known in advance."""

import hashlib
import time
import traceback
from dataclasses import dataclass

import numpy as np
import xarray as xr

from karmic_sim.base.errors import OneClassError, SeparationError
from karmic_sim.engine.computing import Computer
from karmic_sim.engine.options import RunOptions
from karmic_sim.engine.run import Run
from karmic_sim.results.records import Records, Status


def value(meaning, n, seed):
    return meaning + n * 1e4 + seed / 1024


@dataclass
class Job:
    """Step 0 is shared, and each cell then has a step. `hook(n, seed, step)` runs in each."""

    n: int
    meanings: tuple
    context: tuple
    hook: object = None
    pause: float = 0.0

    @property
    def keys(self):
        return tuple(key(meaning, self.n, *self.context) for meaning in self.meanings)

    @property
    def steps(self):
        cells = range(len(self.meanings))
        return (tuple(cells), *((cell,) for cell in cells))

    def describe(self, cell):
        return f"n={self.n}, cell {cell}"

    def load_libraries(self):
        pass

    def run(self, seeds, cells, watch=None):
        records = Records.not_run(len(cells), len(seeds))
        for column, seed in enumerate(seeds):
            if self.pause:
                time.sleep(self.pause)
            self.step(seed, 0, watch)
            for row, cell in enumerate(cells):
                try:
                    extra = self.step(seed, cell + 1, watch) or 0
                except Exception as error:
                    # Separation is a failure here, as it was in older releases.
                    codes = {OneClassError: Status.ONE_CLASS, SeparationError: Status.SEPARATION}
                    records.status[row, column] = codes.get(type(error), Status.EXCEPTION)
                    records.message[row, column] = records.code(str(error))
                    records.traceback = records.traceback or traceback.format_exc()
                else:
                    records.values[row, column] = value(self.meanings[cell], self.n, seed) + extra
                    records.values[row, column, 1:3] = self.context
                    records.status[row, column] = Status.CLEAN
        return records

    def step(self, seed, step, watch):
        if watch:
            watch(seed, step)
        return self.hook(self.n, seed, step) if self.hook else None


def key(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def study(estimators=None, n=(1, 2), seeds=10, split=0.5, root_seed=0, **behaviour):
    """Jobs and their layout. `estimators` maps a label to the number that it stands for."""
    estimators = estimators or {"a": 100, "b": 200}
    jobs = [Job(size, tuple(estimators.values()), (split, root_seed), **behaviour) for size in n]
    index = np.arange(len(n) * len(estimators), dtype=np.int32).reshape(len(n), -1)
    layout = xr.Dataset(
        {
            "excess": (("n", "estimator"), index, {"column": 0}),
            "utility": (("n", "estimator"), index, {"column": 1}),
            "threshold": (("n", "estimator"), index, {"column": 2}),
            "cell_key": ("cell", [key for job in jobs for key in job.keys]),
            "estimator_fingerprint": ("estimator", [key(x) for x in estimators.values()]),
            "meaning": ("estimator", list(estimators.values())),
        },
        {"n": list(n), "estimator": list(estimators), "seed": np.arange(seeds)},
        {"name": "toy", "split": split, "root_seed": root_seed},
    )
    return jobs, layout


def run(jobs, layout, /, **arguments):
    options = RunOptions(**arguments)
    with Computer(options) as computer, Run(options.store, computer) as one:
        return one.results(jobs, layout, {})


def expected(results):
    return value(results.meaning, results.n, results.seed).transpose(*results.excess.dims)


def is_complete(results):
    return bool((results.status == 0).all() and (results.excess == expected(results)).all())


class Counter:
    """A hook that notes which cells were computed, in this process."""

    def __init__(self):
        self.calls = []

    def __call__(self, n, seed, step):
        if step:
            self.calls.append((n, seed, step))
