"""A study's run. It is planned again for each round of a search, or if a measure surprises it."""

from pathlib import Path

import xarray as xr

from karmic_sim.engine.computing import Computer
from karmic_sim.engine.run import Run
from karmic_sim.grid.search import first_round, next_round, with_search
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.results.shapes import NewShapes, Shape, updated
from karmic_sim.results.view import Results
from karmic_sim.store.loading import require_room_for_results, stored_shapes
from karmic_sim.study.planned import PlannedStudy


def results_of(study: PlannedStudy, store: str | Path | None, computer: Computer) -> xr.Dataset:
    keys = {label: fingerprint(item) for label, item in study.own_measures.items()}
    shapes = study.shapes
    found: set[tuple[str, Shape]] = set()
    # A stored number is not computed again, so the store must say what came with it.
    for key, shape in stored_shapes(store) if store and keys else ():
        shapes = updated(shapes, [(label, shape) for label in keys if keys[label] == key])
    with Run(store, computer) as run:
        while True:
            try:
                return _in_rounds(study.with_shapes(updated(shapes, found)), run)
            except NewShapes as new:
                for by, shape in new.found:  # Two labels of one function share their cells.
                    found |= {(label, shape) for label in keys if keys[label] == keys[by]}


def _in_rounds(study: PlannedStudy, run: Run) -> xr.Dataset:
    """A study that solves for nothing has one round."""
    if (search := study.search) is None:
        return run.results(study.plan.jobs, _layout(study), study.plan.sources)
    quota = first_round(search)
    while True:
        study = study.trying(quota[search.along].values.tolist(), int(quota.max()))
        layout = with_search(_layout(study), study.plan, search, quota)
        results = run.results(study.plan.jobs, layout, study.plan.sources)
        if (more := next_round(search, Results(results))) is None:
            return results
        quota = more


def _layout(study: PlannedStudy) -> xr.Dataset:
    plan = study.plan
    cells = sum(len(job.keys) for job in plan.jobs)
    require_room_for_results(max(cells, plan.keys["excess"].size), plan.design.seeds)
    return study.layout()
