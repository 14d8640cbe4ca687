"""The rounds of a search: which values each setting tries, and with how many seeds.

A round depends only on the results of those before it, and not on the precision, which says only
when to stop. So any workers give the same answer, and a finer precision goes on from a store.
"""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.streams import globals_kept
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.solve import LEAST_SEEDS
from karmic_sim.results.rounds import BEST, QUOTA
from karmic_sim.results.search import Search
from karmic_sim.results.solution import Solution, solutions
from karmic_sim.results.view import Results

_FIRST_VALUES = 5
_EARLY, _EARLY_GROWTH, _GROWTH = 1000, 0.6, 0.2
"""A round adds such a share of the replications so far: more while there are fewer than _EARLY."""
_SPREAD = 3.0
"""New values lie so many standard errors to each side: enough for the slope, and little bias."""


def first_round(search: Search) -> xr.DataArray:
    """The seeds of each value: those listed, and others between them."""
    low, high = search.place([search.listed[0], search.listed[-1]])
    between = np.linspace(low, high, _FIRST_VALUES)[1:-1]
    step = (high - low) / (_FIRST_VALUES - 1)
    values = sorted({*search.listed, *(_round_value(search, place, step / 2) for place in between)})
    return xr.DataArray(np.full(len(values), LEAST_SEEDS), {search.along: values}, search.along)


def next_round(search: Search, results: Results) -> xr.DataArray | None:
    """The seeds of each cell after one more round, or None if no setting needs one."""
    wanted = [(it, *more) for it in solutions(results, search) for more in _additions(it)]
    if not wanted:
        return None
    values = sorted({*results.labels(search.along), *(value for _, value, _ in wanted)})
    so_far = results.data[QUOTA].reset_coords(drop=True)
    quota = so_far.reindex({search.along: values}, fill_value=0).copy()
    for solution, value, seeds in wanted:
        labels = {dim: at for dim, at in solution.labels.items() if dim in quota.dims}
        cell = labels | {search.along: value}
        quota.loc[cell] = np.maximum(quota.loc[cell], seeds)
    return None if quota.equals(so_far) else quota


def with_search(layout: xr.Dataset, plan: Plan, search: Search, quota: xr.DataArray) -> xr.Dataset:
    """A round's layout, with its search, its seeds, and any bound that the law sets."""
    name, grid = search.outcome.variable, layout["excess"].sizes
    if search.along not in layout[name].dims:
        raise SpecificationError(f"solve: {name!r} does not depend on {search.along!r}.")
    seeds = quota.variable.set_dims({dim: grid[dim] for dim in grid if dim in layout[name].dims})
    layout = layout.assign({QUOTA: (seeds.dims, seeds.values, {"long_name": "seeds of each cell"})})
    measure = plan.design.measures.get(name)
    with globals_kept():
        best = plan.settings.map(lambda it: measure.best(it.population) if measure else math.nan)
    best = {"utility": layout["bayes_utility"].values, "excess": np.zeros_like(best)}.get(
        name, best
    )
    layout[BEST] = plan.settings.dims, best, {"long_name": f"{name} of the true model"}
    return layout.assign_attrs(solve=search.to_json())


def _additions(solution: Solution) -> Iterator[tuple[float, int]]:
    """Two values around the answer so far, with the seeds that each should then have.

    While there is no answer, the values on neither side of the target get more seeds too.
    """
    search, total = solution.search, int(solution.planned.sum())
    if solution.state not in ("rough", "undecided"):
        return
    seeds = math.ceil(total * (_EARLY_GROWTH if total < _EARLY else _GROWTH) / 2)
    if solution.planned.max() >= search.most_seeds and seeds >= search.most_seeds:
        return
    fit, ends = solution.fit, solution.means.at[[0, -1]]
    widest = float(np.ptp(ends)) / (8 if math.isfinite(fit.low) else 4)
    distance, centre = min(_SPREAD * fit.error, widest), float(np.clip(fit.at, *ends))
    values = [_round_value(search, centre + side * distance, distance / 2) for side in (-1, 1)]
    if values[0] == values[1] and search.is_whole:
        values = [math.floor(search.value(centre)) + step for step in (0, 1)]
    if solution.state == "undecided":
        yield from (
            (value, min(seeds, search.most_seeds))
            for value in solution.unclear.tolist()
            if solution.planned[solution.tried == value].sum() < min(seeds, search.most_seeds)
        )
    for value in {min(max(it, search.listed[0]), search.listed[-1]) for it in values}:
        so_far = int(solution.planned[solution.tried == value].sum())
        if so_far < search.most_seeds:
            yield value, min(so_far + seeds, search.most_seeds)


def _round_value(search: Search, place: float, room: float) -> float:
    """A value with few digits, within about half of `room` from a place."""
    value, beside = search.value([place, place + room]).tolist()
    gap = max(beside - value, 1e-9 * abs(value), 1 if search.is_whole else 1e-300)
    power = math.floor(math.log10(gap))
    step = max(it for it in (1, 2, 5) if it * 10.0**power <= gap * (1 + 1e-9))
    digits = step * round(value / (step * 10.0**power))
    value = min(max(float(f"{digits}e{power}"), search.listed[0]), search.listed[-1])
    return round(value) if search.is_whole else float(value)
